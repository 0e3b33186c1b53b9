/* Each test program defines test_suite; main is shared. */
#pragma once

#include <check.h>

Suite *test_suite(void);

/* A suite with one case, in which each test has a minute. */
Suite *suite_with_case(const char *name, TCase **tests);

/* Check has no skipped state: call this in place of adding a test that cannot run here. */
void suite_report_skipped(const char *test, const char *reason);
