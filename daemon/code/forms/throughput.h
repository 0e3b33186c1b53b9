/* The inverse throughput of an instruction, and its counts. */
#pragma once

#include "daemon/code/forms/latency.h"

struct throughput {
    struct finding finding; /* the job's counters follow its first measurement */
    uint32_t copies;
    bool has_breakers;
    bool counts_breakers; /* they could not be subtracted from the counters */
};

/* Measures those of the latencies that tell whether the copies are enough. The caller zeroes out
 * before, and frees its result after, also on failure. */
bool throughput_measure(const struct study *study, struct latencies *latencies,
                        struct throughput *out, struct error *err);

/* The "inverse_throughput" member of a result. NULL when out of memory. */
json_t *throughput_to_json(const struct throughput *throughput);
