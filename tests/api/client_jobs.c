/* snipbench run, get, cancel, results, host and events against a real daemon. */
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/macros.h"
#include "tests/support/client.h"
#include "tests/support/suite.h"

static struct daemon server;

static void start(void)
{
    daemon_start(&server, NULL);
}

static void stop(void)
{
    daemon_stop(&server);
}

#define TEXT_OF(status, ...) (client_expect(&server, status, NULL, ARGS(__VA_ARGS__))->out)
#define ERROR_OF(status, ...) (client_expect(&server, status, NULL, ARGS(__VA_ARGS__))->err)
#define JSON_OF(status, ...)                                                                       \
    json_array_get(client_expect(&server, status, NULL, ARGS("--json", __VA_ARGS__))->lines, 0)

enum { ID_SIZE = 64 };

static void copy_id(const json_t *job, char id[ID_SIZE])
{
    snprintf(id, ID_SIZE, "%s", json_text_at(job, "id"));
}

START_TEST(the_table_shows_what_the_api_holds)
{
    const json_t *const job = JSON_OF(0, "run", "imul rax, rax");
    char id[ID_SIZE], cycles[32];

    copy_id(job, id);
    snprintf(cycles, sizeof cycles, " %.2f ",
             json_number_at(job, "result.measurements.0.per_snippet"));
    const bool stable = json_is_true(json_at(job, "result.stable"));
    ck_assert(json_equal(job, http_get(server.http, "/v1/jobs/%s", id)->json));

    const char *text = TEXT_OF(stable ? 0 : 4, "get", id, "--require-stable");
    ck_assert_contains(text, cycles);
    ck_assert_contains(text, "imul rax, rax");
    ck_assert_int_eq(stable, !strstr(text, "UNSTABLE"));
    text = TEXT_OF(0, "results");
    ck_assert_contains(text, cycles);
    ck_assert_contains(text, "imul rax, rax");
}

static const struct {
    const char *file, *content, *option;
} sources[] = {
    {"code.s", "\xef\xbb\xbf# a comment\r\n\r\nIMUL RAX, RAX\r\n", NULL},
    {"code", "imulq %rax, %rax", NULL},
    {"code.hex", "48 0F AF C0\n", NULL},
    {"code.txt", "480fafc0", "--hex"},
    {"job.json", "\xef\xbb\xbf{\r\n \"hex\": \"480fafc0\"\r\n}\r\n", NULL},
    {"-", "imul rax, rax\n", NULL},
    {"-", "{\"asm\": \"imul rax, rax\"}", NULL},
};

START_TEST(every_source_gives_the_same_code)
{
    const struct client_setup setup = {.input = sources[_i].content};
    char path[DAEMON_PATH_SIZE];

    daemon_write_file(&server, sources[_i].file, sources[_i].content, path);
    const json_t *const lines =
        client_expect(&server, 0, &setup,
                      ARGS("run", "--json", sources[_i].file, sources[_i].option))
            ->lines;
    ck_assert_str_eq(json_text_at(lines, "0.result.code.hex"), "480fafc0");
}

START_TEST(options_become_fields)
{
    json_t *const expected = json_loads(
        "{\"asm\": \"add rax, [rdi]\", \"name\": \"12\", \"labels\": {\"a\": \"1\", \"b\": "
        "\"x=y\"},"
        " \"registers\": {\"rdi\": \"0x30000\", \"rax\": 10}, \"init\": \"xor eax, eax\","
        " \"memory\": [{\"address\": \"0x30000\", \"size\": 4096, \"fill\": \"a5\"}],"
        " \"counters\": [\"page-faults\", \"cycles:u\", \"r00c0\"], \"unroll\": 50,"
        " \"timeout_ms\": 30000, \"raw_samples\": true, \"aggregate\": \"min\"}",
        0, NULL);
    const json_t *const job = JSON_OF(
        0, "run", "{\"asm\": \"add rax, [rdi]\", \"unroll\": 7, \"labels\": {\"a\": \"1\"}}",
        "--name", "12", "--label", "b=x=y", "--register", "rdi=0x30000", "--register", "rax=10",
        "--init", "xor eax, eax", "--memory", "0x30000:0x1000:a5", "--counter",
        "page-faults,cycles:u", "--counter", "r00c0", "--unroll=50", "--timeout-ms", "30000",
        "--raw-samples", "--aggregate", "min");
    const char *field;
    json_t *value;

    ck_assert_ptr_nonnull(expected);
    json_object_foreach (expected, field, value)
        ck_assert_msg(json_equal(value, json_object_get(json_at(job, "job"), field)), "%s", field);
    json_decref(expected);
}

START_TEST(a_missing_count_is_not_zero)
{
    const char *const text = TEXT_OF(0, "run", "nop", "--counter", "context-switches");

    ck_assert_contains(text, "n/a  (this event never occurs in user mode");
}

START_TEST(an_unstable_value_is_marked)
{
    /* Spins for a time that the clock's low bits decide. */
    const char *const code = "rdtsc; imul eax, eax, 0x3779b1; shr eax, 14; 1: dec eax; jns 1b";
    const char *text = TEXT_OF(4, "run", code, "--require-stable", "--unroll", "1", "--loops", "1",
                               "--samples", "9", "--timeout-ms", "30000");

    ck_assert_contains(text, "  UNSTABLE\n");
    ck_assert_ptr_null(strstr(text, "UNSTABLE: \n"));
    text = TEXT_OF(0, "results");
    ck_assert_contains(text, "UNSTABLE");
}

START_TEST(extras_are_shown_on_request)
{
    const char *const text = TEXT_OF(0, "run", "nop", "--harness", "--raw-samples", "--verbose");

    ck_assert_contains(text, "\nharness\n");
    ck_assert_contains(text, "\nraw samples\n  cycles ");
    ck_assert_contains(text, "\nmethod\n");
}

START_TEST(failures_and_refusals_differ)
{
    const char *text = TEXT_OF(1, "run", "nop; ud2");

    ck_assert_contains(text, "FAILED: illegal_instruction");
    text = ERROR_OF(1, "run", "snipet");
    ck_assert_contains(text, "no file has that name");
    text = ERROR_OF(1, "run", "480fafc0");
    ck_assert_contains(text, "--hex");
    text = ERROR_OF(2, "run", "nop", "--unroll", "0");
    ck_assert_contains(text, "unroll");
    ck_assert_int_eq(json_number_at(JSON_OF(2, "results", "--stable", "perhaps"), "status"), 400);
    text = ERROR_OF(2, "get", "../host?x");
    ck_assert_contains(text, "no job or batch");
    text = ERROR_OF(2, "cancel", "a b#c");
    ck_assert_contains(text, "no job or batch");
}

START_TEST(users_text_stays_text)
{
#define HOSTILE "a&b=%41 \033[2J\xc2\x9b\xe2\x80\xae\nforged"
    const char *const name = HOSTILE, *const label = HOSTILE "k=" HOSTILE;
    const char *const *const commands[] = {
        ARGS("run", "nop", "--name", name, "--label", label, "--verbose"),
        ARGS("results", "--name", name, "--label", label),
        ARGS("results", "--json"),
    };

    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const char *const text = client_expect(&server, 0, NULL, commands[i])->out;

        ck_assert_contains(text, "\\u009b\\u202e");
        ck_assert(!strpbrk(text, "\033\x9b\xae") && !strstr(text, "\nforged"));
    }
    ck_assert_str_eq(json_text_at(JSON_OF(0, "results"), "items.0.name"), name);
}

START_TEST(a_job_is_left_to_run_and_cancelled)
{
    char id[ID_SIZE];

    ck_assert_int_eq(
        sscanf(TEXT_OF(0, "run", "--hex", "ebfe", "--timeout-ms", "600000", "--no-wait"), "%63s",
               id),
        1);
    client_expect(&server, 5, NULL, ARGS("get", id, "--wait", "1"));
    ck_assert_str_eq(json_text_at(JSON_OF(0, "cancel", id), "state"), "cancelled");
    client_expect(&server, 1, NULL, ARGS("get", id));
}

START_TEST(an_interrupt_cancels_the_job)
{
    const pid_t client =
        client_start(&server, NULL, ARGS("run", "1: jmp 1b", "--timeout-ms", "600000"));

    while (json_number_at(http_get(server.http, "/v1/host")->json, "queue.running") == 0)
        usleep(2000);
    kill(client, SIGINT);
    ck_assert_int_eq(client_finish(&server, client)->status, 130);
    while (!json_at(http_get(server.http, "/v1/results")->json, "items.0"))
        usleep(2000);
    ck_assert_str_eq(json_text_at(JSON_OF(0, "results"), "items.0.state"), "cancelled");
}

START_TEST(a_listed_value_says_what_it_counts)
{
    client_expect(&server, 0, NULL, ARGS("run", "nop; nop", "--mode", "count"));
    client_expect(&server, 0, NULL, ARGS("run", "--instruction", "mov r64, imm32"));
    const char *const text = TEXT_OF(0, "results");

    ck_assert_contains(text, " 2.00 instructions");
    ck_assert_contains(text, " inverse_throughput"); /* it has no latency */
}
END_TEST

START_TEST(results_filters)
{
    char cursor[256];

    client_expect(&server, 0, NULL, ARGS("run", "nop", "--name", "a", "--label", "commit=1"));
    client_expect(&server, 1, NULL, ARGS("run", "ud2", "--name", "b", "--label", "commit=2"));
    ck_assert_str_eq(json_text_at(JSON_OF(0, "results", "--label", "commit=1"), "items.0.name"),
                     "a");
    ck_assert_str_eq(json_text_at(JSON_OF(0, "results", "--state", "done"), "items.0.name"), "a");
    ck_assert_ptr_null(json_at(JSON_OF(0, "results", "--mode", "uops"), "items.0"));
    ck_assert_ptr_null(json_at(JSON_OF(0, "results", "--host", "elsewhere"), "items.0"));
    ck_assert_ptr_null(
        json_at(JSON_OF(0, "results", "--until", "2001-01-01T00:00:00+01:00"), "items.0"));
    ck_assert_ptr_nonnull(
        json_at(JSON_OF(0, "results", "--since", "2001-01-01T00:00:00Z"), "items.1"));
    snprintf(cursor, sizeof cursor, "%s",
             json_text_at(JSON_OF(0, "results", "--limit", "1"), "next"));
    ck_assert_str_eq(json_text_at(JSON_OF(0, "results", "--cursor", cursor), "items.0.name"), "a");
}

START_TEST(describes_the_machine_past_any_proxy)
{
    char proxy[2 * DAEMON_PATH_SIZE];

    snprintf(proxy, sizeof proxy, "http_proxy=socks5h://localhost%s/nobody", server.directory);
    const struct client_setup setup = {.environment = ARGS(proxy, "no_proxy=", "NO_PROXY=")};
    const char *text = client_expect(&server, 0, &setup, ARGS("host"))->out;

    ck_assert_contains(text, SNIPBENCH_VERSION);
    ck_assert(json_equal(JSON_OF(0, "events"), http_get(server.http, "/v1/events")->json));
    text = TEXT_OF(0, "events");
    ck_assert_contains(text, "DESCRIPTION");
}

START_TEST(uses_a_socket_and_a_token)
{
    char tokens[DAEMON_PATH_SIZE], listen[DAEMON_PATH_SIZE];

    daemon_signal(&server, SIGTERM);
    daemon_write_file(&server, "tokens", "0123456789abcdef0123456789abcdef\n", tokens);
    snprintf(listen, sizeof listen, "unix:%s/socket", server.directory);
    daemon_launch(&server, ARGS("--listen", listen, "--token-file", tokens));

    const char *const text = ERROR_OF(2, "run", "nop");
    ck_assert_contains(text, "SNIPBENCH_TOKEN");
    const struct client_setup setup = {
        .environment = ARGS("SNIPBENCH_TOKEN=0123456789abcdef0123456789abcdef\r\n",
                            "SNIPBENCH_URL=unix:nobody")};
    client_expect(&server, 0, &setup, ARGS("--url", listen, "run", "nop"));
}

START_TEST(the_demo_measures_and_cleans_up)
{
    char build[PATH_MAX], temporary[DAEMON_PATH_SIZE], pattern[DAEMON_PATH_SIZE];
    glob_t left;

    snprintf(temporary, sizeof temporary, "TMPDIR=%s", server.directory);
    snprintf(pattern, sizeof pattern, "%s/tmp.*", server.directory);
    const struct client_setup setup = {.program = "client/demo.sh", .environment = ARGS(temporary)};
    const char *const text =
        client_expect(&server, 0, &setup, ARGS(realpath(BUILD_DIR, build)))->out;

    ck_assert_contains(text, "pointer chase");
    ck_assert_contains(text, "arithmetic_fault");
    ck_assert_int_eq(glob(pattern, 0, NULL, &left), GLOB_NOMATCH);
}

Suite *test_suite(void)
{
    TCase *tests;
    Suite *const suite = suite_with_case("client jobs", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, the_table_shows_what_the_api_holds);
    tcase_add_loop_test(tests, every_source_gives_the_same_code, 0, COUNT_OF(sources));
    tcase_add_test(tests, options_become_fields);
    tcase_add_test(tests, a_missing_count_is_not_zero);
    tcase_add_test(tests, an_unstable_value_is_marked);
    tcase_add_test(tests, extras_are_shown_on_request);
    tcase_add_test(tests, failures_and_refusals_differ);
    tcase_add_test(tests, users_text_stays_text);
    tcase_add_test(tests, a_job_is_left_to_run_and_cancelled);
    tcase_add_test(tests, an_interrupt_cancels_the_job);
    tcase_add_test(tests, a_listed_value_says_what_it_counts);
    tcase_add_test(tests, results_filters);
    tcase_add_test(tests, describes_the_machine_past_any_proxy);
    tcase_add_test(tests, uses_a_socket_and_a_token);
    tcase_add_test(tests, the_demo_measures_and_cleans_up);
    return suite;
}
