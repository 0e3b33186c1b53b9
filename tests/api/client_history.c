/* snipbench compare, history and replay; and the commands of docs/gating.md. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/client.h"
#include "tests/support/history.h"
#include "tests/support/suite.h"

#define COMPARE(...) ARGS("compare", "--base", "a", "--head", "b", __VA_ARGS__)

static const struct client_output *run(int status, const char *const *args)
{
    return client_expect(&history_daemon, status, NULL, args);
}

START_TEST(a_regression_is_status_1_in_every_format)
{
    history_plant("x=y", "a", 3);
    history_run("x=y", "b", HISTORY_SLOW);
    history_plant("kept", "a", 3);
    history_plant("kept", "b", 3);

    const char *const table = run(1, COMPARE("--threshold", "50%"))->out;
    ck_assert_contains(table, "commit b against a did not pass: 1 slower, 1 same");
    ck_assert(strstr(table, "x=y") < strstr(table, "kept"));
    ck_assert_contains(run(1, COMPARE("--stored"))->out, "+0.0%");
    ck_assert_contains(run(1, COMPARE("--stored", "--markdown"))->out, "| **slower** |");
    ck_assert_contains(run(1, COMPARE("--stored", "--junit"))->out, "<failure");
    ck_assert(json_is_false(json_at(run(1, COMPARE("--stored", "--json"))->lines, "0.passed")));
    run(0, COMPARE("--threshold", "0.5", "--threshold", "x=y=900%"));
    run(0, COMPARE("--stored", "--absolute", "x=y=100"));
    run(0, COMPARE("--stored", "--name", "kept"));
    ck_assert_contains(run(1, COMPARE("--where", "os=none"))->out, "nothing was compared");
}
END_TEST

START_TEST(mistakes_are_status_2)
{
    ck_assert_contains(run(2, ARGS("compare", "--head", "b"))->err, "--base");
    ck_assert_contains(run(2, ARGS("compare", "--base", "", "--head", "b"))->err, "base: empty");
    ck_assert_contains(run(2, COMPARE("--threshold", "5"))->err, "percentage");
    ck_assert_contains(run(2, COMPARE("--threshold", "1%", "--threshold", "2%"))->err, "once");
    ck_assert_contains(run(2, COMPARE("--label", "os=linux"))->err, "--where");
    ck_assert_contains(run(2, COMPARE("--junit", "--markdown"))->err, "exclude");
    ck_assert_contains(run(2, ARGS("replay", "none"))->err, "no job");
}
END_TEST

START_TEST(names_stay_text_in_markdown_and_on_a_terminal)
{
    history_plant("@all [x](y)", "a", 3);
    history_plant("`|\\<img>\n# \x1b[2J", "a", 3);

    const char *const markdown = run(1, COMPARE("--markdown"))->out;
    ck_assert_contains(markdown, "| `@all [x](y)` |");
    ck_assert_contains(markdown,
                       "| <code>&#96;&#124;&#92;&#60;img&#62;\\u000a&#35; \\u001b&#91;2J</code> |");
    ck_assert_ptr_null(strchr(run(1, COMPARE("--stored"))->out, '\x1b'));
}
END_TEST

START_TEST(columns_line_up_after_any_name)
{
    history_plant("größe", "a", 3);
    history_plant("排序", "a", 3);
    history_plant("e\u0301", "a", 3);
    history_plant("a\x1b", "a", 3);

    const char *const table = run(1, COMPARE("--stored"))->out;
    ck_assert_contains(table, "NAME     KEY");
    ck_assert_contains(table, "\ngröße    cycles");
    ck_assert_contains(table, "\n排序     cycles");
    ck_assert_contains(table, "\ne\u0301        cycles");
    ck_assert_contains(table, "\na\\u001b  cycles");
}
END_TEST

START_TEST(a_comparison_can_be_left_fetched_and_interrupted)
{
    static const char waiting[] = "SELECT count(*) FROM comparison_queue";
    char id[64];

    history_plant("dot", "a", 3);
    history_plant("dot", "b", 3);
    const struct id holder = api_occupy_worker(history_daemon.http);
    const pid_t pid = client_start(&history_daemon, NULL, COMPARE("--markdown"));
    while (!api_query_integer(&history_daemon, waiting))
        usleep(2000);
    kill(pid, SIGINT);
    ck_assert_int_eq(client_finish(&history_daemon, pid)->status, 130);
    ck_assert_int_eq(api_query_integer(&history_daemon, waiting), 0);

    ck_assert_int_eq(sscanf(run(0, COMPARE("--no-wait", "--threshold", "0.5"))->out, "%63s", id),
                     1);
    ck_assert_contains(run(5, ARGS("get", id))->out, "has not ended");
    run(0, ARGS("cancel", holder.text));
    ck_assert_contains(run(0, ARGS("get", id, "--wait", "50"))->out, "passed: 1 same");
}
END_TEST

START_TEST(history_draws_the_series)
{
    history_plant("dot", "a", 3);
    history_plant("dot", "b", 3);
    const struct id last = history_plant("dot", "c", 6);
    history_rehost(&last, "kernel", "9.9.9");

    const char *const out = run(0, ARGS("history", "dot", "--by", "commit"))->out;
    ck_assert_contains(out, "6.0000 |      *\n");
    ck_assert_contains(out, "3.0000 |*  *\n            +------^--\n  3 points from a to c\n");
    ck_assert_contains(out, "^ c: slower +100.0%, from 3 to 6, with the same code");
    ck_assert_contains(out, " to 9.9.9\n");
    ck_assert_contains(run(0, ARGS("history", "dot", "--limit", "1"))->err, "older jobs");
    ck_assert_contains(run(0, ARGS("history", "none"))->err, "no result");
    ck_assert_contains(run(0, ARGS("replay", last.text))->out, "which gave 6.000 cycles");
}
END_TEST

/* The page's sh blocks, in order, as one script. The caller frees it. */
static char *read_tutorial(void)
{
    FILE *const page = fopen("docs/gating.md", "re");
    char *script = NULL, line[512];
    size_t size = 0;
    FILE *const out = open_memstream(&script, &size);
    bool inside = false;

    ck_assert(page && out);
    while (fgets(line, sizeof line, page)) {
        if (!strncmp(line, "```", 3))
            inside = !strcmp(line, "```sh\n");
        else if (inside)
            fputs(line, out);
    }
    fclose(page);
    fclose(out);
    return script;
}

START_TEST(the_tutorial_runs_as_written)
{
    char *const script = read_tutorial();
    const struct client_setup shell = {.program = "/bin/sh", .environment = ARGS("no_proxy=*")};
    const char *const out = client_expect(&history_daemon, 0, &shell, ARGS("-ec", script))->out;
    const char *const failed = strstr(out, "the build fails");

    ck_assert_msg(failed && strstr(failed, "the build passes"), "%s", out);
    ck_assert_contains(out, "\"verdict\":\"slower\"");
    ck_assert_contains(failed, "\"passed\":true");

    char *const report = daemon_read_file(&history_daemon, "snipbench.xml");
    ck_assert_contains(report, "failures=\"0\" errors=\"0\"");
    free(report);
    free(script);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("client_history", &tests);

    history_add_fixture(tests);
    tcase_add_test(tests, a_regression_is_status_1_in_every_format);
    tcase_add_test(tests, mistakes_are_status_2);
    tcase_add_test(tests, names_stay_text_in_markdown_and_on_a_terminal);
    tcase_add_test(tests, columns_line_up_after_any_name);
    tcase_add_test(tests, a_comparison_can_be_left_fetched_and_interrupted);
    tcase_add_test(tests, history_draws_the_series);
    tcase_add_test(tests, the_tutorial_runs_as_written);
    return suite;
}
