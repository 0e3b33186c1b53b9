/* The statistics of comparisons and series, against planted answers. */
#include <math.h>
#include <stdlib.h>

#include "daemon/history/rounds.h"
#include "daemon/history/steps.h"
#include "daemon/store/clock.h"
#include "tests/support/suite.h"

enum { LONGEST_SERIES = 200 };

static double normal(void)
{
    return sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48());
}

/* Like real runs: mostly within 0.3%, and one in 200 several percent too slow. */
static double noisy(double value)
{
    return value * (1 + 0.003 * normal() + (drand48() < 0.005 ? 0.05 * drand48() : 0));
}

static struct reading stable(double value)
{
    return (struct reading){value, value, value, .stable = true};
}

static enum change_verdict judge(struct reading base, struct reading head, double absolute)
{
    const struct change change = change_from_readings(&base, &head);

    ck_assert(change.low <= change.estimate && change.estimate <= change.high);
    ck_assert(change.chance >= 0 && change.chance <= 1);
    return change_judge(&change, change_margin(base.value, 0.02, absolute), 0.05);
}

START_TEST(stored_values_get_their_verdicts)
{
    const struct reading shaky = {100, 99, 101, .stable = false};
    const struct reading exact = {1000, 1000, 1000, true, .exact = true};

    ck_assert_int_eq(judge(stable(3), stable(3), 0), CHANGE_SAME);
    ck_assert_int_eq(judge(stable(3), stable(6), 0), CHANGE_SLOWER);
    ck_assert_int_eq(judge(stable(3), stable(3.15), 0), CHANGE_SLOWER);
    ck_assert_int_eq(judge(stable(3), stable(2.85), 0), CHANGE_FASTER);
    ck_assert_int_eq(judge(stable(3), stable(3.07), 0), CHANGE_UNDECIDED);
    ck_assert_int_eq(judge(stable(3), stable(3.5), 1), CHANGE_SAME);
    ck_assert_int_eq(judge(stable(0), stable(0.01), 0), CHANGE_SAME);
    ck_assert_int_eq(judge(stable(0), stable(1), 0), CHANGE_SLOWER);
    ck_assert_int_eq(judge(stable(1), stable(-0.01), 0), CHANGE_FASTER);
    ck_assert_int_eq(judge(shaky, stable(105), 0), CHANGE_UNDECIDED);
    ck_assert_int_eq(judge(shaky, stable(200), 0), CHANGE_SLOWER);
    ck_assert_int_eq(judge((struct reading){3, NAN, NAN, true, false}, stable(3), 0), CHANGE_SAME);
    ck_assert_int_eq(judge(exact, (struct reading){1020, 1020, 1020, true, true}, 0), CHANGE_SAME);
    ck_assert_int_eq(judge(exact, (struct reading){1021, 1021, 1021, true, true}, 0),
                     CHANGE_SLOWER);
}
END_TEST

START_TEST(the_noise_between_stored_values_is_what_stable_promises)
{
    const struct reading base = stable(3), near = stable(3.03), far = stable(3.06);

    ck_assert_double_eq_tol(change_from_readings(&base, &near).chance, 0.03, 0.01);
    ck_assert_double_eq_tol(change_from_readings(&base, &far).chance, 0.005, 0.002);
    ck_assert_double_gt(change_from_readings(&base, &base).high, 0.008);
}
END_TEST

START_TEST(the_cutoff_rises_with_the_number_of_changes)
{
    ck_assert_double_eq(change_cutoff((double[]){0.5, 0.02, 0.9, 0.7}, 4, 0.05), 0);
    ck_assert_double_eq(change_cutoff((double[]){0.5, 0.01, 0.9, 0.7}, 4, 0.05), 0.01);
    ck_assert_double_eq(change_cutoff((double[]){0.03, 0.02, 0.9, 0.035}, 4, 0.05), 0.035);
}
END_TEST

START_TEST(the_interval_of_rounds_holds_the_median_of_a_skewed_distribution)
{
    static const size_t counts[] = {8, 12, 28, 136};
    double changes[136];
    size_t misses = 0;

    srand48(_i);
    for (int trial = 0; trial < 4000; trial++) {
        for (size_t i = 0; i < counts[_i]; i++)
            changes[i] = exp(normal()) - 1;
        const struct change change = change_from_rounds(changes, counts[_i]);
        misses += change.low > 0 || change.high < 0;
    }
    ck_assert_uint_gt(misses, 4);
    ck_assert_uint_lt(misses, 56);
}
END_TEST

/* Stands in for the sandbox. */
struct machine {
    double values[SIDE_HEAD + 1];
    double drift;       /* of each run against the one before */
    double other_speed; /* the share of runs that take 60% of the time */
    size_t runs, failing_run;
    size_t shared_runs;    /* the first ones, which take up to twice the time */
    int64_t waits_paid_us; /* from now */
};

static bool run_on_machine(void *context, enum side_name side, struct result *out,
                           struct error *err)
{
    struct machine *const machine = context;

    if (++machine->runs == machine->failing_run)
        return error_set(err, ERROR_TIMEOUT, "too slow");
    out->shared_core = machine->runs <= machine->shared_runs;
    result_add_measurement(out, "cycles")->per_snippet =
        (out->shared_core ? 1 + drand48() : 1) * noisy(machine->values[side]) *
        pow(1 + machine->drift, (double)machine->runs) *
        (drand48() < machine->other_speed ? 0.6 : 1);
    return true;
}

static struct item decide(struct machine machine, double threshold, uint32_t family_size)
{
    static const struct stored_job job = {.mode = "cycles"};
    struct item item = {
        .pair = {&job, &job}, .key = "cycles", .tolerance = {threshold, 0}, .open = true};
    _Atomic int64_t paid_us = clock_now_us(CLOCK_MONOTONIC) + machine.waits_paid_us;

    rounds_decide(&(struct round_runner){run_on_machine, &machine, 1, &paid_us}, &item, 1,
                  family_size);
    ck_assert(!item.open);
    json_decref(item.detail);
    return item;
}

static size_t count_verdicts(struct machine machine, double threshold, uint32_t family_size,
                             size_t trials, enum comparison_verdict verdict)
{
    size_t count = 0;

    srand48(7);
    while (trials--)
        count += decide(machine, threshold, family_size).verdict == verdict;
    return count;
}

START_TEST(rounds_find_planted_changes)
{
    ck_assert_uint_eq(
        count_verdicts((struct machine){.values = {3, 3}}, 0.02, 1, 500, VERDICT_SAME), 500);
    ck_assert_uint_eq(
        count_verdicts((struct machine){.values = {3, 3.15}}, 0.02, 20000, 500, VERDICT_SLOWER),
        500);
    ck_assert_uint_eq(
        count_verdicts((struct machine){.values = {3, 2.85}}, 0.02, 1, 500, VERDICT_FASTER), 500);
    ck_assert_uint_gt(
        count_verdicts((struct machine){.values = {3, 3.06}}, 0.02, 1, 100, VERDICT_INCONCLUSIVE),
        80);

    size_t at_first_look = 0;
    srand48(7);
    for (int trial = 0; trial < 100; trial++)
        at_first_look += decide((struct machine){.values = {3, 3}}, 0.02, 1).runs == 8;
    ck_assert_uint_gt(at_first_look, 80);
}
END_TEST

START_TEST(drift_and_two_speeds_raise_no_alarm_and_hide_no_change)
{
    const struct machine drifting = {.values = {3, 3}, .drift = 0.03};
    const struct machine moody = {.values = {3, 3}, .other_speed = 0.4};
    const struct machine moody_and_slower = {.values = {3, 3.15}, .other_speed = 0.4};

    ck_assert_uint_eq(count_verdicts(drifting, 0.02, 1, 100, VERDICT_SLOWER), 0);
    ck_assert_uint_gt(count_verdicts(moody, 0.02, 1, 300, VERDICT_SAME), 294);
    ck_assert_uint_gt(count_verdicts(moody_and_slower, 0.02, 1, 300, VERDICT_SLOWER), 294);
}
END_TEST

START_TEST(a_busy_sibling_is_waited_out_but_not_for_ever)
{
    const struct machine same = {.values = {3, 3}, .shared_runs = 1000};
    const struct machine slower = {.values = {3, 3.15}, .shared_runs = 1000};
    const struct machine weary = {{3, 3}, .shared_runs = 1000, .waits_paid_us = 200000000};

    ck_assert_uint_eq(count_verdicts(same, 0.02, 1, 100, VERDICT_SAME), 100);
    ck_assert_uint_eq(count_verdicts(slower, 0.02, 1, 100, VERDICT_SLOWER), 100);
    ck_assert_uint_eq(count_verdicts(weary, 0.02, 1, 100, VERDICT_INCONCLUSIVE), 100);
}
END_TEST

/* With no threshold, only the control of false alarms stands between noise and a verdict. */
START_TEST(false_alarms_do_not_grow_with_the_comparison)
{
    const struct machine quiet = {.values = {3, 3}};

    ck_assert_uint_lt(count_verdicts(quiet, 0, 1, 2000, VERDICT_SLOWER), 10);
    ck_assert_uint_eq(count_verdicts(quiet, 0, 2000, 2000, VERDICT_SLOWER), 0);
}
END_TEST

START_TEST(a_run_that_fails_never_passes)
{
    /* The order is base, head, head, base. */
    ck_assert_int_eq(decide((struct machine){{3, 3}, .failing_run = 3}, 0.02, 1).verdict,
                     VERDICT_FAILED);
    ck_assert_int_eq(decide((struct machine){{3, 3}, .failing_run = 4}, 0.02, 1).verdict,
                     VERDICT_NOT_COMPARABLE);
    ck_assert_int_eq(decide((struct machine){.values = {3, NAN}}, 0.02, 1).verdict, VERDICT_FAILED);
}
END_TEST

static struct step steps[LONGEST_SERIES];

static size_t find_steps(const double *values, size_t count, bool exact, double threshold)
{
    struct reading readings[LONGEST_SERIES];
    size_t found = 0;

    for (size_t i = 0; i < count; i++)
        readings[i] = (struct reading){values[i], values[i], values[i], true, exact};
    ck_assert(steps_find(readings, count, threshold, steps, &found));
    return found;
}

START_TEST(plain_series_have_the_plain_steps)
{
    ck_assert_uint_eq(find_steps((double[]){3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 6}, 11, false, 0.02), 1);
    ck_assert(steps[0].index == 10 && steps[0].before == 3 && steps[0].after == 6);
    ck_assert_uint_eq(find_steps((double[]){3, 6}, 2, false, 0.02), 1);
    ck_assert_uint_eq(find_steps((double[]){3}, 1, false, 0.02), 0);
    ck_assert_uint_eq(find_steps((double[]){3, 3, 9, 3, 3}, 5, false, 0.02), 0);
    ck_assert_uint_eq(find_steps((double[]){3, 3, 9, 9, 3, 3}, 6, false, 0.02), 2);
    ck_assert_uint_eq(find_steps((double[]){3, 3, 9, 9}, 4, false, 3), 0);
    ck_assert_uint_eq(find_steps((double[]){0, 0.01, -0.01, 0, 0.01}, 5, false, 0.02), 0);
    ck_assert_uint_eq(find_steps((double[]){0, 0, 0, 1}, 4, false, 0.02), 1);
    ck_assert_uint_eq(find_steps((double[]){9000, 9000, 9001, 9001}, 4, true, 0), 1);
    ck_assert_uint_eq(find_steps((double[]){1000, 1015, 1030, 1045}, 4, true, 0.02), 1);
}
END_TEST

START_TEST(planted_steps_are_found_and_noise_has_none)
{
    size_t right = 0, false_steps = 0;
    double values[LONGEST_SERIES];

    srand48(11);
    for (int trial = 0; trial < 300; trial++) {
        const size_t count = 20 + lrand48() % (LONGEST_SERIES - 20),
                     at = 3 + lrand48() % (count - 6);
        const double level = exp(10 * drand48()), wildness = trial % 2 ? 0.03 : 0;

        for (size_t i = 0; i < count; i++)
            values[i] = noisy(level) * (1 + wildness * normal());
        false_steps += find_steps(values, count, false, 0.02);
        for (size_t i = at; i < count; i++)
            values[i] *= wildness ? 1.4 : 1.05;
        right += find_steps(values, count, false, 0.02) == 1 && steps[0].index == at;
    }
    ck_assert_uint_le(false_steps, 3);
    ck_assert_uint_ge(right, 294);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("change", &tests);

    tcase_add_test(tests, stored_values_get_their_verdicts);
    tcase_add_test(tests, the_noise_between_stored_values_is_what_stable_promises);
    tcase_add_test(tests, the_cutoff_rises_with_the_number_of_changes);
    tcase_add_loop_test(tests, the_interval_of_rounds_holds_the_median_of_a_skewed_distribution, 0,
                        4);
    tcase_add_test(tests, rounds_find_planted_changes);
    tcase_add_test(tests, drift_and_two_speeds_raise_no_alarm_and_hide_no_change);
    tcase_add_test(tests, a_busy_sibling_is_waited_out_but_not_for_ever);
    tcase_add_test(tests, false_alarms_do_not_grow_with_the_comparison);
    tcase_add_test(tests, a_run_that_fails_never_passes);
    tcase_add_test(tests, plain_series_have_the_plain_steps);
    tcase_add_test(tests, planted_steps_are_found_and_noise_has_none);
    return suite;
}
