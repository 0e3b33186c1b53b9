/* Mode decode: runs the job's code as another mode would, then times the decoding of it. */
#pragma once

#include "daemon/pool/execute.h"

/* As execute_job. */
bool decode_job_execute(const struct toolchain *tools, struct station *station,
                        struct trip_times *trip_times, const struct job *job,
                        const struct run_control *control, struct result *out, struct error *err);
