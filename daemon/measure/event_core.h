/* What kind of core events are meant for. */
#pragma once

#include "daemon/measure/event_tables.h"

#define EVENT_CORE_DEVICES "/sys/bus/event_source/devices"

struct event_core {
    const struct event_family *family; /* NULL for a CPU without a table */
    const char *pmu_name;              /* the kernel's; NULL if it offers none for this core */
    uint32_t pmu_type;
    bool hybrid;        /* each type of core has its own PMU, which an event must name */
    bool unknown_model; /* the kernel knows only Intel's architectural events */
};

/* Of the core on which the calling thread runs. */
struct cpu_identity event_core_identity(void);

/* Looks for the PMU of cpu in a folder laid out as EVENT_CORE_DEVICES. */
struct event_core event_core_describe(const char *devices, int32_t cpu,
                                      struct cpu_identity identity);
