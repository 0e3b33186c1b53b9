/* The parts of a result that say what ran. Each returns NULL when out of memory. */
#pragma once

#include "daemon/measure/findings.h"
#include "daemon/measure/planner.h"

/* "start": the registers, the pages that were mapped, and the values placed in them. */
json_t *describe_start(const struct analysis *analysis, const struct findings *findings);

/* "method": the shape of a sample. */
json_t *describe_method(const struct plan *plan, const struct report *report);

/* "harness": a listing of the code around the snippet. */
json_t *describe_harness(const struct plan *plan, const struct report *report);
