/* Times Zydis's decoder. Decoding runs none of the code, so the daemon's own thread does it, on a
 * core that the runner has lent. The clock is always the TSC, scaled by the chains. */
#pragma once

#include "daemon/sandbox/runner.h"
#include "proto/job.h"
#include "proto/result.h"

struct decoder_time {
    struct measurement cycles; /* to decode all of the code once; the caller frees its samples */
    double nanoseconds;
    const char *unstable; /* why; NULL if it is stable */
};

/* code is whole instructions, all known to Zydis. Of the controls, those of sampling apply. */
bool decoder_time_take(struct runner *runner, uint64_t ticks_per_ms, float probe_limit,
                       const struct bytes *code, const struct job_controls *controls,
                       const struct run_control *control, struct decoder_time *out,
                       struct error *err);
