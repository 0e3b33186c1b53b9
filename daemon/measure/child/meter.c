/* Compiled without vector registers: it runs while they hold the snippet's values. */
#include "daemon/measure/child/meter.h"

#include "daemon/measure/address_map.h"
#include "daemon/measure/chains.h"
#include "daemon/measure/child/child.h"
#include "daemon/sandbox/runner/sys.h"
#include "proto/limits.h"

enum { MAX_EVENTS = LIMIT_COUNTERS + 64 };

#define COUNTER_PAGES_ADDRESS (SANDBOX_END_ADDRESS - (uint64_t)MAX_EVENTS * PAGE_BYTES)

typedef const volatile struct perf_event_mmap_page *counter_page;

struct group {
    struct meter_group members;
    int leader;
    counter_page pages[MAX_GROUP_SIZE]; /* NULL where rdpmc is not to be had */
};

/* What read gives for the leader. */
struct group_values {
    uint64_t size, time_enabled, time_running;
    uint64_t counts[MAX_GROUP_SIZE];
};

struct meter_reading meter_elapsed;

static struct {
    const struct group *counting;
    bool lost;
    struct meter_reading begin;
    uint32_t group_count;
} meter;

PLACED(sparse_head) static struct group groups[MAX_EVENTS + 1];

/* A pinned group that does not get the PMU reads as the end of a file. */
static bool read_group(const struct group *group, uint64_t *counts)
{
    struct group_values values = {0};

    if (SYS(read, group->leader, &values, sizeof values) <= 0 ||
        values.size != group->members.size || values.time_running != values.time_enabled)
        return false;
    for (uint32_t i = 0; i < group->members.size; i++)
        counts[i] = values.counts[i];
    return true;
}

static bool read_directly(counter_page page, uint64_t *count)
{
    uint32_t sequence;

    if (!page)
        return false;
    do {
        sequence = page->lock;
        const uint32_t index = page->index;
        if (!page->cap_user_rdpmc || !index)
            return false;
        const int unused_bits = 64 - page->pmc_width;
        uint32_t low, high;
        __asm__ volatile("lfence; rdpmc" : "=a"(low), "=d"(high) : "c"(index - 1) : "memory");
        const int64_t raw = (int64_t)(((uint64_t)high << 32 | low) << unused_bits) >> unused_bits;
        *count = (uint64_t)page->offset + (uint64_t)raw;
    } while (page->lock != sequence);
    return true;
}

/* The leader is read nearest to the snippet, so that the others' reading is not in its count. */
static void read_counts(uint64_t *counts, bool leader_first)
{
    const struct group *const group = meter.counting;
    const uint32_t size = group->members.size;

    for (uint32_t step = 0; step < size; step++) {
        const uint32_t i = leader_first ? step : size - 1 - step;
        if (!read_directly(group->pages[i], &counts[i])) {
            meter.lost |= !read_group(group, counts);
            return;
        }
    }
}

void meter_begin(void)
{
    __asm__ volatile("mfence" : : : "memory");
    read_counts(meter.begin.counts, false);
    meter.begin.ticks = fenced_ticks();
}

void meter_end(void)
{
    meter_elapsed.ticks = fenced_ticks() - meter.begin.ticks;
    read_counts(meter_elapsed.counts, true);
    for (uint32_t i = 0; i < meter.counting->members.size; i++)
        meter_elapsed.counts[i] -= meter.begin.counts[i];
}

bool meter_counts_cycles(void)
{
    return groups[0].members.size > 0;
}

uint64_t meter_elapsed_clock(void)
{
    return meter_counts_cycles() ? meter_elapsed.counts[0] : meter_elapsed.ticks;
}

uint32_t meter_group_count(void)
{
    return meter.group_count;
}

const struct meter_group *meter_start_group(uint32_t index)
{
    const struct group *const group = &groups[index];

    meter.counting = group;
    meter.lost = group->members.size && SYS(ioctl, group->leader, PERF_EVENT_IOC_ENABLE) < 0;
    return &group->members;
}

bool meter_stop_group(void)
{
    const struct group *const group = meter.counting;
    uint64_t counts[MAX_GROUP_SIZE];

    if (!group->members.size)
        return true;
    meter.lost |= !read_group(group, counts);
    SYS(ioctl, group->leader, PERF_EVENT_IOC_DISABLE);
    return !meter.lost;
}

bool meter_is_lost(void)
{
    return meter.lost;
}

void meter_give_up_cycles(void)
{
    groups[0].members.size = 0;
    meter.lost = false;
}

static const struct perf_event_attr *event_attr(uint32_t event)
{
    return &PLAN_ARRAY(child.plan, const struct perf_event_attr, child.plan->events)[event];
}

static counter_page map_counter_page(uint32_t event, int64_t fd)
{
    const int64_t address = SYS(mmap, COUNTER_PAGES_ADDRESS + (uint64_t)event * PAGE_BYTES,
                                PAGE_BYTES, PROT_READ, MAP_SHARED | MAP_FIXED_NOREPLACE, fd);
    return address < 0 ? NULL : (counter_page)address;
}

/* Adds the event to the last group, if the group still gets the PMU with it. Opening does not show
 * that, since the kernel then overlooks counters that others hold, such as its watchdog. */
static bool join_last_group(uint32_t event)
{
    struct group *const group = &groups[meter.group_count - 1];
    struct count *const count = &PLAN_ARRAY(child.plan, struct count, child.plan->counts)[event];
    const uint32_t position = group->members.size;
    struct perf_event_attr attr = *event_attr(event);

    attr.pinned = attr.disabled = position == 0;
    attr.read_format =
        PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    const int64_t fd = SYS(perf_event_open, &attr, 0, -1, position ? group->leader : -1);
    if (fd < 0) {
        *count = (struct count){.state = COUNT_NOT_OPENED, .open_errno = (int32_t)-fd};
        return false;
    }
    if (position == 0)
        group->leader = (int)fd;
    group->members.events[group->members.size++] = (uint16_t)event;

    meter_start_group(meter.group_count - 1);
    if (!meter_stop_group()) {
        SYS(close, fd);
        group->members.size--;
        count->state = COUNT_NOT_SCHEDULED;
        return false;
    }
    group->pages[position] = map_counter_page(event, fd);
    count->state = COUNT_NOT_READ;
    return true;
}

/* A software event would make its whole group be read through the kernel. */
static bool may_join(const struct meter_group *group, uint32_t event)
{
    const uint32_t first_job_event = child.plan->first_job_event;
    const uint32_t leader = group->events[0];

    return group->size > 0 && group->size < MIN_OF(child.plan->group_limit, MAX_GROUP_SIZE) &&
           (leader < first_job_event) == (event < first_job_event) &&
           (event_attr(leader)->type == PERF_TYPE_SOFTWARE) ==
               (event_attr(event)->type == PERF_TYPE_SOFTWARE);
}

void meter_set_up(void)
{
    const struct plan *const plan = child.plan;

    meter.group_count = 1;
    if (plan->has_clock)
        join_last_group(0);
    for (uint32_t event = plan->has_clock; event < plan->events.count; event++) {
        if (may_join(&groups[meter.group_count - 1].members, event) && join_last_group(event))
            continue;
        meter.group_count++;
        if (!join_last_group(event))
            meter.group_count--;
    }
}
