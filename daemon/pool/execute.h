/* Runs one job, whatever its kind. */
#pragma once

#include "daemon/code/forms/instruction.h"
#include "daemon/code/source.h"
#include "daemon/measure/measure.h"

/* Blocks until the job has ended. The caller zeroes out before, and frees it after, also on
 * failure. */
bool execute_job(struct assembler *assembler, struct station *station,
                 struct trip_times *trip_times, const struct job *job,
                 const struct run_control *control, struct result *out, struct error *err);
