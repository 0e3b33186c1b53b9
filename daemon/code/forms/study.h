/* What the measurements of one instruction job share, and the timing of one snippet. */
#pragma once

#include "daemon/code/forms/instruction.h"
#include "daemon/code/forms/subject.h"

struct study {
    const struct subject *subject;
    const struct job *job;
    struct station *station;
    struct trip_times *trip_times;
    const struct run_control *control;
};

/* A value for one instruction: the first measurement of result, which timed its snippet. */
struct finding {
    struct result result;
    const char *bound; /* why the value is only an upper bound; NULL if it is exact */
};

/* No dependency between two instructions takes less; what does, was eliminated or is not there. */
#define ABOUT_ONE_CYCLE 0.9

/* Measures a snippet under the job's controls, again if it is not stable, and frees it. The
 * measurements are divided by copies. counters may be NULL. The caller zeroes out before, and frees
 * it after, also on failure. */
bool study_time(const struct study *study, struct snippet *snippet, uint32_t copies,
                const struct counter_request *counters, struct result *out, struct error *err);

/* value * factor + offset, for the interval and the samples too; never below zero. */
void study_rescale(struct measurement *measurement, double factor, double offset);

/* Whether two times differ by no more than their noise. */
bool study_agree(double a, double b);

/* Whether a is the shorter time, by more than that. */
static inline bool study_is_faster(double a, double b)
{
    return a < b && !study_agree(a, b);
}

static inline double finding_cycles(const struct finding *finding)
{
    return finding->result.measurements[0].per_snippet;
}

/* {"cycles", "bound", "why", "stable", "hex", "asm"}; NULL when out of memory. */
json_t *finding_to_json(const struct finding *finding);

/* The instructions of a result's code, on one line. NULL when out of memory. */
json_t *study_code_text(const struct result *result);

/* For a snippet that could not be built. Returns false. */
static inline bool study_unbuildable(struct error *err)
{
    error_set(err, ERROR_UNSUPPORTED,
              "no snippet can be encoded around this instruction; write one, as asm");
    return false;
}
