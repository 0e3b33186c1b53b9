#include "daemon/measure/child/reference.h"

#include "daemon/measure/child/child.h"
#include "daemon/measure/child/meter.h"

enum { VECTOR_TURNS = 24 };

static float timing_overhead;

DEFINE_LOOP(chain_vector, TURN_CYCLES, "paddd %%xmm1, %%xmm0", "xmm0")

static inline float time_loop(void (*loop)(uint64_t), uint64_t turns)
{
    meter_begin();
    loop(turns);
    meter_end();
    return (float)meter_elapsed_clock();
}

void reference_set_up(void)
{
    timing_overhead = chains_overhead(time_loop);
    reference_measure(); /* the first run fills caches */
}

/* Zen 4 throttles its vector units alone at times, by an eighth and for seconds.
 * An addition takes one or two whole cycles otherwise. Half the error counts, since this
 * chain is short and fills its scheduler slowly. */
static float vector_mismatch(float cycles_per_clock)
{
    const float cycles = (time_loop(chain_vector, VECTOR_TURNS + 1) - timing_overhead) *
                         cycles_per_clock / TURN_CYCLES;
    const float whole = cycles < 1.5F * VECTOR_TURNS ? 1 : 2;

    /* The overhead holds a turn of one cycle an instruction. */
    return __builtin_fabsf((cycles + 1) / (whole * (VECTOR_TURNS + 1)) - 1) / 2;
}

struct reference reference_measure(void)
{
    struct reference reference = chains_measure(time_loop, timing_overhead);

    if (child.plan->fpu_image.count || child.plan->is_call) {
        const float mismatch = vector_mismatch(reference.cycles_per_clock);
        reference.mismatch = MAX_OF(reference.mismatch, mismatch);
    }
    return reference;
}

float reference_cycles_per_tick(void)
{
    uint64_t ticks = UINT64_MAX;

    for (int i = 0; i < 2; i++) {
        time_loop(chain_add, ADD_TURNS + 1);
        ticks = MIN_OF(ticks, meter_elapsed.ticks);
    }
    return (ADD_TURNS + 1) * TURN_CYCLES / (float)MAX_OF(ticks, 1);
}
