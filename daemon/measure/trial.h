/* One child's work on a snippet, from the plan to the result. */
#pragma once

#include "daemon/measure/tally.h"
#include "daemon/measure/verdict.h"
#include "daemon/sandbox/runner.h"

struct trial {
    struct runner *runner;
    struct plan_setting setting;
    const struct analysis *analysis;
    const struct tally *tally;
    const struct run_control *control;
    bool looped;
};

/* A trial on the station's core, with no loop. */
struct trial station_trial(const struct station *station, const struct analysis *analysis,
                           const struct tally *tally, const struct run_control *control);

/* Plans and runs it. Returns the plan, which the caller frees; or NULL with the job's error. The
 * caller frees the findings either way. */
struct plan *trial_execute(const struct trial *trial, struct findings *findings, struct error *err);

/* Fills all of out but its code and cpu; the caller frees it, also on failure. *probe is the median
 * of the probes that ran between the samples. */
bool trial_run(const struct trial *trial, struct result *out, float *probe, struct error *err);

/* A result's "unstable"; NULL for DOUBT_NONE. */
const char *trial_doubt_reason(enum doubt doubt);
