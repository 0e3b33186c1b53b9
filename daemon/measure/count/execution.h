/* Counts one execution by running the copy. The original runs as well: to explain a fault as a
 * timed job would, and to check that the copy ends in the same state. */
#pragma once

#include "daemon/measure/count/rewrite.h"
#include "daemon/measure/once.h"

struct execution_request {
    struct station *station;
    const struct run_control *control;
    const struct once_request *plain; /* its snippet is the listing's code, or a call of it */
    const struct listing *listing;
    const struct rewriting *rewriting;
};

struct execution {
    struct once_outcome counted; /* as for the plain request */
    uint64_t *counters;          /* the listing's */
    /* After a failure: the code branched to this offset, where the listing has no instruction. */
    bool missed;
    uint32_t missed_offset;
};

/* The caller frees out->counted and out->counters, also on failure. */
bool execution_count(const struct execution_request *request, struct execution *out,
                     struct error *err);
