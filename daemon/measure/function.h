/* Times a function of an image. */
#pragma once

#include "daemon/measure/call.h"
#include "daemon/measure/once.h"

/* Does what once_run does, in a way of its own. */
typedef bool once_runner(void *context, const struct once_request *request,
                         struct once_outcome *out, struct error *err);

/* Has run make one call on fresh arguments. Returns a result's "returned", "buffers" and "input";
 * NULL on failure. */
json_t *function_call_once(const struct call *call, const struct job_controls *controls,
                           once_runner *run, void *context, struct error *err);

/* A first call on fresh arguments shows what the function returns and changes; then it is timed in
 * another process. Fills out as measure_snippet does, but for its code and code_hash. */
bool function_measure(struct station *station, const struct image *image, const struct job *job,
                      const struct counter_request *counters, const struct run_control *control,
                      struct result *out, struct error *err);
