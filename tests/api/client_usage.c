/* What the client says before, or without, reaching a daemon. */
#include <stdio.h>
#include <string.h>

#include "proto/job.h"
#include "proto/macros.h"
#include "tests/support/client.h"
#include "tests/support/suite.h"

static struct daemon absent;

static void prepare(void)
{
    daemon_prepare(&absent);
    snprintf(absent.url, sizeof absent.url, "unix:%s/nobody", absent.directory);
}

static void discard(void)
{
    daemon_discard(&absent);
}

START_TEST(every_command_has_help)
{
    static const char *const commands[] = {"run",     "batch", "get",   "cancel",
                                           "results", "host",  "events"};

    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        ck_assert_contains(client_expect(&absent, 0, NULL, ARGS("--help"))->out, commands[i]);
        ck_assert_contains(client_expect(&absent, 0, NULL, ARGS(commands[i], "-h"))->out, "--url");
        ck_assert_contains(client_expect(&absent, 0, NULL, ARGS("help", commands[i]))->out,
                           "Usage");
    }
    ck_assert_contains(client_expect(&absent, 0, NULL, ARGS("--version"))->out, SNIPBENCH_VERSION);
}

START_TEST(every_job_field_has_an_option)
{
    const char *const help = client_expect(&absent, 0, NULL, ARGS("run", "--help"))->out;

    for (size_t i = 0; i < job_field_count; i++) {
        const bool plural = job_fields[i].kind == FIELD_OBJECT ||
                            job_fields[i].kind == FIELD_STRINGS ||
                            !strcmp(job_fields[i].name, "args");
        char option[64];

        snprintf(option, sizeof option, "  --%.*s ", (int)strlen(job_fields[i].name) - plural,
                 job_fields[i].name);
        for (char *c = option; (c = strchr(c, '_'));)
            *c = '-';
        if (!strcmp(job_fields[i].name, "on"))
            strcpy(option, "  --on-host ");
        /* One is the operand, and the other is what `sweep` sends. */
        if (strcmp(job_fields[i].name, "object") != 0 && strcmp(job_fields[i].name, "forms") != 0)
            ck_assert_contains(help, option);
    }
}

static const struct {
    const char *args[7];
    const char *input;
    const char *message;
} mistakes[] = {
    {{NULL}, NULL, "give a command"},
    {{"resluts"}, NULL, "did you mean results"},
    {{"run"}, NULL, "takes one argument"},
    {{"run", "imul", "rax,", "rax"}, NULL, "quotes"},
    {{"run", "nop", "--lable", "a=b"}, NULL, "did you mean --label"},
    {{"run", "nop", "--name"}, NULL, "--name takes NAME"},
    {{"run", "nop", "--name", "a", "--name", "b"}, NULL, "twice"},
    {{"run", "nop", "--label", "a=1", "--label", "a=2"}, NULL, "twice"},
    {{"run", "nop", "--label", "commit"}, NULL, "KEY=VALUE"},
    {{"run", "nop", "--memory", "0x30000:4k"}, NULL, "ADDRESS:SIZE"},
    {{"run", "snipet.s"}, NULL, "cannot read snipet.s: No such file"},
    {{"run", "my snippet.S"}, NULL, "No such file"},
    {{"run", "dir/snippet"}, NULL, "No such file"},
    {{"run", "/"}, NULL, "directory"},
    {{"run", "/proc/self/cmdline"}, NULL, "binary"},
    {{"run", "-"}, "nop # caf\xe9", "not UTF-8"},
    {{"run", "-"}, "{\"asm\": \"nop\",\n}", "line 2"},
    {{"run", "-"}, "{\"asm\": \"nop\"}\n{\"asm\": \"nop\"}", "snipbench batch"},
    {{"batch", "-"}, "\n", "no jobs"},
    {{"batch", "-"}, "add rax, rbx\n", "no jobs"},
    {{"batch", "-"}, "{\"hex\": \"90\"}\n\n{\"hex\": 90\n", "not valid JSON"},
    {{"batch", "-"}, "90,1\n48,01,d8\n", "line 2: 3 columns"},
    {{"batch", "-"}, "0.5,4801d8\n", "line 1: the frequency"},
    {{"batch", "-"}, "// jobs\n{\"hex\": \"90\"}\n", "line 2: JSON must start"},
    {{"batch", "-"}, "90,1\r\r48,01,d8\r", "line 3: 3 columns"},
    {{"batch", "-"}, "90,1\r\r\n48,01,d8\r\r\n", "line 2: 3 columns"},
    {{"delete", "."}, NULL, "is no id"},
    {{"analyze", ".."}, NULL, "is no id"},
    {{"hosts", "--forget", ""}, NULL, "is no id"},
    {{"results", "--limit", "0"}, NULL, "whole number"},
    {{"results", "imul"}, NULL, "only options"},
    {{"host", "--url", "file:///nothing"}, NULL, "no daemon's address"},
};

START_TEST(a_mistake_is_named)
{
    const struct client_output *const output = client_expect(
        &absent, 2, &(struct client_setup){.input = mistakes[_i].input}, mistakes[_i].args);

    ck_assert_contains(output->err, mistakes[_i].message);
    ck_assert_str_eq(output->out, "");
}

START_TEST(says_when_no_daemon_answers)
{
    const char *const message = client_expect(&absent, 3, NULL, ARGS("run", "nop"))->err;

    ck_assert_contains(message, "no daemon answers");
    ck_assert_contains(message, absent.url);
}

START_TEST(a_token_cannot_add_a_header)
{
    const struct client_setup setup = {.environment = ARGS("SNIPBENCH_TOKEN=a\r\nOrigin: b")};

    ck_assert_contains(client_expect(&absent, 2, &setup, ARGS("host"))->err, "one token");
}

Suite *test_suite(void)
{
    TCase *tests;
    Suite *const suite = suite_with_case("client usage", &tests);

    tcase_add_checked_fixture(tests, prepare, discard);
    tcase_add_test(tests, every_command_has_help);
    tcase_add_test(tests, every_job_field_has_an_option);
    tcase_add_loop_test(tests, a_mistake_is_named, 0, COUNT_OF(mistakes));
    tcase_add_test(tests, says_when_no_daemon_answers);
    tcase_add_test(tests, a_token_cannot_add_a_header);
    return suite;
}
