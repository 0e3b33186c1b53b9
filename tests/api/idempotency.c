/* Requests that are sent again. */
#include <signal.h>
#include <sqlite3.h>
#include <string.h>
#include <unistd.h>

#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

#define JOB "{\"hex\": \"90\"}"

static struct daemon server;

static void start(void)
{
    daemon_start(&server, ARGS("--cpus", api_one_cpu()));
}

static void stop(void)
{
    daemon_stop(&server);
}

static const struct http_reply *post(const char *path, const char *body, const char *header)
{
    return http_send(server.http,
                     &(struct http_request){.path = path, .body = body, .headers = ARGS(header)});
}

static long long count_jobs(void)
{
    return api_query_integer(&server,
                             "SELECT (SELECT count(*) FROM jobs) + (SELECT count(*) FROM queue)");
}

static const struct {
    const char *path, *body;
} work[] = {
    {"/v1/jobs", JOB},
    {"/v1/batches", "{\"jobs\": [" JOB "," JOB "]}"},
};

START_TEST(a_retry_gives_the_first_work_even_after_a_kill)
{
    char waiting[64];
    const struct http_reply *reply = post(work[_i].path, work[_i].body, "Idempotency-Key: \"a b\"");
    json_t *const first = json_incref(reply->json);
    const long long jobs = count_jobs();

    ck_assert_int_eq(reply->status, 202);
    ck_assert_str_eq(http_header(reply, "idempotent-replayed"), "");
    daemon_signal(&server, SIGKILL);
    daemon_launch(&server, NULL);
    snprintf(waiting, sizeof waiting, "%s?wait=50", work[_i].path);
    reply = post(waiting, work[_i].body, "idempotency-key: a b");
    ck_assert_str_eq(json_text_at(reply->json, "id"), json_text_at(first, "id"));
    ck_assert_str_eq(json_text_at(reply->json, "state"), "done");
    ck_assert_str_eq(http_header(reply, "idempotent-replayed"), "true");
    ck_assert_int_eq(count_jobs(), jobs);
    json_decref(first);
}
END_TEST

START_TEST(a_key_belongs_to_one_request_for_a_day)
{
    const char *const key = "Idempotency-Key: k";
    const char *const *const upload = ARGS("Idempotency-Key: u", "Content-Type: text/x-asm");
    struct http_request request = {.path = "/v1/jobs?name=a", .body = "nop", .headers = upload};

    api_expect_problem(post("/v1/jobs", "{\"hx\": 1}", key), 400, "unknown field");
    ck_assert_int_eq(post("/v1/jobs", JOB, key)->status, 202);
    api_expect_problem(post("/v1/jobs", "{\"hex\": \"cc\"}", key), 422, "different request");
    api_expect_problem(post("/v1/batches", JOB, key), 422, "different request");
    ck_assert_int_eq(http_send(server.http, &request)->status, 202);
    request.path = "/v1/jobs?name=b";
    api_expect_problem(http_send(server.http, &request), 422, "different request");
    api_expect_problem(post("/v1/jobs", JOB, "Idempotency-Key: \"\""), 400, "1 to 255");
    ck_assert_int_eq(count_jobs(), 2);

    api_edit_database(&server, "UPDATE idempotency_keys SET created = created - 86401000000");
    ck_assert_int_eq(post("/v1/jobs", "{\"hex\": \"cc\"}", key)->status, 202);
    ck_assert_int_eq(api_query_integer(&server, "SELECT count(*) FROM idempotency_keys"), 1);
}
END_TEST

/* While the database is locked, a job runs that is not on disk yet. */
START_TEST(a_job_on_its_way_to_disk_is_not_listed_and_holds_its_key)
{
    sqlite3 *db = NULL;

    sqlite3_open(server.database, &db);
    ck_assert_int_eq(sqlite3_exec(db, "BEGIN IMMEDIATE", NULL, NULL, NULL), SQLITE_OK);
    const int first = wire_open(
        &server, "POST /v1/jobs HTTP/1.0\r\nIdempotency-Key: k\r\nContent-Length: %zu\r\n\r\n%s",
        strlen(ENDLESS_JOB), ENDLESS_JOB);
    wire_await_metric(server.http, "snipbench_jobs_running", 1);
    ck_assert_str_eq(http_get(server.http, "/v1/jobs?state=running")->body,
                     "{\"items\":[],\"next\":null}\n");
    api_expect_problem(post("/v1/jobs", ENDLESS_JOB, "Idempotency-Key: k"), 409, "in a moment");
    sqlite3_close(db);
    ck_assert_int_eq(wire_status(first), 202);
    ck_assert_int_eq(post("/v1/jobs", ENDLESS_JOB, "Idempotency-Key: k")->status, 202);
    ck_assert_int_eq(count_jobs(), 1);
    close(first);
}
END_TEST

START_TEST(the_client_sends_a_key)
{
    client_expect(&server, 0, NULL, ARGS("run", "nop", "--idempotency-key", "build-7"));
    client_expect(&server, 0, NULL, ARGS("run", "nop", "--idempotency-key", "build-7"));
    ck_assert_contains(
        client_expect(&server, 2, NULL, ARGS("run", "cld", "--idempotency-key", "build-7"))->err,
        "different request");
    client_expect(&server, 2, NULL, ARGS("run", "nop", "--idempotency-key", "a\r\nHost: b"));
    client_expect(&server, 2, NULL, ARGS("run", "nop", "--idempotency-key", " "));
    ck_assert_int_eq(count_jobs(), 1);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("idempotency", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_loop_test(tests, a_retry_gives_the_first_work_even_after_a_kill, 0, COUNT_OF(work));
    tcase_add_test(tests, a_key_belongs_to_one_request_for_a_day);
    tcase_add_test(tests, a_job_on_its_way_to_disk_is_not_listed_and_holds_its_key);
    tcase_add_test(tests, the_client_sends_a_key);
    return suite;
}
