/* The HTTP contract of single jobs. */
#include <stdlib.h>
#include <string.h>

#include "proto/limits.h"
#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/suite.h"

static struct daemon server;

static void start(void)
{
    daemon_start(&server, ARGS("--cpus", api_one_cpu()));
}

static void stop(void)
{
    daemon_stop(&server);
}

static const struct http_reply *post_with(const char *path, const char *body, const char *header)
{
    return http_send(server.http,
                     &(struct http_request){.path = path, .body = body, .headers = ARGS(header)});
}

START_TEST(a_job_is_accepted_then_fetched)
{
    const struct http_reply *reply =
        http_post(server.http, "/v1/jobs",
                  "{\"hex\": \"480fafc0\", \"name\": \"q\\\"\\n\xc3\xa9\", \"labels\": "
                  "{\"commit\": \"4f2a\"}}");

    ck_assert_int_eq(reply->status, 202);
    reply = http_get(server.http, "%s?wait=50", http_header(reply, "location"));
    ck_assert_int_eq(reply->status, 200);
    ck_assert_str_eq(http_header(reply, "content-type"), "application/json");
    ck_assert_str_eq(json_text_at(reply->json, "state"), "done");
    ck_assert_str_eq(json_text_at(reply->json, "name"), "q\"\n\xc3\xa9");
    ck_assert_str_eq(json_text_at(reply->json, "labels.commit"), "4f2a");
    ck_assert_str_eq(json_text_at(reply->json, "job.hex"), "480fafc0");
    ck_assert_str_eq(json_text_at(reply->json, "result.code.instructions.0.text"), "imul rax, rax");
    ck_assert_str_eq(json_text_at(reply->json, "result.measurements.0.key"), "cycles");
    ck_assert(json_is_real(json_at(reply->json, "result.measurements.0.per_snippet")));
    ck_assert_str_eq(json_text_at(reply->json, "result.host.version"), SNIPBENCH_VERSION);
    ck_assert_double_eq(json_number_at(reply->json, "result.cpu"), strtod(api_one_cpu(), NULL));
    ck_assert_ptr_null(json_at(reply->json, "result.measurements.0.raw"));
    ck_assert_ptr_null(json_at(reply->json, "error"));
}
END_TEST

START_TEST(a_count_is_a_number_or_has_a_reason)
{
    json_t *const job = http_run_job(
        server.http, "{\"hex\": \"90\", \"counters\": [\"instructions\"], \"raw_samples\": true}");
    json_t *const reasons = json_at(job, "result.unavailable");
    const json_t *const counter = json_at(job, "result.measurements.1");
    const char *name = NULL;
    const json_t *count = NULL;

    ck_assert_uint_eq(json_object_size(json_at(job, "result.validation")), 12);
    json_object_foreach (json_at(job, "result.validation"), name, count)
        ck_assert(json_object_get(reasons, name) ? json_is_null(count) : json_is_integer(count));
    ck_assert_int_eq(json_is_null(json_at(counter, "per_snippet")),
                     json_object_get(reasons, json_text_at(counter, "key")) != NULL);
    ck_assert_double_eq((double)json_array_size(json_at(job, "result.measurements.0.raw")),
                        json_number_at(job, "result.measurements.0.samples"));
    json_decref(job);
}
END_TEST

START_TEST(the_default_name_is_the_hash_of_the_machine_code)
{
    const struct id blocker = api_occupy_worker(server.http);
    const struct id text = api_submit(server.http, "/v1/jobs", "{\"asm\": \"imul rax, rax\"}");
    json_t *const hex =
        json_incref(http_post(server.http, "/v1/jobs", "{\"hex\": \"480fafc0\"}")->json);

    ck_assert(json_is_null(json_at(http_get(server.http, "/v1/jobs/%s", text.text)->json, "name")));
    http_delete(server.http, "/v1/jobs/%s", blocker.text);

    const json_t *job = http_get(server.http, "/v1/jobs/%s?wait=50", text.text)->json;
    ck_assert_str_eq(json_text_at(job, "name"), json_text_at(hex, "name"));
    ck_assert_str_eq(json_text_at(job, "name"), json_text_at(job, "result.code_hash"));
    job = http_post(server.http, "/v1/jobs?wait=50", "{\"asm\": \"nonsense\"}")->json;
    ck_assert_uint_eq(strlen(json_text_at(job, "name")), 32);
    json_decref(hex);
}
END_TEST

START_TEST(a_failed_job_is_422_only_for_who_waits_on_the_post)
{
    const struct http_reply *reply =
        post_with("/v1/jobs", "{\"hex\": \"900f0b\"}", "Prefer: respond-async, wait=50");

    ck_assert_int_eq(reply->status, 422);
    ck_assert_str_eq(json_text_at(reply->json, "error.code"), "illegal_instruction");
    ck_assert_double_eq(json_number_at(reply->json, "error.offset"), 1);
    ck_assert_ptr_null(json_at(reply->json, "result"));
    reply = http_get(server.http, "%s", http_header(reply, "location"));
    ck_assert_int_eq(reply->status, 200);
    ck_assert_str_eq(json_text_at(reply->json, "state"), "failed");
    ck_assert_int_eq(http_get(server.http, "%s?gate=true", http_header(reply, "location"))->status,
                     422);
}
END_TEST

START_TEST(an_expired_wait_leaves_the_job_alone)
{
    const struct http_reply *reply = http_post(server.http, "/v1/jobs?wait=0.05", ENDLESS_JOB);

    ck_assert_int_eq(reply->status, 202);
    reply = http_get(server.http, "%s?wait=0.05", http_header(reply, "location"));
    ck_assert_int_eq(reply->status, 200);
    ck_assert_ptr_null(json_at(reply->json, "ended_at"));
    reply = http_post(server.http, "/v1/jobs?wait=0.05&gate=true", ENDLESS_JOB);
    ck_assert_int_eq(reply->status, 504);
    ck_assert_str_ne(http_header(reply, "location"), "");
}
END_TEST

START_TEST(queued_and_running_jobs_are_listed_and_cancelled)
{
    enum { QUEUED = 12 }; /* more than the lanes and the memory of the pool hold */
    const struct id running = api_occupy_worker(server.http);
    struct id queued[QUEUED];

    for (int i = 0; i < QUEUED; i++)
        queued[i] = api_submit(server.http, "/v1/jobs", "{\"hex\": \"90\"}");
    const json_t *page = http_get(server.http, "/v1/jobs?state=running")->json;
    ck_assert_uint_eq(json_array_size(json_at(page, "items")), 1);
    ck_assert_str_eq(json_text_at(page, "items.0.id"), running.text);
    page = http_get(server.http, "/v1/jobs?state=queued&limit=5")->json;
    ck_assert_str_eq(json_text_at(page, "items.4.id"), queued[4].text);
    page =
        http_get(server.http, "/v1/jobs?state=queued&cursor=%s", json_text_at(page, "next"))->json;
    ck_assert_uint_eq(json_array_size(json_at(page, "items")), QUEUED - 5);
    ck_assert_str_eq(json_text_at(page, "items.0.id"), queued[5].text);
    page = http_get(server.http, "/v1/host")->json;
    ck_assert_double_eq(json_number_at(page, "queue.queued"), QUEUED);
    ck_assert_double_eq(json_number_at(page, "queue.running"), 1);

    for (int i = QUEUED - 2; i >= 0; i -= 2)
        ck_assert_str_eq(
            json_text_at(http_delete(server.http, "/v1/jobs/%s", queued[i].text)->json, "state"),
            "cancelled");
    ck_assert_str_eq(
        json_text_at(http_delete(server.http, "/v1/jobs/%s", running.text)->json, "state"),
        "cancelled");
    for (int i = 0; i < QUEUED; i++)
        api_await_state(server.http, queued[i].text, i % 2 ? "done" : "cancelled");
    ck_assert_str_eq(
        json_text_at(http_delete(server.http, "/v1/jobs/%s", queued[1].text)->json, "state"),
        "done");
}
END_TEST

START_TEST(assembly_is_uploaded_with_its_fields_in_the_query)
{
    const struct http_reply *const reply = post_with(
        "/v1/jobs?wait=50&name=12&label.commit=007&registers.rax=0x31&timeout_ms=9000",
        "\xef\xbb\xbfimul rax, rax\r\nnop\r\n", "Content-Type: Text/X-Asm; charset=utf-8");

    ck_assert_msg(reply->status == 200, "%s", reply->body);
    ck_assert_str_eq(json_text_at(reply->json, "result.code.hex"), "480fafc090");
    ck_assert_str_eq(json_text_at(reply->json, "name"), "12");
    ck_assert_str_eq(json_text_at(reply->json, "labels.commit"), "007");
    ck_assert_str_eq(json_text_at(reply->json, "result.start.registers.rax"), "0x31");
    api_expect_problem(post_with("/v1/jobs", "nop # \xe9", "Content-Type: text/x-asm"), 400,
                       "UTF-8");
    api_expect_problem(post_with("/v1/jobs?nmae=a", "nop", "Content-Type: text/x-asm"), 400,
                       "nmae");
}
END_TEST

START_TEST(json_may_have_a_byte_order_mark_and_crlf)
{
    ck_assert_int_eq(
        http_post(server.http, "/v1/jobs?wait=50", "\xef\xbb\xbf{\r\n\"hex\": \"90\"\r\n}\r\n")
            ->status,
        200);
}
END_TEST

static const struct {
    const char *method, *path, *body;
    long status;
    const char *fragment;
} refusals[] = {
    {"POST", "/v1/jobs", "", 400, "not a JSON object"},
    {"POST", "/v1/jobs", "imul rax, rax", 400, "text/x-asm"},
    {"POST", "/v1/jobs", "{\n\"hex\": \"90\",\n}", 400, "line 3"},
    {"POST", "/v1/jobs", "{\"hex\": \"\xff\"}", 400, "UTF-8"},
    {"POST", "/v1/jobs", "{\"hex\": \"90\", \"hex\": \"90\"}", 400, "once"},
    {"POST", "/v1/jobs", "{\"hex\": \"90\"}{\"hex\": \"90\"}", 400, "/v1/batches"},
    {"POST", "/v1/jobs", "{\"registers\": {\"rax\": 18446744073709551615}}", 400, "hex strings"},
    {"POST", "/v1/jobs", "[]", 400, "object"},
    {"POST", "/v1/jobs", "{\"hex\": \"90\", \"colour\": 1}", 400, "colour"},
    {"POST", "/v1/jobs", "{\"hex\": \"9z\"}", 400, "hex"},
    {"POST", "/v1/jobs", "{\"hex\": \"90\", \"cpu\": 8000}", 400, "not a worker"},
    {"POST", "/v1/jobs?wait=soon", "{\"hex\": \"90\"}", 400, "wait"},
    {"POST", "/v1/jobs?wait=-1", "{\"hex\": \"90\"}", 400, "wait"},
    {"POST", "/v1/jobs?wait=nan", "{\"hex\": \"90\"}", 400, "wait"},
    {"POST", "/v1/jobs?wait=1&wait=2", "{\"hex\": \"90\"}", 400, "twice"},
    {"POST", "/v1/jobs?name=a", "{\"hex\": \"90\"}", 400, "unknown query parameter"},
    {"GET", "/v1/jobs?state=done", NULL, 400, "/v1/results"},
    {"GET", "/v1/jobs/17", NULL, 404, "no job"},
    {"GET", "/v1/jobs/%ff", NULL, 404, "no job"},
    {"GET", "/v1/jobs/0123456789abcdef0123456789ab", NULL, 404, "no job"},
    {"DELETE", "/v1/jobs/0123456789abcdef0123456789ab-3", NULL, 404, "no job"},
    {"GET", "/v1/batches/0123456789abcdef0123456789ab/results", NULL, 404, "no batch"},
    {"GET", "/v1/nothing", NULL, 404, "/openapi.json"},
    {"GET", "/healthz?x=1", NULL, 400, "unknown query parameter"},
    {"PUT", "/v1/jobs", "{}", 405, "POST, GET"},
};

START_TEST(bad_requests_are_explained_and_store_nothing)
{
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        api_expect_problem(
            http_send(server.http, &(struct http_request){.method = refusals[i].method,
                                                          .path = refusals[i].path,
                                                          .body = refusals[i].body}),
            refusals[i].status, refusals[i].fragment);
    ck_assert_str_eq(http_header(http_delete(server.http, "/v1/host"), "allow"), "GET");
    ck_assert_int_eq(
        api_query_integer(&server,
                          "SELECT (SELECT count(*) FROM jobs) + (SELECT count(*) FROM queue)"),
        0);
}
END_TEST

START_TEST(a_body_past_the_limit_is_refused)
{
    char *const body = calloc(LIMIT_JOB_BODY_BYTES + 2, 1);

    memset(body, ' ', LIMIT_JOB_BODY_BYTES + 1);
    api_expect_problem(http_post(server.http, "/v1/jobs", body), 413, "16 MiB");
    api_expect_problem(post_with("/v1/jobs", body, "Transfer-Encoding: chunked"), 413, "16 MiB");
    ck_assert_int_eq(http_get(server.http, "/healthz")->status, 200);
    free(body);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("jobs", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, a_job_is_accepted_then_fetched);
    tcase_add_test(tests, a_count_is_a_number_or_has_a_reason);
    tcase_add_test(tests, the_default_name_is_the_hash_of_the_machine_code);
    tcase_add_test(tests, a_failed_job_is_422_only_for_who_waits_on_the_post);
    tcase_add_test(tests, an_expired_wait_leaves_the_job_alone);
    tcase_add_test(tests, queued_and_running_jobs_are_listed_and_cancelled);
    tcase_add_test(tests, assembly_is_uploaded_with_its_fields_in_the_query);
    tcase_add_test(tests, json_may_have_a_byte_order_mark_and_crlf);
    tcase_add_test(tests, bad_requests_are_explained_and_store_nothing);
    tcase_add_test(tests, a_body_past_the_limit_is_refused);
    return suite;
}
