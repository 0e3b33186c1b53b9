/* Limits on what all clients hold together, and clients that stall. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/crowd.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

#define JOB "{\"hex\": \"90\"}"

static struct daemon server;

static void stop(void)
{
    daemon_stop(&server);
}

static int open_waiter(const struct id *job)
{
    return wire_open(&server, "GET /v1/jobs/%s?wait=60 HTTP/1.0\r\n\r\n", job->text);
}

START_TEST(a_farm_can_wait_even_under_a_low_limit_of_files)
{
    int waiters[560];

    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, 1024}), 0);
    daemon_start(&server, NULL);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}), 0);
    daemon_await_log(&server, "allows only 768 connections");

    const struct id job = api_occupy_worker(server.http);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        waiters[i] = open_waiter(&job);
    wire_await_metric(server.http, "snipbench_http_waiters", 560);
    http_delete(server.http, "/v1/jobs/%s", job.text);
    for (size_t i = 0; i < COUNT_OF(waiters); i++) {
        ck_assert_int_eq(wire_status(waiters[i]), 200);
        close(waiters[i]);
    }
    wire_await_metric(server.http, "snipbench_http_waiters", 0);
}
END_TEST

START_TEST(waiters_leave_room_for_other_calls)
{
    int waiters[6];

    daemon_start(&server, ARGS("--max-connections", "8"));
    const struct id job = api_occupy_worker(server.http);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        waiters[i] = open_waiter(&job);
    wire_await_metric(server.http, "snipbench_http_waiters", 6);
    api_expect_problem(http_post(server.http, "/v1/jobs?wait=5", JOB), 503,
                       "6 clients are waiting");
    ck_assert_int_eq(api_query_integer(&server, "SELECT count(*) FROM queue"), 1);

    const struct id batch = api_submit(server.http, "/v1/batches", "{\"jobs\": [" JOB "]}");
    api_expect_problem(http_get(server.http, "/v1/batches/%s/results", batch.text), 503, "waiting");
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        close(waiters[i]);
    wire_await_metric(server.http, "snipbench_http_waiters", 0);
}
END_TEST

START_TEST(idle_and_slow_clients_make_way_and_waiters_do_not)
{
    static const char *const stalls[] = {
        "", "GET /heal",
        "POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{"};
    int stalled[60];

    daemon_start(&server, ARGS("--max-connections", "8"));
    const struct id job = api_occupy_worker(server.http);
    const int waiter = open_waiter(&job);
    wire_await_metric(server.http, "snipbench_http_waiters", 1);
    for (size_t i = 0; i < COUNT_OF(stalled); i++)
        stalled[i] = wire_open(&server, "%s", stalls[i % COUNT_OF(stalls)]);
    ck_assert_int_eq(wire_status(stalled[0]), 0);

    client_expect(&server, 0, NULL, ARGS("cancel", job.text));
    ck_assert_int_eq(wire_status(waiter), 200);
    ck_assert_double_le(wire_metric(server.http, "snipbench_http_connections"), 8);
    ck_assert_double_ge(wire_metric(server.http, "snipbench_http_evictions_total"), 52);
    for (size_t i = 0; i < COUNT_OF(stalled); i++)
        close(stalled[i]);
    close(waiter);
    wire_await_metric(server.http, "snipbench_http_connections", 1);
}
END_TEST

START_TEST(clients_that_wait_trickle_and_hang_up_hold_up_nobody)
{
    enum { CLIENTS = 60 };

    daemon_start(&server, ARGS("--cpus", api_one_cpu()));
    const struct crowd_report report = crowd_run(&server, CLIENTS, 50);
    ck_assert_uint_eq(report.waiters_answered, CLIENTS);
    ck_assert_uint_eq(report.slow_answered, CLIENTS);
    ck_assert_double_lt(report.median_ms, 500);
}
END_TEST

/* The caller frees it. */
static char *job_of_size(size_t size)
{
    char *text = NULL;

    ck_assert_int_gt(asprintf(&text, "{\"asm\": \"nop%*s\"}", (int)size - 14, ""), 0);
    return text;
}

START_TEST(bytes_in_flight_are_limited_across_connections)
{
    enum { SIZE = 700000 };
    char *const large = job_of_size(SIZE);
    char *const huge = job_of_size(2 << 20);
    const struct http_request chunked = {
        .path = "/v1/jobs", .body = large, .headers = ARGS("Transfer-Encoding: chunked")};

    daemon_start(&server, ARGS("--max-in-flight-mib", "1"));
    api_expect_problem(http_post(server.http, "/v1/jobs", huge), 413, "--max-in-flight-mib");

    /* Bytes that are only announced hold no room. */
    const int slow =
        wire_open(&server, "POST /v1/jobs HTTP/1.0\r\nContent-Length: %d\r\n\r\n", SIZE);
    const struct id stored = api_submit(server.http, "/v1/jobs", large);
    /* The room of that reply is given back only after it has been sent. */
    wire_await_metric(server.http, "snipbench_http_in_flight_bytes", 0);
    wire_send(slow, large, SIZE - 1);
    wire_await_metric(server.http, "snipbench_http_in_flight_bytes", SIZE - 1);
    api_expect_problem(http_send(server.http, &chunked), 503, "in flight");
    api_expect_problem(http_get(server.http, "/v1/jobs/%s", stored.text), 503, "in flight");

    const int early =
        wire_open(&server, "POST /v1/jobs HTTP/1.0\r\nContent-Length: %d\r\n\r\n", SIZE);
    ck_assert_int_eq(wire_status(early), 503);
    api_submit(server.http, "/v1/jobs", JOB);
    close(early);
    close(slow);
    wire_await_metric(server.http, "snipbench_http_in_flight_bytes", 0);
    api_submit(server.http, "/v1/jobs", large);
    free(large);
    free(huge);
}
END_TEST

START_TEST(the_client_refuses_endless_input)
{
    char program[PATH_MAX];

    daemon_start(&server, NULL);
    ck_assert_ptr_nonnull(realpath(BUILD_DIR "/snipbench", program));
    ck_assert_contains(client_expect(&server, 2, &(struct client_setup){.program = "/bin/sh"},
                                     ARGS("-c", "yes nop | \"$0\" run -", program))
                           ->err,
                       "larger than 256 MiB");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("traffic", &tests);

    tcase_add_checked_fixture(tests, NULL, stop);
    tcase_add_test(tests, a_farm_can_wait_even_under_a_low_limit_of_files);
    tcase_add_test(tests, waiters_leave_room_for_other_calls);
    tcase_add_test(tests, idle_and_slow_clients_make_way_and_waiters_do_not);
    tcase_add_test(tests, clients_that_wait_trickle_and_hang_up_hold_up_nobody);
    tcase_add_test(tests, bytes_in_flight_are_limited_across_connections);
    tcase_add_test(tests, the_client_refuses_endless_input);
    return suite;
}
