/* The measured times of partners on one core. Safe from any thread. */
#pragma once

#include "daemon/code/forms/chain.h"
#include "daemon/code/forms/study.h"

/* What the partners of a chain's step take, in cycles. */
struct way_time {
    double least, most; /* most is INFINITY if nothing is known */
    bool stable;
    json_t *partners; /* [{"from", "to", "least", "most", "timed"}] */
};

/* Measures those that this core has not measured yet. The caller frees out->partners, also on
 * failure. */
bool trips_time_way(const struct study *study, const struct pair *pair, struct way_time *out,
                    struct error *err);
