/* Measures a function in several processes. Its time depends on which physical pages its buffers
 * get and on how the branch predictor settles; within one process every sample agrees on that. */
#pragma once

#include "daemon/measure/measure.h"

/* As measure_snippet. Gives the middle result, with an interval that spans all of them; it is
 * stable only if they agree. */
bool consensus_measure(struct station *station, const struct snippet *snippet,
                       const struct counter_request *counters, const struct run_control *control,
                       struct result *out, struct error *err);
