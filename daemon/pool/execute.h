/* Runs or describes one job, whatever its kind. */
#pragma once

#include "daemon/code/forms/instruction.h"
#include "daemon/code/object.h"
#include "daemon/code/source.h"
#include "daemon/measure/measure.h"

/* The confined programs that make machine code of a job. */
struct toolchain {
    struct assembler *assembler;
    struct linker *linker;
};

/* Blocks until the job has ended. The caller zeroes out before, and frees it after, also on
 * failure. */
bool execute_job(const struct toolchain *tools, struct station *station,
                 struct trip_times *trip_times, const struct job *job,
                 const struct run_control *control, struct result *out, struct error *err);

/* The body of POST /v1/inspect; NULL with a job error. Runs none of the job's code. */
json_t *execute_inspection(const struct toolchain *tools, const struct job *job, struct error *err);
