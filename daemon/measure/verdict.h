/* Which samples count, what they say, and whether that can be trusted. Pure, and needs no C
 * library: the child asks it when to stop, and the daemon asks it again for the result. */
#pragma once

#include "daemon/measure/report.h"

/* Why a value is not stable. */
enum doubt {
    DOUBT_NONE,
    DOUBT_FEW_SAMPLES,
    DOUBT_DISTURBED,
    DOUBT_SHARED_CORE,
    DOUBT_SCATTERED,
    DOUBT_DRIFT,
    DOUBT_SHORT_PASS,
    DOUBT_MEMORY_WANDERED,
    DOUBT_STILL_LEARNING,
    DOUBT_LEARNED_PASS,
    DOUBT_MAIN_MEMORY,
};

enum { MIN_STABLE_SAMPLES = 5 };

struct verdict {
    struct estimate cycles;
    float ticks;
    uint32_t kept_count;
    enum doubt doubt;
    bool firm;    /* the interval is well within what is stable */
    bool precise; /* the interval is as tight as the plan asks */
};

/* Takes the report's sample_count samples, at least one and all finite. Writes the cycles of those
 * that count to kept, in the order taken. kept and scratch each hold sample_count values. */
struct verdict verdict_judge(const struct plan *plan, const struct report *report,
                             const struct sample *samples, float *kept, float *scratch);

/* Repetitions by which the long pass exceeds the short one. */
static inline uint64_t shape_difference(const struct shape *shape)
{
    return (uint64_t)(shape->long_copies - shape->short_copies) * shape->loops;
}
