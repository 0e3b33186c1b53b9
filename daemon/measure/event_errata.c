/* The right codes are those of Linux's lists, in tools/perf/pmu-events/arch/x86. */
#include "daemon/measure/event_errata.h"

#include <fnmatch.h>
#include <stdio.h>

#include "proto/macros.h"

#define SELECT_EVENT_AND_UNIT 0xffffULL
#define SELECT_COUNTER_MASK 0xff000000ULL

static const struct {
    const char *pattern;
    uint64_t config, config1;
} corrections[] = {
    {"ic[lx]::MEM_LOAD_MISC_RETIRED:UC:*", 0x04d4, 0},
    {"ic[lx]::TOPDOWN:BACKEND_BOUND_SLOTS:*", 0x02a4, 0},
    {"ic[lx]::TOPDOWN:BR_MISPREDICT_SLOTS:*", 0x08a4, 0},
    {"spr::ARITH:IDIV_ACTIVE:*", 0x010008b0, 0},
    {"spr::ARITH:INT_DIVIDER_ACTIVE:*", 0x010008b0, 0},
    {"spr::CPU_CLK_UNHALTED:THREAD:*", 0x003c, 0},
    {"spr::INT_MISC:UNKNOWN_BRANCH_CYCLES:*", 0x40ad, 7},
    {"spr::TOPDOWN:BACKEND_BOUND_SLOTS:*", 0x02a4, 0},
    {"spr::TOPDOWN:BAD_SPEC_SLOTS:*", 0x04a4, 0},
    {"spr::TOPDOWN:BR_MISPREDICT_SLOTS:*", 0x08a4, 0},
    {"spr::TOPDOWN:MEMORY_BOUND_SLOTS:*", 0x10a4, 0},
    {"spr::UOPS_RETIRED:MS:*", 0x04c2, 8},
};

void event_errata_apply(const char *full_name, struct event *event)
{
    struct perf_event_attr *const attr = &event->attr;

    if (fnmatch("*::MEM_TRANS_RETIRED:*", full_name, 0) == 0)
        snprintf(event->unavailable, sizeof event->unavailable,
                 "this event works only when it is sampled, and events are only counted");
    for (size_t i = 0; i < COUNT_OF(corrections); i++) {
        if (fnmatch(corrections[i].pattern, full_name, 0) != 0)
            continue;
        /* A counter mask that the name states is kept. */
        const uint64_t mended = attr->config & SELECT_COUNTER_MASK
                                    ? SELECT_EVENT_AND_UNIT
                                    : SELECT_EVENT_AND_UNIT | SELECT_COUNTER_MASK;
        attr->config = (attr->config & ~mended) | (corrections[i].config & mended);
        attr->config1 = corrections[i].config1;
    }
}
