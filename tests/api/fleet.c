/* A daemon that only accepts, one that measures, and a real nats-server between them. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/lab.h"
#include "tests/support/suite.h"

#define IMUL "\"hex\": \"480fafc0\""

static struct broker broker;
static struct daemon front, worker;

static void start(void)
{
    broker_start(&broker);
    lab_join(&worker, &broker, "lab1", api_one_cpu());
    lab_join(&front, &broker, "front", "none");
    lab_await_host(front.http, "lab1", true);
}

static void stop(void)
{
    daemon_stop(&front);
    daemon_stop(&worker);
    broker_stop(&broker);
}

static const json_t *post_ok(const char *path, const char *body)
{
    const struct http_reply *const reply = http_post(front.http, path, body);

    ck_assert_msg(reply->status == 200, "%ld %.1000s", reply->status, reply->body);
    return reply->json;
}

static void await_idle(const struct daemon *daemon)
{
    const json_t *host = NULL;

    while (host = http_get(daemon->http, "/v1/host")->json,
           json_number_at(host, "queue.running") + json_number_at(host, "queue.queued") > 0)
        usleep(10000);
}

static void assert_each_once(const char *batch, long long count)
{
    char sql[200];

    lab_await_done(front.http, batch, (double)count);
    snprintf(sql, sizeof sql, "SELECT count(DISTINCT position) FROM jobs WHERE batch = '%s'",
             batch);
    ck_assert_int_eq(api_query_integer(&front, sql), count);
    ck_assert_int_eq(api_query_integer(&front, "SELECT count(*) FROM jobs"), count);
    ck_assert_int_eq(api_query_integer(&front, "SELECT count(*) FROM queue"), 0);
}

START_TEST(a_job_runs_where_it_asks_and_is_stored_where_it_was_posted)
{
    const json_t *const host = lab_await_host(front.http, "lab1", true);
    char *const model = strdup(json_text_at(host, "cpu_model"));
    json_t *const wishes = json_pack("[n {ss} {ss} {ss} {ss}]", "host", "lab1", "host", "LAB1",
                                     "cpu", model, "cpu", model + 1);
    json_t *wish = NULL;
    size_t index = 0;

    ck_assert_uint_gt(json_array_size(json_at(host, "extensions")), 3);
    ck_assert_ptr_nonnull(json_string_value(json_at(host, "clock")));
    json_array_foreach (wishes, index, wish) {
        json_t *const job =
            http_run_job_json(front.http, json_pack("{ss sO}", "asm", "imul rax, rax", "on", wish));
        ck_assert_str_eq(json_text_at(job, "result.host.hostname"), "lab1");
        ck_assert_double_eq_tol(json_number_at(job, "result.measurements.0.per_snippet"), 4, 3);
        json_decref(job);
    }
    ck_assert_uint_eq(
        json_array_size(json_at(http_get(front.http, "/v1/results?host=lab1")->json, "items")), 5);
    ck_assert_int_eq(api_query_integer(&worker, "SELECT count(*) FROM jobs"), 0);
    ck_assert_contains(http_get(front.http, "/metrics")->body, "snipbench_fleet_hosts_alive 2");
    json_decref(wishes);
    free(model);
}
END_TEST

/* Each with the member that must not depend on the way. */
static const char *const kinds[][2] = {
    {"{\"hex\": \"0f0b\"}", "error"},
    {"{\"asm\": \"nop\\nmov rax, rbz\"}", "error"},
    {"{\"asm\": \"mov rax, [rbx]\", \"memory\": [], \"registers\": {\"rbx\": \"0x50000\"}}",
     "error"},
    {"{" IMUL ", \"mode\": \"count\"}", "result.counts"},
    {"{" IMUL ", \"mode\": \"decode\"}", "result.code"},
    {"{" IMUL ", \"harness\": true, \"registers\": {\"rax\": 3}}", "result.start.registers.rax"},
    {"{" IMUL ", \"counters\": [\"r00c1\"]}", "result.unavailable"},
    {"{" IMUL ", \"unroll\": 8}", "result.summary"},
    {"{\"instruction\": \"add r64, r64\"}", "result.form"},
    {"{\"asm\": \".globl f\\nf: lea eax, [rdi + 1]\\nret\", \"symbol\": \"f\", \"args\": "
     "[{\"int\": "
     "6}]}",
     "result.returned.rax"},
};

START_TEST(every_kind_of_result_arrives_as_a_local_one_is_stored)
{
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        json_t *const remote = http_run_job(front.http, kinds[i][0]);
        json_t *const local = http_run_job(worker.http, kinds[i][0]);
        const char *member = NULL;
        const json_t *value = NULL;

        ck_assert_msg(json_equal(json_at(remote, kinds[i][1]), json_at(local, kinds[i][1])),
                      "%s gave %.1500s", kinds[i][0], json_dumps(remote, 0));
        ck_assert_str_eq(json_text_at(remote, "name"), json_text_at(local, "name"));
        json_object_foreach (json_at(local, "result"), member, value)
            ck_assert_msg(json_object_get(json_at(remote, "result"), member) ||
                              !strcmp(member, "unstable"),
                          "%s lacks %s", kinds[i][0], member);
        json_decref(remote);
        json_decref(local);
    }
    const json_t *const job = post_ok("/v1/jobs?wait=50", "{" IMUL ", \"raw_samples\": true}");
    ck_assert_uint_eq(json_array_size(json_at(job, "result.measurements.0.raw")),
                      json_number_at(job, "result.measurements.0.samples"));
    ck_assert_double_gt(json_number_at(job, "result.measurements.0.raw.0"), 0);
}
END_TEST

START_TEST(a_target_that_does_not_exist_is_refused_with_those_that_do)
{
    static const char *const refusals[][3] = {
        {"/v1/jobs", "{" IMUL ", \"on\": {\"host\": \"lab9\"}}", "measure are lab1 ("},
        {"/v1/jobs", "{" IMUL ", \"on\": {\"host\": \"front\"}}", "measure are lab1 ("},
        {"/v1/jobs", "{" IMUL ", \"on\": {\"cpu\": \"Itanium\"}}", "measure are lab1 ("},
        {"/v1/jobs", "{" IMUL ", \"on\": {\"host\": \"lab1\", \"cpu\": \"x\"}}", "give one of"},
        {"/v1/jobs", "{" IMUL ", \"on\": {\"each\": \"host\"}}", "on/each"},
        {"/v1/jobs", "{" IMUL ", \"on\": {\"host\": 7}}", "on/host"},
        {"/v1/jobs", "{" IMUL ", \"cpu\": 1000}", "not a worker of lab1"},
        {"/v1/batches", "{\"defaults\": {\"on\": {\"host\": \"x\"}}, \"jobs\": [{" IMUL "}]}",
         "lab1 ("},
        {"/v1/sweeps", "{\"mnemonics\": [\"imul\"], \"on\": {\"host\": \"x\"}}", "lab1 ("},
    };

    for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++)
        api_expect_problem(http_post(front.http, refusals[i][0], refusals[i][1]), 400,
                           refusals[i][2]);
    ck_assert_int_eq(api_query_integer(&front, "SELECT count(*) FROM queue"), 0);
}
END_TEST

START_TEST(cancel_reaches_running_and_queued_jobs)
{
    const struct id running = api_occupy_worker(front.http);
    char *const body = api_batch_of(ENDLESS_JOB, 300);
    const struct id batch = api_submit(front.http, "/v1/batches", body);
    const struct id queued = api_submit(front.http, "/v1/jobs", ENDLESS_JOB);

    ck_assert_uint_eq(json_array_size(json_at(http_get(worker.http, "/v1/jobs")->json, "items")),
                      0);
    ck_assert_str_eq(
        json_text_at(http_delete(front.http, "/v1/jobs/%s", queued.text)->json, "state"),
        "cancelled");
    ck_assert_double_eq(
        json_number_at(http_delete(front.http, "/v1/batches/%s", batch.text)->json, "cancelled"),
        300);
    ck_assert_str_eq(api_job_state(front.http, running.text), "running");
    http_delete(front.http, "/v1/jobs/%s", running.text);
    await_idle(&worker);
    post_ok("/v1/jobs?wait=50", "{" IMUL "}");
    free(body);
}
END_TEST

START_TEST(a_single_job_passes_a_large_batch)
{
    char *const body = api_batch_of("{" IMUL "}", 50000);
    const struct id batch = api_submit(front.http, "/v1/batches", body);

    lab_await_done(front.http, batch.text, 50);
    post_ok("/v1/jobs?wait=50", "{" IMUL "}");
    post_ok("/v1/batches?wait=50", "{\"jobs\": [{" IMUL "}]}");
    ck_assert_double_lt(
        json_number_at(http_get(front.http, "/v1/batches/%s", batch.text)->json, "done"), 25000);
    free(body);
}
END_TEST

START_TEST(a_comparison_and_a_replay_run_on_the_machine_that_measured)
{
    struct daemon other;
    char path[128];

    lab_join(&other, &broker, "lab2", api_one_cpu());
    lab_await_host(front.http, "lab2", true);
    post_ok("/v1/jobs?wait=50", "{" IMUL ", \"name\": \"k\", \"labels\": {\"v\": \"a\"}}");
    snprintf(path, sizeof path, "/v1/jobs/%s/replay?wait=50",
             json_text_at(post_ok("/v1/jobs?wait=50",
                                  "{\"hex\": \"480fafc0480fafc0480fafc0\", \"name\": \"k\", "
                                  "\"labels\": {\"v\": \"b\"}, \"on\": {\"host\": \"lab2\"}}"),
                          "id"));
    ck_assert_str_eq(json_text_at(post_ok(path, ""), "result.host.hostname"), "lab2");

    daemon_signal(&worker, SIGTERM);
    const json_t *const comparison =
        post_ok("/v1/comparisons?wait=50", "{\"label\": \"v\", \"base\": \"a\", \"head\": \"b\"}");
    ck_assert_str_eq(json_text_at(comparison, "items.0.verdict"), "slower");
    ck_assert_double_eq_tol(json_number_at(comparison, "items.0.ratio"), 3, 1);
    ck_assert_double_ge(json_number_at(comparison, "items.0.runs"), 8);

    /* Another of its model stands in for a machine that is down. */
    lab_launch(&worker, &broker, "lab1", api_one_cpu());
    daemon_stop(&other);
    lab_await_host(front.http, "lab2", false);
    ck_assert_str_eq(json_text_at(post_ok(path, ""), "result.host.hostname"), "lab1");
    api_expect_problem(http_delete(front.http, "/v1/hosts/lab1"), 409, "alive");
    ck_assert_uint_eq(
        json_array_size(json_at(http_delete(front.http, "/v1/hosts/lab2")->json, "items")), 2);
}
END_TEST

START_TEST(the_client_lists_hosts_and_names_targets)
{
    ck_assert_contains(client_expect(&front, 0, NULL, ARGS("hosts"))->out, "lab1   alive        1");
    ck_assert_contains(client_expect(&front, 0, NULL, ARGS("hosts", "--extensions"))->out, " SSE3");
    ck_assert_contains(client_expect(&front, 0, NULL, ARGS("run", "nop", "--on-host", "lab1"))->out,
                       "on     lab1");
    ck_assert_contains(client_expect(&front, 0, NULL, ARGS("run", "nop", "--on-each", "cpu"))->out,
                       "  on lab1");
    client_expect(&front, 1, NULL, ARGS("run", "ud2", "--on-each", "cpu"));
    ck_assert_contains(client_expect(&front, 2, NULL, ARGS("run", "nop", "--on-cpu", "Z80"))->err,
                       "lab1 (");
    ck_assert_contains(
        client_expect(&front, 0, NULL, ARGS("sweep", "--mnemonic", "bswap", "--on-host", "lab1"))
            ->out,
        "bswap r64");
    ck_assert_str_eq(json_text_at(http_get(front.http, "/v1/instructions")->json, "items.0.host"),
                     "lab1");
}
END_TEST

START_TEST(jobs_and_results_above_the_payload_limit_get_through)
{
    enum { NOPS = 9000, PADDING = 3 << 20 };
    char *const text = calloc(4 * NOPS + PADDING + 1, 1);

    for (size_t i = 0; i < NOPS; i++)
        memcpy(text + 4 * i, "nop\n", sizeof "nop\n");
    memset(text + strlen(text), '#', PADDING);
    for (int small = 0; small < 2; small++) {
        json_t *const job =
            http_run_job_json(front.http, json_pack("{ss ss}", "asm", text, "mode", "count"));
        ck_assert_double_eq(json_number_at(job, "result.counts.total"), NOPS);
        ck_assert_uint_eq(json_array_size(json_at(job, "result.code.instructions")), NOPS);
        json_decref(job);
        broker_kill(&broker);
        broker_launch(&broker, "max_payload: 65536");
    }
    free(text);
}
END_TEST

START_TEST(each_job_has_one_result_whatever_is_killed)
{
    enum { JOBS = 1200 };
    char *const body = api_batch_of("{" IMUL "}", JOBS);
    const struct id batch = api_submit(front.http, "/v1/batches", body);

    lab_await_done(front.http, batch.text, 100);
    daemon_signal(&worker, SIGKILL);
    lab_launch(&worker, &broker, "lab1", api_one_cpu());
    broker_kill(&broker);
    broker_launch(&broker, NULL);
    lab_await_done(front.http, batch.text, 600);
    daemon_signal(&front, SIGKILL);
    lab_launch(&front, &broker, "front", "none");
    assert_each_once(batch.text, JOBS);
    free(body);
}
END_TEST

START_TEST(jobs_are_accepted_and_kept_while_the_broker_is_down)
{
    const char *const body = "{\"jobs\": [{" IMUL ", \"on\": {\"host\": \"lab1\"}}, {" IMUL "}]}";

    broker_kill(&broker);
    daemon_signal(&front, SIGTERM);
    lab_launch(&front, &broker, "front", "none");
    ck_assert(json_is_false(json_at(http_get(front.http, "/v1/hosts")->json, "broker.connected")));
    const struct id batch = api_submit(front.http, "/v1/batches", body);
    daemon_signal(&front, SIGKILL);

    /* Outside the fleet they must not run on the wrong machine. */
    daemon_launch(&front, ARGS("--cpus", api_one_cpu()));
    ck_assert_str_eq(
        json_text_at(http_get(front.http, "/v1/batches/%s?wait=0.3", batch.text)->json, "state"),
        "queued");
    daemon_signal(&front, SIGTERM);

    json_decref(http_run_job(worker.http, "{" IMUL ", \"on\": {\"host\": \"lab1\"}}"));
    lab_launch(&front, &broker, "front", "none");
    broker_launch(&broker, NULL);
    assert_each_once(batch.text, 2);
}
END_TEST

START_TEST(a_long_job_runs_once_and_outlasts_the_broker)
{
    struct daemon other;
    const struct id id = api_occupy_worker(front.http);

    lab_join(&other, &broker, "lab2", api_one_cpu());
    for (int tenths = 0; tenths < 140; tenths++) {
        if (tenths == 70) {
            broker_kill(&broker);
            broker_launch(&broker, NULL);
        }
        ck_assert_double_eq(json_number_at(http_get(other.http, "/v1/host")->json, "queue.running"),
                            0);
        usleep(100000);
    }
    ck_assert_str_eq(api_job_state(front.http, id.text), "running");

    /* A daemon that is stopped hands it on. */
    daemon_signal(&worker, SIGTERM);
    while (json_number_at(http_get(other.http, "/v1/host")->json, "queue.running") == 0)
        usleep(10000);
    http_delete(front.http, "/v1/jobs/%s", id.text);
    await_idle(&other);
    daemon_discard(&worker);
    worker = other;
}
END_TEST

START_TEST(a_job_that_keeps_killing_its_machine_fails_and_its_neighbour_does_not)
{
    const struct id batch =
        api_submit(front.http, "/v1/batches", "{\"jobs\": [" ENDLESS_JOB ", {" IMUL "}]}");
    char id[80];

    snprintf(id, sizeof id, "%s-0", batch.text);
    for (int deaths = 0; deaths < 3; deaths++) {
        api_await_state(front.http, id, "running");
        daemon_signal(&worker, SIGKILL);
        while (!strcmp(api_job_state(front.http, id), "running"))
            usleep(10000);
        lab_launch(&worker, &broker, "lab1", api_one_cpu());
    }
    const json_t *const progress = http_get(front.http, "/v1/batches/%s?wait=50", batch.text)->json;
    ck_assert_double_eq(json_number_at(progress, "done"), 1);
    ck_assert_contains(json_text_at(http_get(front.http, "/v1/jobs/%s", id)->json, "error.detail"),
                       "given up after 3 tries");
}
END_TEST

START_TEST(without_a_fleet_a_daemon_knows_itself_alone)
{
    daemon_start(&front, ARGS("--cpus", api_one_cpu(), "--hostname", "solo"));
    ck_assert(json_is_true(json_at(lab_await_host(front.http, "solo", true), "self")));
    post_ok("/v1/jobs?wait=50", "{" IMUL ", \"on\": {\"host\": \"solo\"}}");
    ck_assert_double_eq(
        json_number_at(post_ok("/v1/jobs?wait=50", "{" IMUL ", \"on\": {\"each\": \"cpu\"}}"),
                       "done"),
        1);
    api_expect_problem(http_post(front.http, "/v1/jobs", "{" IMUL ", \"on\": {\"host\": \"x\"}}"),
                       400, "solo (");
    daemon_signal(&front, SIGTERM);

    daemon_launch(&front, ARGS("--cpus", "none"));
    api_expect_problem(http_post(front.http, "/v1/jobs", "{" IMUL "}"), 400, "is in no fleet");
    api_expect_problem(http_get(front.http, "/v1/events"), 404, "no workers");
    ck_assert_uint_eq(json_array_size(json_at(http_get(front.http, "/v1/results")->json, "items")),
                      2);
    ck_assert_uint_eq(json_array_size(json_at(post_ok("/v1/host/checks", ""), "workers")), 0);
    post_ok("/v1/inspect", "{\"asm\": \"nop\"}");
    daemon_stop(&front);
}
END_TEST

Suite *test_suite(void)
{
    TCase *alone = NULL;
    Suite *const suite = suite_with_case("fleet", &alone);
    TCase *const work = tcase_create("work"), *const faults = tcase_create("faults");

    tcase_add_test(alone, without_a_fleet_a_daemon_knows_itself_alone);
    tcase_add_test(work, a_job_runs_where_it_asks_and_is_stored_where_it_was_posted);
    tcase_add_test(work, every_kind_of_result_arrives_as_a_local_one_is_stored);
    tcase_add_test(work, a_target_that_does_not_exist_is_refused_with_those_that_do);
    tcase_add_test(work, cancel_reaches_running_and_queued_jobs);
    tcase_add_test(work, a_single_job_passes_a_large_batch);
    tcase_add_test(work, a_comparison_and_a_replay_run_on_the_machine_that_measured);
    tcase_add_test(work, the_client_lists_hosts_and_names_targets);
    tcase_add_test(work, jobs_and_results_above_the_payload_limit_get_through);
    tcase_add_test(faults, each_job_has_one_result_whatever_is_killed);
    tcase_add_test(faults, jobs_are_accepted_and_kept_while_the_broker_is_down);
    tcase_add_test(faults, a_long_job_runs_once_and_outlasts_the_broker);
    tcase_add_test(faults, a_job_that_keeps_killing_its_machine_fails_and_its_neighbour_does_not);
    for (TCase *const *each = (TCase *const[]){work, faults, NULL}; *each; each++) {
        tcase_add_checked_fixture(*each, start, stop);
        tcase_set_timeout(*each, 90);
        suite_add_tcase(suite, *each);
    }
    return suite;
}
