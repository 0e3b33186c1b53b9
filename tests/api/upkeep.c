/* Backup, deletion, retention and metrics. */
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

#define OLD "{\"hex\": \"90\", \"name\": \"old\", \"labels\": {\"a\": \"b\"}}"
#define NEW "{\"hex\": \"90\", \"name\": \"new\"}"

static struct daemon server;

static void start(void)
{
    daemon_start(&server, ARGS("--cpus", api_one_cpu()));
}

static void stop(void)
{
    ck_assert_int_eq(api_query_integer(&server, "SELECT count(*) FROM pragma_foreign_key_check"),
                     0);
    ck_assert_int_eq(api_query_integer(&server, "SELECT count(*) FROM unused_contents"), 0);
    daemon_stop(&server);
}

static long long count_rows(const char *table)
{
    char sql[64];

    snprintf(sql, sizeof sql, "SELECT count(*) FROM %s", table);
    return api_query_integer(&server, sql);
}

static struct id run(const char *path, const char *body)
{
    const struct id id = api_submit(server.http, path, body);

    ck_assert_str_eq(
        json_text_at(http_get(server.http, "%s/%s?wait=50", path, id.text)->json, "state"), "done");
    return id;
}

static double delete_matching(const char *query)
{
    return json_number_at(http_delete(server.http, "/v1/results?%s", query)->json, "deleted");
}

START_TEST(a_backup_under_load_is_a_database_that_a_daemon_resumes)
{
    char *const jobs = api_batch_of("{\"hex\": \"90\", \"samples\": 3}", 300);
    const struct id job = run("/v1/jobs", OLD);
    const struct id batch = api_submit(server.http, "/v1/batches", jobs);
    struct daemon restored;
    char pattern[DAEMON_PATH_SIZE];
    glob_t left;

    daemon_prepare(&restored);
    client_expect(&server, 0, NULL, ARGS("backup", restored.database));
    ck_assert_contains(client_expect(&server, 2, NULL, ARGS("backup", restored.database))->err,
                       "exists");
    ck_assert_contains(
        client_expect(&server, 3, NULL, ARGS("backup", "copy.db", "--url", "unix:absent"))->err,
        "no daemon");
    snprintf(pattern, sizeof pattern, "%s/*copy*", server.directory);
    ck_assert_int_eq(glob(pattern, 0, NULL, &left), GLOB_NOMATCH);
    api_expect_problem(http_get(server.http, "/v1/backup?path=copy.db"), 400, "takes none");

    daemon_launch(&restored, NULL);
    ck_assert(json_equal(http_get(restored.http, "/v1/jobs/%s", job.text)->json,
                         http_get(server.http, "/v1/jobs/%s", job.text)->json));
    ck_assert_double_eq(
        json_number_at(http_get(restored.http, "/v1/batches/%s?wait=50", batch.text)->json, "done"),
        300);
    ck_assert(
        api_query_integer(&restored, "SELECT integrity_check = 'ok' FROM pragma_integrity_check"));
    daemon_stop(&restored);
    free(jobs);
}
END_TEST

START_TEST(shared_contents_go_with_their_last_user)
{
    const struct id first = run("/v1/jobs", OLD);
    const struct id second = run("/v1/jobs", NEW);
    json_t *const before = json_incref(http_get(server.http, "/v1/jobs/%s", second.text)->json);

    ck_assert_int_eq(http_delete(server.http, "/v1/results/%s", first.text)->status, 200);
    api_expect_problem(http_get(server.http, "/v1/jobs/%s", first.text), 404, "no job");
    api_expect_problem(http_delete(server.http, "/v1/results/%s", first.text), 404, "no job");
    ck_assert(json_equal(before, http_get(server.http, "/v1/jobs/%s", second.text)->json));
    ck_assert_int_gt(count_rows("contents"), 0);
    client_expect(&server, 0, NULL, ARGS("delete", second.text));
    ck_assert_int_eq(count_rows("contents") + count_rows("labels") + count_rows("samples"), 0);
    json_decref(before);
}
END_TEST

START_TEST(everything_is_deleted_only_on_purpose)
{
    static const char *const slips[] = {"", "all=", "all=false", "since=0", "state=done"};

    run("/v1/jobs", OLD);
    run("/v1/jobs", NEW);
    for (size_t i = 0; i < COUNT_OF(slips); i++)
        api_expect_problem(http_delete(server.http, "/v1/results?%s", slips[i]), 409, "all=true");
    api_expect_problem(http_delete(server.http, "/v1/results?nme=old"), 400, "unknown");
    api_expect_problem(http_delete(server.http, "/v1/results?name=old&stable="), 400, "empty");
    ck_assert_int_eq(http_delete(server.http, "/v1/results/")->status, 404);
    ck_assert_double_eq(delete_matching("name="), 0);
    ck_assert_double_eq(delete_matching("dry_run=true"), 2);
    client_expect(&server, 2, NULL, ARGS("delete"));
    client_expect(&server, 2, NULL, ARGS("delete", "", "--all"));
    ck_assert_contains(
        client_expect(&server, 0, NULL, ARGS("delete", "--name", "new", "--dry-run"))->out,
        "would delete 1 result");
    ck_assert_int_eq(count_rows("jobs"), 2);

    client_expect(&server, 0, NULL, ARGS("delete", "--label", "a=b"));
    ck_assert(api_query_integer(&server, "SELECT group_concat(name) = 'new' FROM jobs"));
    client_expect(&server, 0, NULL, ARGS("delete", "--all"));
    ck_assert_int_eq(count_rows("jobs"), 0);
}
END_TEST

START_TEST(a_batch_keeps_its_results_until_it_ends_and_goes_with_the_last)
{
    const struct id batch = api_submit(server.http, "/v1/batches",
                                       "{\"defaults\": {\"name\": \"n\"}, \"jobs\": [" OLD
                                       "," ENDLESS_JOB "," ENDLESS_JOB "]}");

    http_delete(server.http, "/v1/jobs/%s-0", batch.text);
    api_expect_problem(http_delete(server.http, "/v1/results/%s-0", batch.text), 409, "batch or");
    api_expect_problem(http_delete(server.http, "/v1/results/%s-1", batch.text), 409, "job has");
    ck_assert_double_eq(
        json_number_at(http_delete(server.http, "/v1/results?all=true")->json, "kept"), 1);
    http_delete(server.http, "/v1/batches/%s", batch.text);
    ck_assert_double_eq(delete_matching("name=old"), 1);

    json_t *const rest =
        http_reply_lines(http_get(server.http, "/v1/batches/%s/results", batch.text));
    ck_assert_uint_eq(json_array_size(rest), 2);
    json_decref(rest);
    ck_assert_double_eq(delete_matching("all=true"), 2);
    ck_assert_int_eq(count_rows("batches") + count_rows("contents"), 0);
}
END_TEST

START_TEST(a_deletion_spans_pages)
{
    char *const jobs = api_batch_of(OLD, 2500);
    char query[96];

    run("/v1/jobs", NEW);
    api_occupy_worker(server.http);
    for (int i = 0; i < 2; i++) {
        const struct id batch = api_submit(server.http, "/v1/batches", jobs);
        http_delete(server.http, "/v1/batches/%s", batch.text);
        snprintf(query, sizeof query, "batch=%s", batch.text);
        ck_assert_double_eq(delete_matching(i ? query : "label.a=b"), 2500);
    }
    ck_assert_int_eq(count_rows("jobs"), 1);
    free(jobs);
}
END_TEST

START_TEST(old_results_go_only_with_keep_days)
{
    run("/v1/jobs", NEW);
    api_edit_database(&server, "INSERT INTO jobs (ended, id, submitted, state, name, mode, host,"
                               " stable, labels, request) SELECT ended - value * 3600000000,"
                               " printf('%028d', value), 1, 'cancelled', value, mode, host, 0,"
                               " '{}', '{}' FROM jobs, json_each('[47, 49, 90000]')");
    api_edit_database(&server, "INSERT INTO comparisons SELECT printf('x%027d', ended), ended, '',"
                               " 'commit', 'a', name, 1, 0 FROM jobs;"
                               "INSERT INTO comparison_items SELECT id, 0, 0, 'same', '{}'"
                               " FROM comparisons;"
                               "INSERT INTO batches (id, submitted, total) VALUES ('empty', 1, 0)");
    daemon_signal(&server, SIGTERM);
    daemon_launch(&server, NULL);
    run("/v1/jobs", NEW);
    ck_assert_int_eq(count_rows("jobs"), 5);
    daemon_signal(&server, SIGTERM);
    ck_assert_int_eq(daemon_run_to_exit(&server, ARGS("--keep-days", "2y")), 2);
    daemon_launch(&server, ARGS("--keep-days", "2"));
    daemon_await_log(&server, "results deleted after 2 days: 2");
    ck_assert_int_eq(count_rows("jobs WHERE name IN ('new', '47')"), 3);
    ck_assert_int_eq(count_rows("comparisons"), 2);
    ck_assert_int_eq(count_rows("comparisons WHERE head IN ('new', '47')"), 2);
    ck_assert_int_eq(count_rows("batches"), 0);
}
END_TEST

START_TEST(metrics_count_what_happened)
{
    static const struct {
        const char *name;
        double value;
    } expected[] = {
        {"snipbench_jobs_ended_total{state=\"done\"}", 2},
        {"snipbench_jobs_ended_total{state=\"failed\"}", 1},
        {"snipbench_job_errors_total{code=\"trap\"}", 1},
        {"snipbench_job_errors_total{code=\"internal\"}", 0},
        {"snipbench_jobs_running", 1},
        {"snipbench_jobs_queued", 1},
        {"snipbench_submitter_jobs{submitter=\"\"}", 2},
        {"snipbench_database_failing", 0},
        {"snipbench_http_requests_total{method=\"POST\",route=\"/v1/jobs\",code=\"202\"}", 2},
        {"snipbench_http_requests_total{method=\"other\",route=\"other\",code=\"404\"}", 1},
    };

    run("/v1/batches", "{\"jobs\": [" OLD "," NEW ", {\"hex\": \"cc\"}]}");
    api_occupy_worker(server.http);
    api_submit(server.http, "/v1/jobs", NEW);
    http_get(server.http, "/no%%22where");
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        ck_assert_msg(wire_metric(server.http, expected[i].name) == expected[i].value,
                      "%s in %.3000s", expected[i].name, http_get(server.http, "/metrics")->body);
    ck_assert_double_gt(wire_metric(server.http, "snipbench_database_bytes"), 0);
    ck_assert_double_gt(wire_metric(server.http, "snipbench_worker_seconds_total{submitter=\"\"}"),
                        0);
    ck_assert_contains(client_expect(&server, 0, NULL, ARGS("metrics"))->out,
                       "snipbench_build_info{version=\"" SNIPBENCH_VERSION "\"} 1\n");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("upkeep", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, a_backup_under_load_is_a_database_that_a_daemon_resumes);
    tcase_add_test(tests, shared_contents_go_with_their_last_user);
    tcase_add_test(tests, everything_is_deleted_only_on_purpose);
    tcase_add_test(tests, a_batch_keeps_its_results_until_it_ends_and_goes_with_the_last);
    tcase_add_test(tests, a_deletion_spans_pages);
    tcase_add_test(tests, old_results_go_only_with_keep_days);
    tcase_add_test(tests, metrics_count_what_happened);
    return suite;
}
