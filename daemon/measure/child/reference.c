#include "daemon/measure/child/reference.h"

#include "daemon/measure/child/meter.h"

static float timing_overhead;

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

struct reference reference_measure(void)
{
    return chains_measure(time_loop, timing_overhead);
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
