/* Counters, in the real sandbox. Software events run the same group code as a PMU's. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/measure/events.h"
#include "proto/macros.h"
#include "tests/support/measuring.h"
#include "tests/support/suite.h"

/* More than one group holds. */
static const char *const software_events[] = {
    "task-clock",         "cpu-clock",          "page-faults",
    "minor-faults",       "major-faults",       "faults",
    "perf::task-clock",   "perf::cpu-clock",    "perf::page-faults",
    "perf::minor-faults", "perf::major-faults",
};

static const json_t *find_measurement(const json_t *job, const char *key)
{
    const json_t *measurement;
    size_t index;

    json_array_foreach (json_at(job, "result.measurements"), index, measurement)
        if (strcmp(json_text_at(measurement, "key"), key) == 0)
            return measurement;
    ck_abort_msg("there is no measurement %s", key);
    return NULL;
}

static double count_of(const json_t *job, const char *key)
{
    return json_number_at(find_measurement(job, key), "per_snippet");
}

START_TEST(each_validation_counter_is_a_count_or_has_a_reason)
{
    const json_t *job = measuring_done("{'asm': 'mov rax, [rdi]'}");

    for (enum validation_counter counter = 0; counter < VALIDATION_COUNT; counter++) {
        const char *const name = result_validation_name(counter);
        const json_t *count = json_object_get(json_at(job, "result.validation"), name);
        const json_t *reason = json_object_get(json_at(job, "result.unavailable"), name);

        ck_assert_msg(json_is_integer(count) ? !reason
                                             : json_is_null(count) && json_string_length(reason),
                      "%s", name);
    }
    /* Its page is mapped before the first sample. */
    ck_assert_int_lt(json_number_at(job, "result.validation.page-faults"), 5);
}
END_TEST

START_TEST(events_are_split_into_passes_in_either_order)
{
    const size_t count = COUNT_OF(software_events);
    json_t *names = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(names, json_string(software_events[_i ? count - 1 - i : i]));
    char *list = json_dumps(names, 0);
    const json_t *job =
        measuring_done("{'asm': 'imul eax, eax', 'counters': %s, 'loops': 50}", list);
    const double nanoseconds = json_number_at(job, "result.nanoseconds");

    ck_assert_int_ge(json_number_at(job, "result.method.counter_passes"), 2);
    for (size_t i = 0; i < count; i++) {
        const bool is_time = strstr(software_events[i], "clock");
        ck_assert_between(count_of(job, software_events[i]), is_time ? nanoseconds / 3 : 0,
                          is_time ? nanoseconds * 3 : 0);
    }
    free(list);
    json_decref(names);
}
END_TEST

START_TEST(without_a_pmu_hardware_events_are_null_with_the_reason)
{
    const json_t *job =
        measuring_done("{'hex': '90', 'counters': ['instructions', 'cycles', 'r00c1']}");

    ck_assert_str_eq(json_text_at(job, "result.clock"), "tsc");
    ck_assert_double_gt(count_of(job, "cycles"), 0);
    ck_assert(json_is_null(json_at(find_measurement(job, "instructions"), "per_snippet")));
    ck_assert(*json_text_at(job, "result.unavailable.instructions"));
    ck_assert(json_is_null(json_at(job, "result.validation.instructions-retired")));
    measuring_failed("unsupported", "uops", "{'hex': '90', 'mode': 'uops'}");
}
END_TEST

START_TEST(a_pmu_counts_cycles_and_instructions)
{
    const json_t *job =
        measuring_done("{'asm': 'imul eax, eax\\nnop', 'counters': ['instructions']}");

    ck_assert_str_eq(json_text_at(job, "result.clock"), "pmu");
    ck_assert_between(count_of(job, "cycles"), 2.7, 3.3);
    ck_assert_between(count_of(job, "instructions"), 1.95, 2.05);
    ck_assert_between(json_number_at(job, "result.validation.instructions-retired") /
                          json_number_at(job, "result.validation.repetitions"),
                      2, 3);
}
END_TEST

START_TEST(a_pmu_counts_uops)
{
    ck_assert_between(count_of(measuring_done("{'asm': 'imul eax, eax', 'mode': 'uops'}"), "uops"),
                      0.9, 1.1);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_case("counters", &tests);
    struct error err;
    struct event probe[EVENTS_MAX_UOPS];
    struct events *events = events_create(sched_getcpu(), &err);
    size_t count;

    measuring_add_fixture(tests);
    tcase_add_test(tests, each_validation_counter_is_a_count_or_has_a_reason);
    if (events_resolve(events, "task-clock", probe, &err) && !probe->unavailable[0])
        tcase_add_loop_test(tests, events_are_split_into_passes_in_either_order, 0, 2);
    else
        suite_report_skipped("events_are_split_into_passes_in_either_order", probe->unavailable);
    if (events_cycles(events)->unavailable[0]) {
        tcase_add_test(tests, without_a_pmu_hardware_events_are_null_with_the_reason);
        suite_report_skipped("a_pmu_counts_cycles_and_instructions",
                             events_cycles(events)->unavailable);
    } else {
        tcase_add_test(tests, a_pmu_counts_cycles_and_instructions);
    }
    if (events_uops(events, probe, &count, &err))
        tcase_add_test(tests, a_pmu_counts_uops);
    else
        suite_report_skipped("a_pmu_counts_uops", err.message);
    events_destroy(events);
    return suite;
}
