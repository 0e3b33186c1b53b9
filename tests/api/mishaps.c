/* A few rounds of what tests/bench/mishaps.c does at length. */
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

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("mishaps", &tests);

    tcase_add_loop_test(tests, acknowledged_jobs_end_exactly_once, 0, MISHAP_COUNT);
    return suite;
}
