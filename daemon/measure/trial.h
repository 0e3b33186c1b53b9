/* One child's work on a snippet, from the plan to the result. */
#pragma once

#include "daemon/measure/tally.h"
#include "daemon/sandbox/runner.h"

struct trial {
    struct runner *runner;
    struct plan_setting setting;
    const struct analysis *analysis;
    const struct tally *tally;
    const struct run_control *control;
    bool looped;
};

/* Fills all of out but its code and cpu; the caller frees it, also on failure. *probe is the median
 * of the probes that ran between the samples. */
bool trial_run(const struct trial *trial, struct result *out, float *probe, struct error *err);
