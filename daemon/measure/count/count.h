/* Mode count: how often each instruction of a snippet or a function runs. */
#pragma once

#include "daemon/measure/image.h"
#include "daemon/measure/measure.h"

/* Both fill out, whose one measurement is "instructions" and whose details hold "counts". The
 * caller zeroes out before, and frees it after, also on failure. */

bool count_snippet(struct station *station, const struct snippet *snippet,
                   const struct run_control *control, struct result *out, struct error *err);

/* Calls the image's entry once with each of the job's argument sets, on a fresh image. */
bool count_function(struct station *station, const struct image *image, const struct job *job,
                    const struct run_control *control, struct result *out, struct error *err);
