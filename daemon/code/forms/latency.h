/* The latencies of an instruction. */
#pragma once

#include "daemon/code/forms/chain.h"
#include "daemon/code/forms/study.h"

struct pair_latency {
    bool tried;
    struct finding finding; /* without measurements if the chain could not be timed */
    double chain_cycles;    /* of one step, partners included */
    double at_least;
    uint32_t steps;
    json_t *partners, *error;
};

struct latencies {
    struct pair pairs[MAX_PAIRS];
    struct pair_latency times[MAX_PAIRS];
    size_t count;
};

/* Lists the pairs, and measures none. */
void latency_begin(const struct subject *subject, struct latencies *out);

void latency_free(struct latencies *latencies);

/* Measures a pair unless that was done. A chain that faults is noted and is no failure. */
bool latency_measure_pair(const struct study *study, struct latencies *latencies, size_t index,
                          struct error *err);

/* Measures all pairs. One whose chain is no slower than the throughput is marked as a bound. */
bool latency_measure_all(const struct study *study, double inverse_throughput,
                         struct latencies *latencies, struct error *err);

/* The index of the headline; or -1, with the reason. */
int latency_headline(const struct subject *subject, const struct latencies *latencies,
                     const char **reason);

/* Why a pair that could have been the headline is not stable, or NULL. */
const char *latency_doubt(const struct latencies *latencies, int headline);

/* The "latency" member of a result. NULL when out of memory. */
json_t *latency_to_json(const struct subject *subject, const struct latencies *latencies,
                        int headline);
