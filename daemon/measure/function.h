/* Times a function of an image. */
#pragma once

#include "daemon/measure/call.h"
#include "daemon/measure/measure.h"

/* A first call on fresh arguments shows what the function returns and changes; then it is timed in
 * another process. Fills out as measure_snippet does, but for its code and code_hash. */
bool function_measure(struct station *station, const struct image *image, const struct job *job,
                      const struct counter_request *counters, const struct run_control *control,
                      struct result *out, struct error *err);
