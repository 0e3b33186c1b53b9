/* Counts one execution. The code first runs as it is, so its faults and results are those of a
 * timed run; then its copy runs from the same state, and has to end in the same state. */
#pragma once

#include "daemon/measure/count/rewrite.h"
#include "daemon/measure/once.h"

struct execution_request {
    struct station *station;
    const struct run_control *control;
    struct once_request plain; /* its snippet is the listing's code, or a call of it */
    const struct listing *listing;
    const struct rewriting *rewriting;
};

struct execution {
    struct once_outcome plain;
    struct once_outcome counted; /* its memory starts with the listing's counters */
    /* After a failure: the code branched to this offset, where the listing has no instruction. */
    bool missed;
    uint32_t missed_offset;
};

/* The caller frees out, also on failure. */
bool execution_count(const struct execution_request *request, struct execution *out,
                     struct error *err);

const uint64_t *execution_counters(const struct execution *execution);

void execution_free(struct execution *execution);
