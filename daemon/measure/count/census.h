/* Adds up the counters of a job's runs, and turns them into a result's "counts". Pure. */
#pragma once

#include "daemon/measure/count/listing.h"

/* Borrows the listing. */
struct census {
    const struct listing *listing;
    uint64_t *counters; /* over all runs */
    uint64_t total;
    json_t *invocations;
};

/* False when out of memory. The caller frees out either way. */
bool census_create(const struct listing *listing, struct census *out);

/* Accepts a zeroed census. */
void census_free(struct census *census);

/* The instructions that one run executed; 0 unless a run could have left these counters. */
uint64_t census_total(const struct listing *listing, const uint64_t *counters);

/* Adds the counters of one run, which are not trusted, and its totals as an invocation. */
bool census_add(struct census *census, const uint64_t *counters, struct error *err);

/* The first instruction that ran and whose result differs from run to run, or NULL. */
const struct listed *census_find_unrepeatable(const struct listing *listing,
                                              const uint64_t *counters);

/* NULL on failure. */
json_t *census_to_json(const struct census *census, struct error *err);

/* The instruction's text. A branch's target is an offset in its own function, or another's name. */
json_t *census_text(const struct count_program *program, uint32_t offset);
