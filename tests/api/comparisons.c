/* GET /v1/compare and /v1/comparisons. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/client.h"
#include "tests/support/history.h"
#include "tests/support/objects.h"
#include "tests/support/quoted_json.h"
#include "tests/support/suite.h"

#define SIDES "{\"base\": \"a\", \"head\": \"b\"}"

static const struct http_reply *stored(const char *query)
{
    return http_get(history_daemon.http, "/v1/compare?base=a&head=b&%s", query);
}

/* In fields, ' stands for ". */
static const struct http_reply *measured(const char *query, const char *fields)
{
    char path[128], text[512];

    snprintf(path, sizeof path, "/v1/comparisons?wait=50&%s", query);
    snprintf(text, sizeof text, "{'base': 'a', 'head': 'b'%s%s}", *fields ? ", " : "", fields);
    json_t *const json = quoted_json(text);
    char *const body = json_dumps(json, 0);
    const struct http_reply *const reply = http_post(history_daemon.http, path, body);
    json_decref(json);
    free(body);
    return reply;
}

/* Both ways of comparing, with a threshold that no noise reaches. */
static const struct http_reply *gate(int measures)
{
    return measures ? measured("gate=true", "'threshold': 0.5") : stored("gate=true&threshold=0.5");
}

static const json_t *expect_item(const struct http_reply *reply, const char *name,
                                 const char *verdict, const char *detail)
{
    const json_t *item = NULL;
    size_t index = 0;

    json_array_foreach (json_at(reply->json, "items"), index, item) {
        if (strcmp(json_text_at(item, "name"), name) != 0)
            continue;
        ck_assert_msg(!strcmp(json_text_at(item, "verdict"), verdict), "%s is not %s: %.3000s",
                      name, verdict, reply->body);
        if (detail)
            ck_assert_contains(json_text_at(item, "detail"), detail);
        return item;
    }
    ck_abort_msg("no %s in %.3000s", name, reply->body);
    return NULL;
}

static void expect_gate(const struct http_reply *reply, bool passed)
{
    ck_assert_msg(reply->status == (passed ? 200 : 422), "%ld %.3000s", reply->status, reply->body);
    ck_assert_int_eq(json_is_true(json_at(reply->json, "passed")), passed);
}

START_TEST(each_verdict_passes_or_fails_a_build)
{
    history_plant("kept", "a", 3);
    history_plant("kept", "b", 3);
    history_plant("new", "b", 3);
    history_run("mended", "a", "'hex': 'cc'");
    history_plant("mended", "b", 3);
    history_run("tuned", "a", HISTORY_SLOW);
    history_plant("tuned", "b", 1);
    history_edit("UPDATE jobs SET stable = 1 WHERE state = 'done'; UPDATE measurements SET low = "
                 "per_snippet, high = per_snippet");
    const struct http_reply *reply = gate(_i);
    expect_gate(reply, true);
    expect_item(reply, "kept", "same", NULL);
    expect_item(reply, "new", "no_baseline", "base has no job");
    expect_item(reply, "mended", "no_baseline", "base failed with trap");
    ck_assert_int_eq(json_number_at(expect_item(reply, "tuned", "faster", NULL), "runs") >= 8, _i);

    history_run("kept", "b", HISTORY_SLOW);
    reply = gate(_i);
    expect_gate(reply, false);
    const json_t *const item = expect_item(reply, "kept", "slower", NULL);
    ck_assert(json_number_at(item, "low") <= json_number_at(item, "ratio"));
    ck_assert(json_number_at(item, "ratio") <= json_number_at(item, "high"));

    history_run("kept", "b", "'hex': '0f0b'");
    expect_gate(gate(_i), false);
    expect_item(gate(_i), "kept", "failed", "illegal_instruction");

    history_plant("kept", "b", 3);
    expect_gate(gate(_i), true);
    history_plant("dropped", "a", 3);
    expect_gate(gate(_i), false);
    expect_item(gate(_i), "dropped", "missing", "head has no job");
}
END_TEST

START_TEST(comparing_nothing_does_not_pass)
{
    expect_gate(gate(_i), false);
    ck_assert_contains(json_text_at(gate(_i)->json, "detail"), "no ended job");
    history_plant("dot", "b", 3);
    expect_gate(gate(_i), false);
    expect_item(gate(_i), "dot", "no_baseline", NULL);
    ck_assert_int_eq((_i ? measured("", "") : stored(""))->status, 200);
}
END_TEST

START_TEST(what_cannot_be_compared_is_named)
{
    const struct id cpu = history_plant("cpu", "a", 3), clock = history_plant("clock", "a", 3);

    history_rehost(&cpu, "cpu_model", "Other 9000");
    history_edit("UPDATE jobs SET clock = iif(clock = 'pmu', 'tsc', 'pmu') WHERE id = '%s'",
                 clock.text);
    history_run("inputs", "a", HISTORY_FAST ", 'registers': {'rax': 1}");
    history_run("mode", "a", HISTORY_FAST ", 'mode': 'count'");
    for (const char *const *name = ARGS("cpu", "clock", "inputs", "mode"); *name; name++)
        history_plant(*name, "b", 3);
    for (const char *const *commit = ARGS("a", "b"); *commit; commit++) {
        const struct id far = history_plant("far", *commit, 3);
        history_rehost(&far, "cpu_model", "Far 9000");
    }

    const struct http_reply *const reply = gate(_i);
    expect_gate(reply, false);
    expect_item(reply, "cpu", "not_comparable", "CPU model differs: base has Other 9000");
    expect_item(reply, "clock", "not_comparable", "clock differs");
    expect_item(reply, "inputs", "not_comparable", "inputs differs");
    expect_item(reply, "mode", "not_comparable", "mode differs");
    expect_item(reply, "far", _i ? "not_comparable" : "same", _i ? "ran on Far 9000" : NULL);
}
END_TEST

START_TEST(thresholds_apply_to_all_or_to_one)
{
    for (const char *const *name = ARGS("p", "q.r"); *name; name++) {
        history_plant(*name, "a", 100);
        history_plant(*name, "b", 110);
    }
    expect_item(stored(""), "p", "slower", NULL);
    expect_item(stored("threshold=10%25"), "p", "inconclusive", "across the threshold");
    expect_gate(stored("threshold=0.1&gate=true"), true);
    expect_item(stored("threshold=0.2"), "p", "same", NULL);
    expect_item(stored("absolute=15"), "p", "same", NULL);
    expect_item(stored("threshold.q.r=0.2"), "p", "slower", NULL);
    expect_item(stored("threshold.q.r=0.2"), "q.r", "same", NULL);
    expect_item(stored("absolute=15&absolute.p=1"), "p", "slower", NULL);

    history_run("p", "b", HISTORY_SLOW);
    history_run("q.r", "b", HISTORY_SLOW);
    const struct http_reply *const reply = measured("", "'benchmarks': {'q.r': {'absolute': 50}}");
    expect_item(reply, "p", "slower", NULL);
    expect_item(reply, "q.r", "same", NULL);
    expect_item(measured("", "'name': 'p', 'threshold': '900%'"), "p", "same", NULL);
    ck_assert_double_eq(json_number_at(measured("", "'labels': {'x': 1}")->json, "total"), 0);
}
END_TEST

START_TEST(one_stray_value_among_many_is_no_alarm)
{
    char name[16];

    for (int i = 0; i < 40; i++) {
        snprintf(name, sizeof name, "n%d", i);
        history_plant(name, "a", 100);
        history_plant(name, "b", i ? 100 : 103);
    }
    expect_item(stored("name=n0"), "n0", "slower", NULL);
    expect_item(stored(""), "n0", "inconclusive", "so many");
}
END_TEST

START_TEST(counts_are_exact_and_an_instruction_has_two_values)
{
    history_run("count", "a", "'asm': '.rept 100; nop; .endr', 'mode': 'count'");
    history_run("count", "b", "'asm': '.rept 101; nop; .endr', 'mode': 'count'");
    history_run("op", "a", "'instruction': 'add r64, r64'");
    history_run("op", "b", "'instruction': 'imul r64, r64'");
    const struct http_reply *const reply =
        _i ? measured("", "'threshold': 0") : stored("threshold=0");
    const json_t *const count = expect_item(reply, "count", "slower", NULL);

    ck_assert(json_number_at(count, "low") == 1.01 && json_number_at(count, "high") == 1.01);
    ck_assert_str_eq(json_text_at(expect_item(reply, "op", "slower", NULL), "key"), "latency");
    ck_assert_str_eq(json_text_at(reply->json, "items.2.key"), "inverse_throughput");
    ck_assert_double_eq(json_number_at(reply->json, "total"), 2);
}
END_TEST

static void run_function(const char *commit, int written, const char *args)
{
    const struct object object = objects_make(
        &history_daemon, "echo 'int f(int *p) { return *p = %d; }' | cc -O2 -x c -c - -o $out",
        written);
    json_t *const job = objects_job(&object, "f", args);

    json_object_set_new(job, "labels", json_pack("{ss}", "commit", commit));
    json_decref(http_run_job_json(history_daemon.http, job));
}

START_TEST(a_changed_output_is_reported_and_can_fail)
{
    /* So many that their digests are stored apart from the rest of the result. */
    const char *const args = _i ? "buffer:4 buffer:4 buffer:4 buffer:4 buffer:4" : "buffer:4";

    run_function("a", 1, args);
    run_function("b", 1, args);
    ck_assert_uint_eq(json_array_size(json_at(stored("")->json, "items.0.changes")), 0);
    run_function("b", 2, args);

    const struct http_reply *const reply =
        _i ? measured("gate=1", "'absolute': 1000") : stored("gate=1&absolute=1000");
    expect_gate(reply, true);
    ck_assert_str_eq(json_text_at(reply->json, "items.0.changes.0.output"), "rax");
    ck_assert_str_eq(json_text_at(reply->json, "items.0.changes.0.head"), "0x2");
    ck_assert_str_eq(json_text_at(reply->json, "items.0.changes.1.output"), "buffers");
    ck_assert_str_ne(json_text_at(reply->json, "items.0.changes.1.base.0.digest"),
                     json_text_at(reply->json, "items.0.changes.1.head.0.digest"));
    expect_item(measured("", "'must_match': ['xmm0', 'buffers']"), "f", "failed", "buffers must");
    expect_item(stored("must_match=xmm0&absolute=1000"), "f", "same", NULL);
    run_function("b", 1, "buffer:8");
    ck_assert_double_eq(json_number_at(stored("")->json, "verdicts.no_baseline"), 1);
}
END_TEST

START_TEST(new_runs_decide_and_leave_no_job)
{
    history_plant("dot", "a", 3);
    history_plant("dot", "b", 30);
    char *const before = strdup(stored("")->body);

    expect_item(gate(true), "dot", "same", NULL);
    ck_assert_int_eq(api_query_integer(&history_daemon, "SELECT count(*) FROM jobs"), 2);
    ck_assert_str_eq(stored("")->body, before);
    free(before);

    history_edit("UPDATE jobs SET request = '{\"hex\":\"cc\"}' WHERE labels ->> 'commit' = 'b'");
    expect_item(gate(true), "dot", "failed", "measured again, head failed with trap");
}
END_TEST

/* Gives the job that holds the worker. */
static struct id queue_comparison(struct id *comparison)
{
    char name[16];

    for (int i = 0; i < 6; i++) {
        snprintf(name, sizeof name, "n%d", i);
        history_run(name, "a", HISTORY_FAST);
        history_run(name, "b", HISTORY_SLOW);
    }
    const struct id holder = api_occupy_worker(history_daemon.http);
    *comparison = api_submit(history_daemon.http, "/v1/comparisons", SIDES);
    return holder;
}

START_TEST(an_acknowledged_comparison_survives_a_stop)
{
    struct id id;
    const struct id holder = queue_comparison(&id);
    const struct http_reply *reply =
        http_get(history_daemon.http, "/v1/comparisons/%s?gate=1", id.text);

    ck_assert_int_eq(reply->status, 504);
    ck_assert_contains(http_header(reply, "location"), "/v1/comparisons/");
    ck_assert_uint_eq(
        json_array_size(json_at(http_get(history_daemon.http, "/v1/jobs")->json, "items")), 1);
    api_expect_problem(http_delete(history_daemon.http, "/v1/batches/%s", id.text), 404,
                       "no batch");
    history_restart(_i ? SIGKILL : SIGTERM);
    http_delete(history_daemon.http, "/v1/jobs/%s", holder.text);
    usleep(50000); /* some pairs have now ended, and some run */
    history_restart(_i ? SIGKILL : SIGTERM);

    reply = http_get(history_daemon.http, "/v1/comparisons/%s?wait=50&gate=1", id.text);
    expect_gate(reply, false);
    ck_assert_uint_eq(json_array_size(json_at(reply->json, "items")), 6);
    ck_assert_double_eq(json_number_at(reply->json, "verdicts.slower"), 6);
}
END_TEST

START_TEST(a_cancelled_comparison_does_not_pass)
{
    struct id id;
    const struct id holder = queue_comparison(&id);

    ck_assert_int_eq(http_delete(history_daemon.http, "/v1/comparisons/%s", id.text)->status, 200);
    http_delete(history_daemon.http, "/v1/jobs/%s", holder.text);

    const struct http_reply *const reply =
        http_get(history_daemon.http, "/v1/comparisons/%s?wait=50&gate=1", id.text);
    expect_gate(reply, false);
    ck_assert_str_eq(json_text_at(reply->json, "state"), "cancelled");
    ck_assert_int_eq(api_query_integer(&history_daemon, "SELECT count(*) FROM comparison_queue"),
                     0);
}
END_TEST

START_TEST(jobs_that_a_comparison_waits_for_are_not_deleted)
{
    struct id id;
    const struct id holder = queue_comparison(&id);
    const struct http_reply *reply = http_delete(history_daemon.http, "/v1/results?label.commit=a");

    ck_assert_double_eq(json_number_at(reply->json, "kept"), 6);
    http_delete(history_daemon.http, "/v1/jobs/%s", holder.text);
    reply = http_get(history_daemon.http, "/v1/comparisons/%s?wait=50", id.text);
    ck_assert_double_eq(json_number_at(reply->json, "verdicts.slower"), 6);
    reply = http_delete(history_daemon.http, "/v1/results?label.commit=a");
    ck_assert_double_eq(json_number_at(reply->json, "deleted"), 6);
}
END_TEST

START_TEST(a_retry_gives_the_first_comparison)
{
    const struct http_request request = {
        .path = "/v1/comparisons", .body = SIDES, .headers = ARGS("Idempotency-Key: k")};
    char *const first = strdup(json_text_at(http_send(history_daemon.http, &request)->json, "id"));

    ck_assert_str_eq(json_text_at(http_send(history_daemon.http, &request)->json, "id"), first);
    free(first);
}
END_TEST

/* Prints the counts of the suite, and each case's name with what it holds. */
#define READ_JUNIT                                                                                 \
    "import sys, xml.etree.ElementTree as t; s = t.parse(sys.argv[1]).getroot()[0];"               \
    "print(*map(s.get, ('tests', 'failures', 'errors', 'skipped')));"                              \
    "[print(c.get('name'), c[0].tag) for c in s]"

static void expect_junit(const struct http_reply *reply, const char *expected)
{
    char path[DAEMON_PATH_SIZE];

    ck_assert_str_eq(http_header(reply, "content-type"), "application/xml");
    daemon_write_file(&history_daemon, "report.xml", reply->body, path);
    const struct client_setup python = {.program = "/usr/bin/python3"};
    ck_assert_str_eq(client_expect(&history_daemon, 0, &python, ARGS("-c", READ_JUNIT, path))->out,
                     expected);
}

START_TEST(junit_is_well_formed_and_fails_whenever_the_gate_does)
{
    expect_junit(stored("format=junit"), "1 0 1 0\ncomparison error\n");
    history_plant("<a\x01&\"]]>", "a", 1);
    history_run("<a\x01&\"]]>", "b", HISTORY_SLOW);
    history_plant("gone\xc2\x9b", "a", 3);
    history_plant("new", "b", 3);
    history_run("new", "b", HISTORY_FAST ", 'memory': []");

    const struct http_reply *const reply =
        _i ? measured("format=junit&gate=1", "") : stored("format=junit&gate=1");
    ck_assert_int_eq(reply->status, 422);
    ck_assert_ptr_nonnull(strstr(reply->body, "gone&#155;"));
    expect_junit(
        reply,
        "4 1 1 2\n<a\\u0001&\"]]> failure\ngone\xc2\x9b error\nnew skipped\nnew #2 skipped\n");
}
END_TEST

START_TEST(bad_requests_name_the_field)
{
    struct http *const http = history_daemon.http;

    api_expect_problem(http_get(http, "/v1/compare?head=b"), 400, "base: missing");
    api_expect_problem(http_get(http, "/v1/compare?base=a&head="), 400, "head: empty");
    for (const char *const *bad = ARGS("2", "-0.1", "nan", "0,02", "", "1e999%25"); *bad; bad++)
        api_expect_problem(http_get(http, "/v1/compare?base=a&head=b&threshold=%s", *bad), 400,
                           "threshold: give a fraction");
    api_expect_problem(stored("absolute.x=1%25"), 400, "absolute.x");
    api_expect_problem(stored("must_match=rbx"), 400, "must_match");
    api_expect_problem(stored("format=csv"), 400, "junit");
    api_expect_problem(measured("", "'treshold': 0.1"), 400, "did you mean \"threshold\"");
    api_expect_problem(measured("", "'gate': true"), 400, "in the query");
    api_expect_problem(measured("", "'benchmarks': {'dot': 0.1}"), 400, "benchmarks: give");
    api_expect_problem(measured("", "'labels': {'os': []}"), 400, "labels/os");
    api_expect_problem(http_post(http, "/v1/comparisons", "base=a&head=b"), 400, "a comparison is");
    api_expect_problem(http_get(http, "/v1/comparisons/none"), 404, "no comparison");
    ck_assert_str_eq(json_text_at(http_post(http, "/v1/comparisons",
                                            "\xef\xbb\xbf{\"base\": 41,\r\n\"head\": 42}\r\n")
                                      ->json,
                                  "base"),
                     "41");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("comparisons", &tests);

    history_add_fixture(tests);
    tcase_add_loop_test(tests, each_verdict_passes_or_fails_a_build, 0, 2);
    tcase_add_loop_test(tests, comparing_nothing_does_not_pass, 0, 2);
    tcase_add_loop_test(tests, what_cannot_be_compared_is_named, 0, 2);
    tcase_add_test(tests, thresholds_apply_to_all_or_to_one);
    tcase_add_test(tests, one_stray_value_among_many_is_no_alarm);
    tcase_add_loop_test(tests, counts_are_exact_and_an_instruction_has_two_values, 0, 2);
    tcase_add_loop_test(tests, a_changed_output_is_reported_and_can_fail, 0, 2);
    tcase_add_test(tests, new_runs_decide_and_leave_no_job);
    tcase_add_loop_test(tests, an_acknowledged_comparison_survives_a_stop, 0, 2);
    tcase_add_test(tests, a_cancelled_comparison_does_not_pass);
    tcase_add_test(tests, jobs_that_a_comparison_waits_for_are_not_deleted);
    tcase_add_test(tests, a_retry_gives_the_first_comparison);
    tcase_add_loop_test(tests, junit_is_well_formed_and_fails_whenever_the_gate_does, 0, 2);
    tcase_add_test(tests, bad_requests_name_the_field);
    return suite;
}
