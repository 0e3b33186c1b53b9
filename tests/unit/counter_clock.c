/* The path on which the clock is a counter, run where there is no PMU. These definitions take the
 * place of events.c, and offer the task clock as the cycle counter and as each validation event.
 * So a "cycle" here is a nanosecond, which the TSC lets us check. */
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/measure/measure.h"
#include "tests/support/measuring.h"
#include "tests/support/suite.h"

struct events {
    struct event cycles, validation[VALIDATION_HARDWARE_COUNT];
    uint32_t group_limit;
};

static const struct perf_event_attr task_clock = {
    .size = sizeof task_clock,
    .type = PERF_TYPE_SOFTWARE,
    .config = PERF_COUNT_SW_TASK_CLOCK,
    .exclude_kernel = 1,
};

static struct events offered;

struct events *events_create(int32_t cpu, struct error *err)
{
    (void)cpu, (void)err;
    return &offered;
}

void events_destroy(struct events *events)
{
    (void)events;
}

const struct event *events_cycles(const struct events *events)
{
    return &events->cycles;
}

uint32_t events_group_limit(const struct events *events)
{
    return events->group_limit;
}

const struct event *events_validation(const struct events *events, enum validation_counter counter)
{
    return &events->validation[counter];
}

bool events_resolve(const struct events *events, const char *name, struct event *out,
                    struct error *err)
{
    (void)events, (void)out;
    return error_set(err, ERROR_UNSUPPORTED, "no event %s", name);
}

bool events_uops(const struct events *events, struct event out[EVENTS_MAX_UOPS], size_t *count,
                 struct error *err)
{
    *count = 0;
    return events_resolve(events, "uops", out, err);
}

static struct result measure_multiplication(void)
{
    uint8_t code[] = {0x0f, 0xaf, 0xc0};
    const struct snippet snippet = {.code = {code, sizeof code},
                                    .controls = {.timeout_ms = 30000, .loops = 50}};
    struct result result = {0};
    struct error err;
    struct station *station = station_create(sched_getcpu(), &err);

    ck_assert_msg(station && measure_snippet(station, &snippet, &(struct counter_request){0},
                                             &(struct run_control){.cancel_fd = -1}, &result, &err),
                  "%s", err.message);
    station_destroy(station);
    return result;
}

static void offer_task_clocks(void)
{
    offered.group_limit = EVENTS_MAX_GROUP;
    offered.cycles.attr = task_clock;
    for (size_t i = 0; i < VALIDATION_HARDWARE_COUNT; i++)
        offered.validation[i].attr = task_clock;
}

START_TEST(the_counter_is_the_clock_and_validation_spans_passes)
{
    /* With one that does not open, the rest fit one group. */
    if (_i)
        offered.validation[VALIDATION_L1D_STORE_MISSES].attr.config = 0xdead;
    struct result result = measure_multiplication();
    const double nanoseconds = json_number_at(result.details, "nanoseconds");

    ck_assert_int_eq(result.clock, CLOCK_KIND_PMU);
    ck_assert_between(result.measurements[0].per_snippet, nanoseconds * 0.7, nanoseconds * 1.3);
    ck_assert_int_eq(json_number_at(result.details, "method.counter_passes"), _i ? 1 : 2);
    for (size_t i = 0; i < VALIDATION_HARDWARE_COUNT; i++) {
        const struct validation_count *validation = &result.validation[i];
        ck_assert((validation->unavailable[0] != 0) == (_i && i == VALIDATION_L1D_STORE_MISSES));
        if (!validation->unavailable[0])
            ck_assert_between(validation->count / (double)result.repetitions, nanoseconds / 3,
                              nanoseconds * 100);
    }
    result_free(&result);
}
END_TEST

START_TEST(no_group_is_larger_than_the_core_allows)
{
    offered.group_limit = 4;
    struct result result = measure_multiplication();

    ck_assert_int_eq(json_number_at(result.details, "method.counter_passes"), 3);
    result_free(&result);
}
END_TEST

START_TEST(a_cycle_counter_that_does_not_open_leaves_the_tsc)
{
    offered.cycles.attr.config = 0xdead;
    struct result result = measure_multiplication();

    ck_assert_int_eq(result.clock, CLOCK_KIND_TSC);
    ck_assert_between(result.measurements[0].per_snippet, 2, 4.5);
    result_free(&result);
}
END_TEST

START_TEST(a_counter_that_does_not_count_cycles_is_never_stable)
{
    struct result result = measure_multiplication();

    /* Only at 1 GHz is a nanosecond a cycle. */
    ck_assert(!result.stable || fabs(result.measurements[0].per_snippet - 3) < 0.2);
    result_free(&result);
}
END_TEST

static int listener;
static uint32_t reads_before_loss;

/* Answers as the kernel does for a pinned group that has lost the PMU: with the end of a file. */
static void *answer_reads(void *unused)
{
    struct seccomp_notif *request;
    struct seccomp_notif_resp *response;

    seccomp_notify_alloc(&request, &response);
    for (uint32_t child = 0, reads = 0;; reads++) {
        *request = (struct seccomp_notif){0};
        if (seccomp_notify_receive(listener, request) != 0)
            continue;
        if (request->pid != child)
            reads = 0;
        child = request->pid;
        *response = (struct seccomp_notif_resp){
            .id = request->id,
            .flags = reads < reads_before_loss ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0};
        seccomp_notify_respond(listener, response);
    }
    return unused;
}

START_TEST(a_cycle_counter_that_is_lost_leaves_the_tsc)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    pthread_t thread;

    /* The cycle counter is a child's first descriptor. */
    seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(read), 1, SCMP_A0(SCMP_CMP_EQ, 0));
    ck_assert_int_eq(seccomp_load(filter), 0);
    listener = seccomp_notify_fd(filter);
    seccomp_release(filter);
    reads_before_loss = _i ? 150 : 20; /* while it samples, or before */
    ck_assert_int_eq(pthread_create(&thread, NULL, answer_reads, NULL), 0);
    struct result result = measure_multiplication();

    ck_assert_int_eq(result.clock, CLOCK_KIND_TSC);
    ck_assert_between(result.measurements[0].per_snippet, 2, 4.5);
    ck_assert(strstr(result.validation[VALIDATION_INSTRUCTIONS].unavailable, "other users"));
    result_free(&result);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_case("a counter as the clock", &tests);
    const int fd = (int)syscall(SYS_perf_event_open, &task_clock, 0, -1, -1, 0);

    if (fd < 0) {
        suite_report_skipped("a counter as the clock", "this user may open no perf event");
        return suite;
    }
    close(fd);
    tcase_add_checked_fixture(tests, offer_task_clocks, NULL);
    tcase_add_loop_test(tests, the_counter_is_the_clock_and_validation_spans_passes, 0, 2);
    tcase_add_test(tests, no_group_is_larger_than_the_core_allows);
    tcase_add_test(tests, a_cycle_counter_that_does_not_open_leaves_the_tsc);
    tcase_add_test(tests, a_counter_that_does_not_count_cycles_is_never_stable);
    tcase_add_loop_test(tests, a_cycle_counter_that_is_lost_leaves_the_tsc, 0, 2);
    return suite;
}
