/* Which jobs of a batch measure the same, and which repeats do not. Pure and deterministic. */
#pragma once

#include "daemon/store/readings.h"

struct analysis_terms {
    struct reading_keys keys;
    double tolerance;
    uint32_t min_points; /* as in struct density_input */
    bool only_stable;
};

/* Prints the members of an Analysis from "tolerance" on. False when out of memory. */
bool analysis_print(const struct readings *readings, const struct analysis_terms *terms, FILE *out);
