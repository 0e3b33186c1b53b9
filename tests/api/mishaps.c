/* A few rounds of what tests/bench/mishaps.c does at length. */
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/api.h"
#include "tests/support/disk.h"
#include "tests/support/mishap.h"
#include "tests/support/suite.h"

START_TEST(acknowledged_jobs_end_exactly_once)
{
    const enum mishap mishap = (enum mishap)_i;
    struct aftermath aftermath;

    if (!mishap_stage(mishap, 8, 1, &aftermath)) {
        suite_report_skipped(mishap_name(mishap), "this machine cannot stage it");
        return;
    }
    ck_assert_uint_gt(aftermath.audit.requests, 0);
    ck_assert_uint_eq(audit_count_faults(&aftermath.audit), 0);
    ck_assert_double_lt(aftermath.slowest_refusal_s, 25);
}
END_TEST

START_TEST(a_large_cancel_on_a_failing_disk_is_503)
{
    char *const body = api_batch_of(ENDLESS_JOB, 5000);
    struct daemon server;

    daemon_prepare(&server);
    disk_intercept(&server);
    daemon_launch(&server, ARGS("--cpus", api_one_cpu()));
    const struct id batch = api_submit(server.http, "/v1/batches", body);

    disk_set_failure(DISK_FAILS_WRITES);
    api_expect_problem(http_delete(server.http, "/v1/batches/%s", batch.text), 503, "database");
    disk_set_failure(DISK_SOUND);
    while (http_delete(server.http, "/v1/batches/%s", batch.text)->status == 503)
        usleep(2000);
    ck_assert_int_eq(api_query_integer(&server, "SELECT cancelled FROM batches"), 5000);
    daemon_stop(&server);
    free(body);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("mishaps", &tests);

    tcase_set_timeout(tests, 600);
    tcase_add_loop_test(tests, acknowledged_jobs_end_exactly_once, 0, MISHAP_COUNT);
    tcase_add_test(tests, a_large_cancel_on_a_failing_disk_is_503);
    return suite;
}
