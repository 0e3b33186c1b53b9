/* Turns a snippet into the plan that a child follows. */
#pragma once

#include "daemon/measure/core_model.h"
#include "daemon/measure/events.h"
#include "daemon/measure/fpu.h"
#include "daemon/measure/start.h"

/* What the core and the caller contribute. */
struct plan_setting {
    struct core_model model;
    uint64_t ticks_per_ms;
    float probe_limit;
    bool once; /* as in struct plan */
    const struct address_range *read_ranges;
    size_t read_range_count;
    struct stand_in stand_in;
};

/* The events to open, in the order that struct plan gives. */
struct plan_events {
    const struct event **items;
    uint32_t count, first_job_event, group_limit;
    bool has_clock;
};

/* A snippet with all that was learned of it. Borrows the snippet, and must not move. */
struct analysis {
    const struct snippet *snippet;
    struct decoding code, init;
    struct home code_home, init_home;
    struct facts facts;
    struct start starts[MAX_STARTS];
    uint32_t start_count;
    struct register_set fpu_registers;
    struct fpu_state fpu;
};

/* The caller frees out, also on failure. */
bool planner_analyse(const struct snippet *snippet, const struct core_model *model,
                     struct analysis *out, struct error *err);

void planner_free_analysis(struct analysis *analysis);

/* Returns the plan with its arrays, *size bytes that the caller frees; NULL on failure. */
struct plan *planner_build(const struct analysis *analysis, const struct plan_setting *setting,
                           const struct plan_events *events, bool looped, size_t *size,
                           struct error *err);
