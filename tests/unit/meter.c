/* The child's meter against a model of the kernel and the PMU, since few machines that run tests
 * have one. The model's counters have numbers that no CPU accepts, so each rdpmc faults, and the
 * signal handler answers it. */
#include "daemon/measure/child/meter.c" /* NOLINT(bugprone-suspicious-include) */

#include <errno.h>
#include <signal.h>
#include <stddef.h>

#include "tests/support/suite.h"

enum {
    EVENT_COUNT = 9,
    COUNTERS = 6,
    FREE_COUNTERS = COUNTERS - 1, /* the watchdog has one */
    FIRST_COUNTER = 0x1000,
    WIDTH = 48,
};

struct modelled_event {
    int leader;
    bool open, counting;
    uint64_t weight; /* what a unit of work adds */
    uint64_t count;
    struct perf_event_mmap_page page;
};

struct child child;

static struct {
    struct plan plan;
    struct perf_event_attr attrs[EVENT_COUNT];
    struct count counts[EVENT_COUNT];
} shared;

static struct {
    struct modelled_event events[4 * EVENT_COUNT]; /* by descriptor */
    int opened, reads;
    bool allows_rdpmc, switches_at_next_rdpmc;
} kernel;

static uint32_t group_size(int leader)
{
    uint32_t size = 0;

    for (int fd = 0; fd < kernel.opened; fd++)
        size += kernel.events[fd].open && kernel.events[fd].leader == leader;
    return size;
}

/* Each time, a counter starts just below zero, so that any work takes it past its highest value. */
static void schedule(int leader, bool counting)
{
    for (int fd = 0; fd < kernel.opened; fd++) {
        struct modelled_event *const event = &kernel.events[fd];

        if (event->leader != leader)
            continue;
        event->counting = counting;
        event->page.lock += 2;
        event->page.index = counting && kernel.allows_rdpmc ? FIRST_COUNTER + fd + 1 : 0;
        event->page.offset = (int64_t)event->count + 5;
        event->page.cap_user_rdpmc = kernel.allows_rdpmc;
        event->page.pmc_width = WIDTH;
    }
}

static int64_t open_event(const struct perf_event_attr *attr, int leader)
{
    if (leader >= 0 && (attr->pinned || group_size(leader) == COUNTERS))
        return -EINVAL;
    kernel.events[kernel.opened] = (struct modelled_event){
        .leader = leader < 0 ? kernel.opened : leader, .open = true, .weight = attr->config};
    return kernel.opened++;
}

static int64_t read_events(int leader, uint64_t *out)
{
    enum { HEAD = 3 }; /* the size and two times */
    size_t size = 0;

    kernel.reads++;
    if (!kernel.events[leader].counting)
        return 0;
    for (int fd = 0; fd < kernel.opened; fd++)
        if (kernel.events[fd].open && kernel.events[fd].leader == leader)
            out[HEAD + size++] = kernel.events[fd].count;
    out[0] = size;
    out[1] = out[2] = 1;
    return (int64_t)((HEAD + size) * sizeof *out);
}

int64_t sys_call(int64_t number, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e,
                 uint64_t f)
{
    (void)c, (void)f;
    switch (number) {
    case SYS_perf_event_open:
        return open_event((const struct perf_event_attr *)a, (int)d);
    case SYS_read:
        return read_events((int)a, (uint64_t *)b);
    case SYS_mmap:
        return (int64_t)&kernel.events[e].page;
    case SYS_ioctl:
        schedule((int)a, b == PERF_EVENT_IOC_ENABLE && group_size((int)a) <= FREE_COUNTERS);
        return 0;
    default:
        ck_assert_int_eq(number, SYS_close);
        kernel.events[a].open = false;
        return 0;
    }
}

static void answer_rdpmc(int signal, siginfo_t *info, void *context)
{
    greg_t *const registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const struct modelled_event *const event = &kernel.events[registers[REG_RCX] - FIRST_COUNTER];
    uint64_t value = event->count - (uint64_t)event->page.offset;

    (void)signal, (void)info;
    if (kernel.switches_at_next_rdpmc) {
        kernel.switches_at_next_rdpmc = false;
        schedule(event->leader, true); /* after the counter was read, and before its offset is */
    }
    value &= (1ULL << WIDTH) - 1;
    registers[REG_RAX] = (uint32_t)value;
    registers[REG_RDX] = (greg_t)(value >> 32);
    registers[REG_RIP] += 2;
}

static void work(uint64_t units)
{
    for (int fd = 0; fd < kernel.opened; fd++)
        if (kernel.events[fd].counting)
            kernel.events[fd].count += units * kernel.events[fd].weight;
}

static void set_up(bool allows_rdpmc)
{
    const struct sigaction action = {.sa_sigaction = answer_rdpmc, .sa_flags = SA_SIGINFO};

    ck_assert_int_eq(sigaction(SIGSEGV, &action, NULL), 0);
    for (uint32_t i = 0; i < EVENT_COUNT; i++)
        shared.attrs[i] = (struct perf_event_attr){.type = PERF_TYPE_RAW, .config = i + 1};
    shared.plan = (struct plan){
        .events = {.offset = offsetof(__typeof__(shared), attrs), .count = EVENT_COUNT},
        .counts = {.offset = offsetof(__typeof__(shared), counts), .count = EVENT_COUNT},
        .has_clock = true,
        .first_job_event = EVENT_COUNT,
        .group_limit = MAX_GROUP_SIZE,
    };
    child.plan = &shared.plan;
    kernel.allows_rdpmc = allows_rdpmc;
    meter_set_up();
}

START_TEST(each_event_is_counted_once_beside_the_watchdog)
{
    uint32_t next_event = 0;

    set_up(_i > 0);
    ck_assert_uint_eq(meter_group_count(), 2);
    for (uint32_t index = 0; index < 2; index++) {
        const struct meter_group *const group = meter_start_group(index);

        ck_assert_uint_eq(group->size, index ? EVENT_COUNT - FREE_COUNTERS : FREE_COUNTERS);
        kernel.reads = 0;
        meter_begin();
        work(1000);
        kernel.switches_at_next_rdpmc = _i == 2;
        meter_end();
        ck_assert_int_eq(kernel.reads, kernel.allows_rdpmc ? 0 : 2);
        for (uint32_t i = 0; i < group->size; i++) {
            ck_assert_uint_eq(group->events[i], next_event++);
            ck_assert_uint_eq(meter_elapsed.counts[i], 1000ULL * next_event);
        }
        ck_assert(meter_stop_group());
    }
}

START_TEST(a_group_that_loses_the_pmu_is_void)
{
    set_up(_i);
    meter_start_group(0);
    meter_begin();
    ck_assert(!meter_is_lost());
    schedule(0, false);
    meter_end();
    ck_assert(meter_is_lost());
    ck_assert(!meter_stop_group());
}

Suite *test_suite(void)
{
    TCase *tests;
    Suite *const suite = suite_with_case("meter", &tests);

    /* By read, by rdpmc, and by rdpmc across a context switch. */
    tcase_add_loop_test(tests, each_event_is_counted_once_beside_the_watchdog, 0, 3);
    tcase_add_loop_test(tests, a_group_that_loses_the_pmu_is_void, 0, 2);
    return suite;
}
