/* Statistics and the verdict, on planted samples. */
#include <stdlib.h>

#include "daemon/measure/verdict.h"
#include "tests/support/measuring.h"
#include "tests/support/suite.h"

enum { COUNT = 41 };

static unsigned seed = 7;
static struct plan plan = {.precision = 0.005F, .probe_limit = 0.2F};
static struct report report = {.shape = {100, 200, 20, .passes = 1}, .sample_count = COUNT};
static struct sample samples[COUNT];

/* Near to normal, with a standard deviation of 1. */
static float noise(void)
{
    float sum = -6;

    for (int i = 0; i < 12; i++)
        sum += (float)rand_r(&seed) / (float)RAND_MAX;
    return sum;
}

static void plant(float deviation)
{
    for (int i = 0; i < COUNT; i++)
        samples[i] =
            (struct sample){3 + deviation * noise(), .average = 3, .ticks = 2, .probe = 0.13F};
}

static struct verdict judge(void)
{
    float kept[COUNT], scratch[COUNT];

    return verdict_judge(&plan, &report, samples, kept, scratch);
}

START_TEST(sorting_orders_and_keeps_every_value)
{
    for (uint32_t count = 0; count < 200; count++) {
        float values[200], before = 0, after = 0;

        for (uint32_t i = 0; i < count; i++)
            before += values[i] = (float)(rand_r(&seed) % 50);
        statistics_sort(values, count);
        for (uint32_t i = 0; i < count; i++) {
            after += values[i];
            ck_assert(i == 0 || values[i - 1] <= values[i]);
        }
        ck_assert_float_eq(before, after);
    }
}
END_TEST

START_TEST(intervals_cover_the_truth_nineteen_times_in_twenty)
{
    static const uint32_t counts[] = {7, 11, 30, 100};
    const uint32_t count = counts[_i / 2];
    int covered = 0;

    for (int trial = 0; trial < 4000; trial++) {
        float values[100];

        for (uint32_t i = 0; i < count; i++)
            values[i] = noise();
        statistics_sort(values, count);
        const struct estimate estimate =
            statistics_estimate(values, count, _i % 2 ? AGGREGATE_MEAN : AGGREGATE_MEDIAN);
        covered += estimate.low <= 0 && estimate.high >= 0;
    }
    ck_assert_between(covered / 4000.0, 0.93, 0.985);
}
END_TEST

START_TEST(disturbed_samples_are_dropped)
{
    plant(0.005F);
    samples[0].interruptions = 1;
    samples[1].mismatch = 0.1F;
    samples[10].probe = 0.25F; /* and the two beside it */
    samples[3].cycles = 40;
    samples[4].cycles = -40;
    plan.aggregate = _i;

    const struct verdict verdict = judge();
    ck_assert_int_eq(verdict.doubt, DOUBT_NONE);
    ck_assert_uint_eq(verdict.kept_count, COUNT - 7);
    ck_assert_between(verdict.cycles.value, 2.98, 3.01);
}
END_TEST

START_TEST(samples_that_agree_are_not_stable_on_a_shared_core)
{
    plant(0.001F);
    for (int i = 0; i < COUNT; i++)
        samples[i].probe = 0.25F;
    ck_assert_int_eq(judge().doubt, DOUBT_SHARED_CORE);
}
END_TEST

START_TEST(the_few_samples_that_a_sibling_spares_must_be_wholly_quiet)
{
    plant(0.001F);
    for (int i = 0; i < COUNT; i++)
        samples[i].probe = i < COUNT / 3 ? 0.188F : 0.25F;
    ck_assert_int_eq(judge().doubt, DOUBT_SHARED_CORE);
    for (int i = 0; i < COUNT / 3; i++)
        samples[i].probe = 0.18F;
    ck_assert_int_eq(judge().doubt, DOUBT_NONE);
}
END_TEST

START_TEST(samples_that_agree_are_not_stable_while_calls_get_faster)
{
    plant(0.001F);
    report.still_learning = true;
    ck_assert_int_eq(judge().doubt, DOUBT_STILL_LEARNING);
    report.still_learning = false;
    ck_assert_int_eq(judge().doubt, DOUBT_NONE);
}
END_TEST

START_TEST(two_modes_are_scatter)
{
    plant(0.001F);
    for (int i = 0; i < COUNT; i += 2)
        samples[i].cycles += 1;
    ck_assert_int_eq(judge().doubt, DOUBT_SCATTERED);
}
END_TEST

START_TEST(a_difference_unlike_the_average_is_drift)
{
    plant(0.001F);
    for (int i = 0; i < COUNT; i++)
        samples[i].average = _i ? 3.3F : 2.7F;
    ck_assert_int_eq(judge().doubt, DOUBT_DRIFT);
}
END_TEST

START_TEST(swamped_differences_give_way_to_the_fastest_pass)
{
    plant(0);
    for (int i = 0; i < COUNT; i++) {
        const float cycles = i % 3 ? -40 : 90; /* a pause in the short pass, or in the long one */

        samples[i] = (struct sample){cycles, .average = i % 3 ? 3 : 46, .ticks = cycles / 2,
                                     .probe = 0.13F, .interruptions = 1};
    }
    const struct verdict verdict = judge();
    ck_assert_int_eq(verdict.doubt, DOUBT_DISTURBED);
    ck_assert_float_eq(verdict.cycles.value, 3);
    ck_assert_float_eq(verdict.ticks, 1.5F);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_case("verdict", &tests);

    tcase_add_test(tests, sorting_orders_and_keeps_every_value);
    tcase_add_loop_test(tests, intervals_cover_the_truth_nineteen_times_in_twenty, 0, 8);
    tcase_add_loop_test(tests, disturbed_samples_are_dropped, AGGREGATE_MEDIAN, AGGREGATE_MEAN + 1);
    tcase_add_test(tests, samples_that_agree_are_not_stable_on_a_shared_core);
    tcase_add_test(tests, samples_that_agree_are_not_stable_while_calls_get_faster);
    tcase_add_test(tests, the_few_samples_that_a_sibling_spares_must_be_wholly_quiet);
    tcase_add_test(tests, two_modes_are_scatter);
    tcase_add_loop_test(tests, a_difference_unlike_the_average_is_drift, 0, 2);
    tcase_add_test(tests, swamped_differences_give_way_to_the_fastest_pass);
    return suite;
}
