/* HTTP as clients other than curl speak it. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/limits.h"
#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

#define HOST " HTTP/1.1\r\nHost: localhost\r\n"
#define JOB "{\"hex\": \"90\"}"

static struct daemon server;

static void start(void)
{
    daemon_start(&server, ARGS("--cpus", api_one_cpu()));
}

static void stop(void)
{
    if (server.pid)
        daemon_signal(&server, SIGTERM);
    daemon_discard(&server);
}

static int status_and_close(int fd)
{
    const int status = wire_status(fd);

    close(fd);
    return status;
}

START_TEST(a_client_that_sends_before_it_reads_gets_its_refusal)
{
    const size_t size = 2 * (size_t)LIMIT_JOB_BODY_BYTES;
    char *const body = calloc(size, 1);
    const int fd = wire_open(&server, "POST /v1/jobs" HOST "Content-Length: %zu\r\n\r\n", size);

    wire_send(fd, body, size);
    ck_assert_int_eq(status_and_close(fd), 413);
    free(body);
}
END_TEST

START_TEST(no_job_is_taken_without_room_for_its_reply)
{
    static char cookies[LIMIT_HEAD_BYTES];
    const char *const pattern = _i ? "a=1;" : "aaaa";
    long long accepted = 0, refused = 0;

    for (size_t i = 0; i < sizeof cookies; i++)
        cookies[i] = pattern[i % strlen(pattern)];
    for (int size = _i ? 3600 : 31000; size < (_i ? 4400 : 36000); size += _i ? 8 : 50) {
        const int status = status_and_close(wire_open(
            &server, "POST /v1/jobs" HOST "Cookie: %.*s\r\nContent-Length: %zu\r\n\r\n" JOB, size,
            cookies, strlen(JOB)));
        accepted += status == 202;
        refused += status == 431;
    }
    ck_assert(accepted && refused);
    ck_assert_int_eq(api_query_integer(&server, "SELECT (SELECT count(*) FROM jobs) + "
                                                "(SELECT count(*) FROM queue)"),
                     accepted);
}
END_TEST

START_TEST(an_unknown_transfer_encoding_is_refused_at_once)
{
    const int fd = wire_open(&server, "POST /v1/jobs" HOST "Transfer-Encoding: gzip\r\n\r\n");

    ck_assert_int_eq(status_and_close(fd), 400);
}
END_TEST

START_TEST(the_head_of_a_stream_spoils_no_later_reply)
{
    const int fd = wire_open(&server, "HEAD /v1/results" HOST "\r\nGET /healthz" HOST
                                      "Connection: close\r\n\r\n");
    char replies[1024] = "";

    recv(fd, replies, sizeof replies - 1, MSG_WAITALL);
    close(fd);
    ck_assert_contains(replies, "HTTP/1.1 200");
    ck_assert_ptr_null(strstr(replies, "0\r\n\r\nHTTP"));
}
END_TEST

START_TEST(a_stream_that_is_cut_short_is_an_error_even_without_chunks)
{
    const struct id batch = api_submit(server.http, "/v1/batches", "{\"jobs\": [" ENDLESS_JOB "]}");
    const int fd = wire_open(&server, "GET /v1/batches/%s/results HTTP/1.0\r\n\r\n", batch.text);
    char rest[1024];
    ssize_t size = 0;

    ck_assert_int_eq(wire_status(fd), 200);
    daemon_signal(&server, SIGTERM);
    while ((size = recv(fd, rest, sizeof rest, 0)) > 0)
        continue;
    ck_assert(size < 0 && errno == ECONNRESET);
    close(fd);
}
END_TEST

START_TEST(a_wait_is_found_among_all_preferences)
{
    const struct http_request request = {
        .path = "/v1/jobs",
        .body = JOB,
        .headers = ARGS("Prefer: respond-async", "prefer: waiting, wait = 50", "Prefer: wait=0")};

    ck_assert_int_eq(http_send(server.http, &request)->status, 200);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("protocol", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, a_client_that_sends_before_it_reads_gets_its_refusal);
    tcase_add_loop_test(tests, no_job_is_taken_without_room_for_its_reply, 0, 2);
    tcase_add_test(tests, an_unknown_transfer_encoding_is_refused_at_once);
    tcase_add_test(tests, the_head_of_a_stream_spoils_no_later_reply);
    tcase_add_test(tests, a_stream_that_is_cut_short_is_an_error_even_without_chunks);
    tcase_add_test(tests, a_wait_is_found_among_all_preferences);
    return suite;
}
