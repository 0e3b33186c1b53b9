/* How replies spell numbers. */
#include "daemon/store/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/suite.h"

static void expect_as_printf(double real)
{
    struct text_buffer buffer;
    char digits[32], expected[40];

    snprintf(digits, sizeof digits, "%.*g", real == trunc(real) ? 17 : 6, real);
    snprintf(expected, sizeof expected, "%s%s", digits, strpbrk(digits, ".e") ? "" : ".0");
    text_buffer_open(&buffer);
    text_real(buffer.out, real);

    char *const text = text_buffer_close(&buffer);
    if (strcmp(text, expected) != 0)
        ck_abort_msg("%a gave %s, not %s", real, text, expected);
    free(text);
}

START_TEST(reals_have_the_digits_of_printf)
{
    srand48(1);
    for (int power = -6; power <= 8; power++) {
        for (int step = -200; step <= 200; step++)
            expect_as_printf(pow(10, power) * (1 + step * 1e-7));
        for (int i = 0; i < 3000; i++) {
            expect_as_printf(pow(10, power) * (2 * drand48() - 1));
            expect_as_printf(pow(10, power - 7) * (double)(lrand48() % 10000000));
        }
    }
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("text", &tests);

    tcase_add_test(tests, reals_have_the_digits_of_printf);
    return suite;
}
