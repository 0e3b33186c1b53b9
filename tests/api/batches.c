/* Batches: forms, progress, cancel, streaming and fairness. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

static const struct http_reply *post_lines(const char *path, const char *body)
{
    return http_send(server.http,
                     &(struct http_request){.path = path,
                                            .body = body,
                                            .headers = ARGS("Content-Type: application/x-ndjson")});
}

static struct id submit_copies(const char *job, size_t count)
{
    char *const body = api_batch_of(job, count);
    const struct id id = api_submit(server.http, "/v1/batches", body);

    free(body);
    return id;
}

START_TEST(an_endless_job_times_out_alone_and_leaves_no_process)
{
    json_decref(http_run_job(server.http, "{\"hex\": \"90\"}"));
    usleep(300000); /* for processes that are started ahead of need */
    const size_t processes = daemon_count_descendants(&server);
    json_t *const jobs =
        http_run_batch(server.http, "{\"jobs\": [{\"hex\": \"90\"}, {\"hex\": \"ebfe\", "
                                    "\"timeout_ms\": 200}, {\"hex\": \"90\"}]}");

    ck_assert_uint_eq(json_array_size(jobs), 3);
    ck_assert_str_eq(json_text_at(jobs, "0.state"), "done");
    ck_assert_str_eq(json_text_at(jobs, "1.error.code"), "timeout");
    ck_assert_str_eq(json_text_at(jobs, "2.state"), "done");
    for (int i = 0; i < 500 && daemon_count_descendants(&server) > processes; i++)
        usleep(10000);
    ck_assert_uint_le(daemon_count_descendants(&server), processes);
    json_decref(jobs);
}
END_TEST

START_TEST(defaults_fill_in_and_labels_merge)
{
    json_t *const jobs = http_run_batch(
        server.http,
        "{\"jobs\": [{\"hex\": \"90\"}, {\"hex\": \"90\", \"name\": \"own\", \"labels\": {\"b\": "
        "\"2\"}}],"
        " \"defaults\": {\"name\": \"shared\", \"labels\": {\"a\": \"1\", \"b\": \"1\"}}}");

    ck_assert_str_eq(json_text_at(jobs, "0.name"), "shared");
    ck_assert_str_eq(json_text_at(jobs, "0.labels.b"), "1");
    ck_assert_str_eq(json_text_at(jobs, "1.name"), "own");
    ck_assert_str_eq(json_text_at(jobs, "1.labels.a"), "1");
    ck_assert_str_eq(json_text_at(jobs, "1.labels.b"), "2");
    ck_assert(json_equal(http_get(server.http, "/v1/jobs/%s", json_text_at(jobs, "1.id"))->json,
                         json_at(jobs, "1")));
    api_expect_problem(http_delete(server.http, "/v1/jobs/%s", json_text_at(jobs, "0.batch")), 404,
                       "no job");
    json_decref(jobs);
}
END_TEST

START_TEST(ndjson_takes_defaults_from_the_query)
{
    const struct http_reply *reply =
        post_lines("/v1/batches?wait=50&label.run=7&gate=true",
                   "\xef\xbb\xbf{\"hex\": \"90\"}\r\n\r\n  \n{\"hex\": \"4801d8\"}");

    ck_assert_msg(reply->status == 200, "%s", reply->body);
    ck_assert_double_eq(json_number_at(reply->json, "done"), 2);
    ck_assert(json_is_true(json_at(reply->json, "passed")));
    reply = http_get(server.http, "/v1/results?batch=%s", json_text_at(reply->json, "id"));
    ck_assert_str_eq(json_text_at(reply->json, "items.1.job.hex"), "4801d8");
    ck_assert_str_eq(json_text_at(reply->json, "items.1.labels.run"), "7");
}
END_TEST

START_TEST(bad_code_fails_alone_and_closes_the_gate)
{
    const char *const body =
        "{\"jobs\": [{\"hex\": \"zz\"}, {\"asm\": \"mov rax, rbz\"}, {\"hex\": \"90\"}]}";
    const struct http_reply *const reply = http_post(server.http, "/v1/batches?wait=50", body);

    ck_assert_int_eq(reply->status, 200);
    ck_assert_str_eq(json_text_at(reply->json, "state"), "done");
    ck_assert_double_eq(json_number_at(reply->json, "done"), 1);
    ck_assert_double_eq(json_number_at(reply->json, "failed"), 2);
    ck_assert(json_is_false(json_at(reply->json, "passed")));
    ck_assert_int_eq(http_post(server.http, "/v1/batches?wait=50&gate=true", body)->status, 422);
    ck_assert_int_eq(
        http_post(server.http, "/v1/batches?wait=0.05&gate=true", "{\"jobs\": [" ENDLESS_JOB "]}")
            ->status,
        504);
}
END_TEST

static const struct {
    const char *body, *fragment;
} malformed[] = {
    {"{\"jobs\": [{\"hex\": \"90\"}, {\"hex\": \"90\", \"unroll\": 0}]}", "jobs/1: unroll"},
    {"{\"jobs\": [{\"hex\": \"90\"}, 7]}", "jobs/1"},
    {"{\"jobs\": [{\"hex\": \"90\", \"cpu\": 8000}]}", "jobs/0: cpu"},
    {"{\"defaults\": {\"unrol\": 1}, \"jobs\": [{\"hex\": \"90\"}]}", "defaults: unrol"},
    {"{\"defaults\": [], \"jobs\": [{\"hex\": \"90\"}]}", "defaults"},
    {"{\"jobs\": [{\"hex\": \"90\"}\n{\"hex\": \"90\"}]}", "line 2"},
    {"{\"jobs\": [{\"hex\": \"90\"}], \"jobs\": []}", "repeated"},
    {"{\"jobs\": [{\"hex\": \"90\"}]} x", "text follows"},
    {"{\"jobs\": [{\"hex\": \"90\"}]", "not JSON"},
    {"{\"jobs\": []}", "no jobs"},
    {"{\"hex\": \"90\"}\n{\"hex\": \"90\"}", "application/x-ndjson"},
    {"[{\"hex\": \"90\"}]", "a batch is"},
};

START_TEST(an_object_that_is_not_base64_fails_alone)
{
    json_t *const jobs =
        http_run_batch(server.http, "{\"jobs\": [{\"object\": \"f0VMR?\"}, {\"hex\": \"90\"}]}");

    ck_assert_str_eq(json_text_at(jobs, "0.error.code"), "invalid_object");
    ck_assert_ptr_nonnull(strstr(json_text_at(jobs, "0.error.detail"), "not base64"));
    ck_assert_str_eq(json_text_at(jobs, "1.state"), "done");
    api_expect_problem(http_post(server.http, "/v1/jobs", "{\"object\": \"f0VMR?\"}"), 400,
                       "object: this is not base64");
    json_decref(jobs);
}
END_TEST

START_TEST(a_malformed_job_refuses_the_whole_batch)
{
    char *const huge = api_batch_of("{}", LIMIT_BATCH_JOBS + 1);

    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        api_expect_problem(http_post(server.http, "/v1/batches", malformed[i].body), 400,
                           malformed[i].fragment);
    ck_assert_str_eq(
        json_text_at(http_post(server.http, "/v1/batches", malformed[0].body)->json, "pointer"),
        "/jobs/1/unroll");
    api_expect_problem(post_lines("/v1/batches", "{\"hex\": \"90\"}\n\n{\"hax\": \"90\"}\n"), 400,
                       "line 3: hax");
    api_expect_problem(post_lines("/v1/batches", "{\"hex\": \"90\"\n{\"hex\": \"90\"}\n"), 400,
                       "line 1");
    api_expect_problem(http_post(server.http, "/v1/batches", huge), 413, "100000");
    ck_assert_int_eq(
        api_query_integer(&server,
                          "SELECT (SELECT count(*) FROM batches) + (SELECT count(*) FROM queue)"),
        0);
    free(huge);
}
END_TEST

START_TEST(cancel_ends_every_job_once)
{
    enum { JOBS = 3000 };
    const struct id batch = submit_copies(ENDLESS_JOB, JOBS);
    const struct http_reply *reply = http_delete(server.http, "/v1/jobs/%s-2000", batch.text);

    ck_assert_str_eq(json_text_at(reply->json, "state"), "cancelled");
    reply = http_get(server.http, "/v1/batches/%s", batch.text);
    ck_assert_str_eq(json_text_at(reply->json, "state"), "running");
    ck_assert_double_eq(json_number_at(reply->json, "cancelled"), 1);
    reply = http_delete(server.http, "/v1/batches/%s", batch.text);
    ck_assert_str_eq(json_text_at(reply->json, "state"), "done");
    ck_assert_double_eq(json_number_at(reply->json, "cancelled"), JOBS);
    ck_assert(json_is_false(json_at(reply->json, "passed")));

    json_t *const jobs =
        http_reply_lines(http_get(server.http, "/v1/batches/%s/results", batch.text));
    ck_assert_uint_eq(json_array_size(jobs), JOBS);
    for (size_t i = 0; i < JOBS; i++)
        ck_assert_double_eq(json_number_at(json_array_get(jobs, i), "index"), (double)i);
    json_decref(jobs);
    ck_assert_int_eq(http_post(server.http, "/v1/jobs?wait=50", "{\"hex\": \"90\"}")->status, 200);
}
END_TEST

START_TEST(the_stream_gives_a_result_before_the_batch_ends)
{
    char command[256], line[64];
    const struct id batch =
        api_submit(server.http, "/v1/batches", "{\"jobs\": [{\"hex\": \"zz\"}, " ENDLESS_JOB "]}");

    snprintf(command, sizeof command, "curl -sN --noproxy '*' %s/v1/batches/%s/results", server.url,
             batch.text);
    FILE *const stream = popen(command, "re");
    ck_assert_ptr_nonnull(fgets(line, sizeof line, stream));
    ck_assert_ptr_nonnull(strstr(line, "\"failed\""));
    ck_assert_str_eq(
        json_text_at(http_get(server.http, "/v1/batches/%s", batch.text)->json, "state"),
        "running");
    http_delete(server.http, "/v1/batches/%s", batch.text);

    int lines = 0;
    for (int c = 0; (c = fgetc(stream)) != EOF;)
        lines += c == '\n';
    ck_assert_int_eq(lines, 2);
    ck_assert_int_eq(pclose(stream), 0);
}
END_TEST

START_TEST(a_job_and_a_small_batch_overtake_a_long_batch)
{
    enum { SLOW_JOBS = 2000 }; /* 40 seconds' worth */
    const struct id slow = submit_copies("{\"hex\": \"ebfe\", \"timeout_ms\": 20}", SLOW_JOBS);
    const struct id small = submit_copies("{\"hex\": \"90\"}", 10);

    ck_assert_int_eq(http_post(server.http, "/v1/jobs?wait=50", "{\"hex\": \"90\"}")->status, 200);
    ck_assert_int_eq(http_get(server.http, "/v1/batches/%s?wait=50&gate=true", small.text)->status,
                     200);
    ck_assert_double_lt(
        json_number_at(http_get(server.http, "/v1/batches/%s", slow.text)->json, "failed"),
        SLOW_JOBS * 0.25);
}
END_TEST

START_TEST(jobs_run_on_the_worker_that_they_name)
{
    const long last = strtol(api_one_cpu(), NULL, 10);
    char cpus[48], body[160];
    struct daemon pair;

    snprintf(cpus, sizeof cpus, "%d,%ld", api_first_cpu(), last);
    daemon_start(&pair, ARGS("--cpus", cpus));
    /* While one worker is taken, a job for any worker goes to the other. */
    api_occupy_worker(pair.http);
    json_t *const anywhere = http_run_job(pair.http, "{\"hex\": \"90\"}");
    ck_assert_double_eq(json_number_at(anywhere, "result.cpu"), (double)last);

    snprintf(body, sizeof body, "{\"hex\": \"90\", \"cpu\": %d}", api_first_cpu());
    ck_assert_int_eq(http_post(pair.http, "/v1/jobs?wait=0.1", body)->status, 202);
    snprintf(body, sizeof body, "{\"jobs\": [{\"hex\": \"90\", \"cpu\": %ld}]}", last);
    json_t *const pinned = http_run_batch(pair.http, body);
    ck_assert_double_eq(json_number_at(pinned, "0.result.cpu"), (double)last);
    json_decref(pinned);
    json_decref(anywhere);
    daemon_stop(&pair);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("batches", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, an_endless_job_times_out_alone_and_leaves_no_process);
    tcase_add_test(tests, defaults_fill_in_and_labels_merge);
    tcase_add_test(tests, ndjson_takes_defaults_from_the_query);
    tcase_add_test(tests, bad_code_fails_alone_and_closes_the_gate);
    tcase_add_test(tests, an_object_that_is_not_base64_fails_alone);
    tcase_add_test(tests, a_malformed_job_refuses_the_whole_batch);
    tcase_add_test(tests, cancel_ends_every_job_once);
    tcase_add_test(tests, the_stream_gives_a_result_before_the_batch_ends);
    tcase_add_test(tests, a_job_and_a_small_batch_overtake_a_long_batch);
    if (api_first_cpu() != strtol(api_one_cpu(), NULL, 10))
        tcase_add_test(tests, jobs_run_on_the_worker_that_they_name);
    else
        suite_report_skipped("jobs_run_on_the_worker_that_they_name", "there is one CPU");
    return suite;
}
