/* Times a function of an image. */
#pragma once

#include "daemon/measure/call.h"
#include "daemon/measure/once.h"

/* A call on fresh arguments and a fresh image. */
struct first_call {
    struct address_range ranges[LIMIT_ARGUMENTS + 1]; /* all that it may write, but the stack */
    size_t range_count;
    struct once_outcome outcome;
    json_t *outputs; /* a result's "returned", "buffers" and "input" */
};

/* The caller frees out, also on failure. */
bool function_call_once(struct station *station, const struct call *call,
                        const struct job_controls *controls, const struct run_control *control,
                        struct first_call *out, struct error *err);

void function_free_call(struct first_call *call);

/* A first call on fresh arguments shows what the function returns and changes; then it is timed in
 * another process. Fills out as measure_snippet does, but for its code and code_hash. */
bool function_measure(struct station *station, const struct image *image, const struct job *job,
                      const struct counter_request *counters, const struct run_control *control,
                      struct result *out, struct error *err);
