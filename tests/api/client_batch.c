/* snipbench batch against a real daemon. */
#include <fcntl.h>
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

static const struct client_output *run_batch(int status, const char *file)
{
    return client_expect(&server, status, &(struct client_setup){.input = file},
                         ARGS("batch", "-", "--json", "--label", "run=7"));
}

#define FIRST "{\"hex\": \"4801d8\", \"labels\": {\"frequency\": \"0.25\"}}"
#define SECOND "{\"hex\": \"90\", \"labels\": {\"frequency\": \"1e-05\"}}"

static const char *const same_batch[] = {
    "{\"defaults\": {\"labels\": {\"run\": \"6\"}},\n \"jobs\": [" FIRST ",\n" SECOND "]}\n",
    "\xef\xbb\xbf[" FIRST ",\r\n" SECOND "]",
    FIRST "\r\n\r\n" SECOND,
    "4801d8,0.25\n90,1e-05\n",
    "\xef\xbb\xbfHex,Frequency\r\n4801D8,0.25\r\n\r\n90,1e-05",
    "4801d8,0.25\r90,1e-05\r",
    "sep=;\n\"hex\";\"frequency\";\n\"4801d8\";\"0.25\";\n;;\n=\"90\";\"1e-05\";\n",
    "Blocks of gzip\n\n# sampled\n 48 01 d8 \t 0.25\n0x90\t1e-05\n",
    ",frequency,hex\n0,0.25,4801d8\n1,1e-05,90\n",
    "hex,frequency\n4801d8,0.25\n\xef\xbb\xbfhex,frequency\n90,1e-05\n",
    "```csv\n4801d8,0.25\n90,1e-05\nTotal,0.25001\n```\n",
    "name,hex,frequency\na,4801d8,0.25\nb,90,1e-05\nTotal,,0.25001\n",
    "basic block,share\n4801d8,0.25\n90,1e-05\n",
};

START_TEST(every_form_gives_the_same_jobs)
{
    const json_t *const jobs = run_batch(0, same_batch[_i])->lines;

    ck_assert_uint_eq(json_array_size(jobs), 2);
    ck_assert_str_eq(json_text_at(jobs, "0.result.code.hex"), "4801d8");
    ck_assert_str_eq(json_text_at(jobs, "0.labels.frequency"), "0.25");
    ck_assert_str_eq(json_text_at(jobs, "1.result.code.hex"), "90");
    ck_assert_str_eq(json_text_at(jobs, "1.labels.frequency"), "1e-05");
    ck_assert_str_eq(json_text_at(jobs, "1.labels.run"), "7");
}

START_TEST(a_frequency_may_group_its_digits)
{
    ck_assert_str_eq(json_text_at(run_batch(0, "90;1\u202f200,5\n")->lines, "0.labels.frequency"),
                     "1\u202f200,5");
}
END_TEST

START_TEST(a_bad_block_fails_alone)
{
    const struct client_output *const output = run_batch(1, "48z1,0.5\n90,0.1\n,0.2\n0f0b\n");

    ck_assert_str_eq(json_text_at(output->lines, "0.state"), "failed");
    ck_assert_str_eq(json_text_at(output->lines, "1.state"), "done");
    ck_assert_str_eq(json_text_at(output->lines, "2.state"), "failed");
    ck_assert_str_eq(json_text_at(output->lines, "3.error.code"), "illegal_instruction");
    ck_assert_contains(output->err, "of 4 jobs, 1 done, 3 failed");
    ck_assert_ptr_null(strpbrk(output->err, "\r\033"));
}

START_TEST(a_refused_job_is_found_by_its_line)
{
    ck_assert_contains(run_batch(2, FIRST "\n\n{\"hex\": \"90\", \"unrol\": 1}\n")->err, "line 3");
    ck_assert_contains(run_batch(2, "name,hex\n\"two\nlines\",90\n")->err, "line 2: a quote");
}

START_TEST(results_come_in_pages)
{
    enum { JOBS = 1010 };
    static char file[JOBS * 16];
    char id[64];

    for (int i = 0, at = 0; i < JOBS; i++)
        at += sprintf(file + at, ",%d\n", i); /* empty blocks, which end at once */
    const json_t *lines = run_batch(1, file)->lines;
    ck_assert_str_eq(json_text_at(lines, "1009.labels.frequency"), "1009");
    snprintf(id, sizeof id, "%s", json_text_at(lines, "0.batch"));

    lines =
        client_expect(&server, 0, NULL, ARGS("results", "--batch", id, "--all", "--json"))->lines;
    ck_assert_str_eq(json_text_at(lines, "1.items.9.labels.frequency"), "1009");
    lines = client_expect(&server, 0, NULL, ARGS("results", "--limit", "1003", "--json"))->lines;
    ck_assert_uint_eq(json_array_size(json_at(lines, "1.items")), 3);
    ck_assert_contains(client_expect(&server, 0, NULL, ARGS("results"))->err, "--cursor");
    ck_assert_contains(client_expect(&server, 1, NULL, ARGS("get", id))->out, "1010 failed");
}

/* Returns once the client has printed the first job, which is empty and so needs no core, while
 * the second never ends. */
static pid_t start_endless_batch(void)
{
    const struct client_setup setup = {.input = ",1\nebfe\n"};
    const pid_t client =
        client_start(&server, &setup, ARGS("batch", "-", "--json", "--timeout-ms", "600000"));

    for (bool printed = false; !printed; usleep(2000)) {
        char *const text = daemon_read_file(&server, "client.out");
        printed = strchr(text, '\n') != NULL;
        free(text);
    }
    return client;
}

START_TEST(an_interrupt_cancels_the_batch)
{
    const pid_t client = start_endless_batch();

    kill(client, SIGINT);
    const struct client_output *const output = client_finish(&server, client);
    ck_assert_int_eq(output->status, 130);
    const json_t *const batch =
        http_get(server.http, "/v1/batches/%s?wait=30", json_text_at(output->lines, "0.batch"))
            ->json;
    ck_assert_int_eq(json_number_at(batch, "failed"), 1);
    ck_assert_int_eq(json_number_at(batch, "cancelled"), 1);
}

START_TEST(a_stream_that_is_cut_is_no_success)
{
    const pid_t client = start_endless_batch();

    daemon_signal(&server, _i ? SIGKILL : SIGTERM);
    const struct client_output *const output = client_finish(&server, client);
    ck_assert_int_eq(output->status, 3);
    ck_assert_contains(output->err, json_text_at(output->lines, "0.batch"));
    daemon_launch(&server, NULL);
}

START_TEST(a_terminal_gets_a_progress_bar)
{
    const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    char screen[4096] = "";
    size_t size = 0;

    ck_assert(terminal >= 0 && unlockpt(terminal) == 0);
    const struct client_setup setup = {.input = "90\n90\n", .error_path = ptsname(terminal)};
    ck_assert_ptr_null(strchr(client_expect(&server, 0, &setup, ARGS("batch", "-"))->out, '\r'));
    for (ssize_t got; (got = read(terminal, screen + size, sizeof screen - 1 - size)) > 0;)
        size += (size_t)got;
    ck_assert_contains(screen, "#] 2/2");
    close(terminal);
}

Suite *test_suite(void)
{
    TCase *tests;
    Suite *const suite = suite_with_case("client batch", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_loop_test(tests, every_form_gives_the_same_jobs, 0, COUNT_OF(same_batch));
    tcase_add_test(tests, a_frequency_may_group_its_digits);
    tcase_add_test(tests, a_bad_block_fails_alone);
    tcase_add_test(tests, a_refused_job_is_found_by_its_line);
    tcase_add_test(tests, results_come_in_pages);
    tcase_add_test(tests, an_interrupt_cancels_the_batch);
    tcase_add_loop_test(tests, a_stream_that_is_cut_is_no_success, 0, 2);
    tcase_add_test(tests, a_terminal_gets_a_progress_bar);
    return suite;
}
