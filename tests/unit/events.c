/* The events of the machine that runs the test, with or without a PMU. */
#include "daemon/measure/events.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "daemon/measure/event_core.h"
#include "daemon/measure/event_probe.h"
#include "proto/macros.h"
#include "tests/support/suite.h"

static struct events *events;
static int32_t cpu;

static void create(void)
{
    struct error err;
    cpu_set_t core;

    cpu = sched_getcpu();
    CPU_ZERO(&core);
    CPU_SET(cpu, &core);
    ck_assert_int_eq(sched_setaffinity(0, sizeof core, &core), 0);
    events = events_create(cpu, &err);
    ck_assert_msg(events, "%s", err.message);
}

static void destroy(void)
{
    events_destroy(events);
}

static struct event resolved(const char *name)
{
    struct event event;
    struct error err;

    ck_assert_msg(events_resolve(events, name, &event, &err), "%s", err.message);
    return event;
}

START_TEST(software_events_count)
{
    const struct event event = resolved("task-clock");

    ck_assert_str_eq(event.unavailable, "");
    ck_assert(event_probe_advances(&event.attr, cpu));
}

START_TEST(an_event_that_opens_but_stands_still_is_noticed)
{
    const struct event event = resolved("major-faults");

    ck_assert_str_eq(event.unavailable, "");
    ck_assert(!event_probe_advances(&event.attr, cpu));
}

START_TEST(a_member_that_stands_still_limits_the_group)
{
    const struct event moving = resolved("task-clock"), still = resolved("major-faults");
    struct event refused = moving;

    refused.attr.config = 0xdead;
    ck_assert_uint_eq(event_probe_group_limit(&moving.attr, &still.attr, cpu), 1);
    ck_assert_uint_eq(event_probe_group_limit(&moving.attr, &moving.attr, cpu), EVENTS_MAX_GROUP);
    ck_assert_uint_eq(event_probe_group_limit(&moving.attr, &refused.attr, cpu), EVENTS_MAX_GROUP);
}

START_TEST(kernel_mode_events_are_never_a_false_zero)
{
    ck_assert_ptr_nonnull(strstr(resolved("context-switches").unavailable, "user mode"));
    ck_assert_ptr_nonnull(strstr(resolved("cpu-migrations").unavailable, "user mode"));
}

START_TEST(answers_stay_the_same_past_the_cache)
{
    for (unsigned i = 0; i < 6000; i++) {
        char name[16];

        snprintf(name, sizeof name, "r%04x", i % 2 ? i : 0xc0);
        const struct event event = resolved(name);
        ck_assert_str_eq(event.key, name);
        ck_assert_uint_eq(event.attr.config, i % 2 ? i : 0xc0);
    }
}

START_TEST(lists_only_what_can_be_counted)
{
    json_t *const list = events_list(events);
    const bool has_pmu = !events_cycles(events)->unavailable[0];
    json_t *item;
    size_t i;

    ck_assert(json_is_string(json_object_get(list, has_pmu ? "pmu" : "reason")));
    ck_assert(json_is_null(json_object_get(list, has_pmu ? "reason" : "pmu")));
    ck_assert(json_is_array(json_object_get(list, "uops")));
    json_array_foreach (json_object_get(list, "items"), i, item)
        ck_assert_str_eq(resolved(json_string_value(json_object_get(item, "name"))).unavailable,
                         "");
    ck_assert_int_eq(i > 0, !resolved("page-faults").unavailable[0]);
    json_decref(list);
}

START_TEST(without_a_pmu_hardware_events_say_why)
{
    static const char *const names[] = {"cycles", "r00c1", "UOPS_ISSUED:ANY", "RETIRED_OPS",
                                        "L1-dcache-load-misses"};
    const char *const reason = events_cycles(events)->unavailable;
    struct event uops[EVENTS_MAX_UOPS];
    struct error err;
    size_t count;

    if (!event_core_describe(EVENT_CORE_DEVICES, cpu, event_core_identity()).pmu_name)
        ck_assert_str_eq(reason, "this machine has no PMU");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        ck_assert_str_eq(resolved(names[i]).unavailable, reason);
    for (enum validation_counter i = 0; i < VALIDATION_HARDWARE_COUNT; i++) {
        ck_assert_str_eq(events_validation(events, i)->key, result_validation_name(i));
        ck_assert_str_eq(events_validation(events, i)->unavailable, reason);
    }
    ck_assert(!events_uops(events, uops, &count, &err));
    ck_assert_int_eq(err.code, ERROR_UNSUPPORTED);
    ck_assert_ptr_nonnull(strstr(err.message, reason));
}

START_TEST(with_a_pmu_hardware_events_count)
{
    struct event uops[EVENTS_MAX_UOPS];
    struct error err;
    size_t count;

    ck_assert(event_probe_advances(&events_cycles(events)->attr, cpu));
    ck_assert(event_probe_advances(&events_validation(events, VALIDATION_INSTRUCTIONS)->attr, cpu));
    if (events_uops(events, uops, &count, &err))
        ck_assert(event_probe_advances(&uops[1].attr, cpu));
    else
        ck_assert_int_eq(err.code, ERROR_UNSUPPORTED);
}

START_TEST(refusals_name_their_cure)
{
    char reason[REASON_SIZE];

    event_probe_explain(EACCES, 3, reason);
    ck_assert_ptr_nonnull(strstr(reason, "sysctl kernel.perf_event_paranoid=2"));
    event_probe_explain(EPERM, 2, reason);
    ck_assert_ptr_nonnull(strstr(reason, "system call filter"));
    event_probe_explain(ENOENT, 3, reason);
    ck_assert_ptr_nonnull(strstr(reason, "does not offer"));
}

START_TEST(a_core_that_does_not_exist_is_an_error)
{
    struct error err;

    ck_assert_ptr_null(events_create(CPU_SETSIZE - 1, &err));
    ck_assert_ptr_nonnull(strstr(err.message, "cannot run on CPU"));
}

static void add_if_countable(TCase *tests, const struct events *probe, const char *name,
                             const TTest *test)
{
    struct event event = {0};
    struct error err;

    if (probe && events_resolve(probe, name, &event, &err) && event.unavailable[0])
        suite_report_skipped(test->name, event.unavailable);
    else
        tcase_add_test(tests, test);
}

Suite *test_suite(void)
{
    TCase *tests;
    Suite *const suite = suite_with_case("events", &tests);
    struct error err;
    struct events *const probe = events_create(sched_getcpu(), &err);

    tcase_add_checked_fixture(tests, create, destroy);
    add_if_countable(tests, probe, "task-clock", software_events_count);
    add_if_countable(tests, probe, "task-clock", an_event_that_opens_but_stands_still_is_noticed);
    add_if_countable(tests, probe, "task-clock", a_member_that_stands_still_limits_the_group);
    add_if_countable(tests, probe, "cycles", with_a_pmu_hardware_events_count);
    if (probe && events_cycles(probe)->unavailable[0])
        tcase_add_test(tests, without_a_pmu_hardware_events_say_why);
    tcase_add_test(tests, kernel_mode_events_are_never_a_false_zero);
    tcase_add_test(tests, answers_stay_the_same_past_the_cache);
    tcase_add_test(tests, lists_only_what_can_be_counted);
    tcase_add_test(tests, refusals_name_their_cure);
    tcase_add_test(tests, a_core_that_does_not_exist_is_an_error);
    events_destroy(probe);
    return suite;
}
