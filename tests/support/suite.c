#include "tests/support/suite.h"

#include <stdio.h>
#include <stdlib.h>

Suite *suite_with_case(const char *name, TCase **tests)
{
    Suite *suite = suite_create(name);

    *tests = tcase_create(name);
    tcase_set_timeout(*tests, 60);
    suite_add_tcase(suite, *tests);
    return suite;
}

void suite_report_skipped(const char *test, const char *reason)
{
    printf("SKIPPED %s: %s\n", test, reason);
    fflush(stdout);
}

int main(void)
{
    SRunner *runner = srunner_create(test_suite());

    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
