/* Counts one execution. The code has run as it is, so its faults and results are those of a timed
 * job; now its copy runs from the same state, and has to end in the same state. */
#pragma once

#include "daemon/measure/count/rewrite.h"
#include "daemon/measure/once.h"

struct execution_request {
    struct station *station;
    const struct run_control *control;
    const struct once_request *plain; /* its snippet is the listing's code, or a call of it */
    const struct once_outcome *plain_outcome;
    const struct listing *listing;
    const struct rewriting *rewriting;
};

struct execution {
    struct once_outcome counted;
    const uint64_t *counters; /* the listing's, within counted */
    /* After a failure: the code branched to this offset, where the listing has no instruction. */
    bool missed;
    uint32_t missed_offset;
};

/* The caller frees out->counted, also on failure. */
bool execution_count(const struct execution_request *request, struct execution *out,
                     struct error *err);
