/* Measures a benchmark's two sides in turns until its items are decided. */
#pragma once

#include "daemon/history/item.h"

enum side_name { SIDE_BASE, SIDE_HEAD };

struct round_runner {
    /* Measures one side in a sandbox run of its own, as execute_job does. */
    bool (*run)(void *context, enum side_name side, struct result *out, struct error *err);
    void *context;
    uint32_t sharers; /* the most pairs of one comparison that take turns on its core */
    /* The core's own, and at first 0: when its waits for an idle sibling thread are paid off. */
    _Atomic int64_t *waits_paid_us;
};

/* Closes every open item. family_size is the number of values in the whole comparison. If a run
 * fails, that decides them, and its error's code is returned; else ERROR_NONE. */
enum error_code rounds_decide(const struct round_runner *runner, struct item *items, size_t count,
                              uint32_t family_size);
