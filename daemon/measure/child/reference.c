#include "daemon/measure/child/reference.h"

#include "daemon/measure/child/meter.h"
#include "proto/macros.h"

/* A turn of either chain takes TURN_CYCLES on every x86-64 core of the last fifteen years. The
 * additions are of registers, because some cores fold immediates as they rename. */
enum {
    TURN_CYCLES = 96,
    ADD_TURNS = 64,
    MULTIPLY_TURNS = 40,
    PROBE_OPERATIONS = 120, /* a turn, the loop's fused branch included */
    PROBE_TURNS = 112,
};

static float timing_overhead;

#define DEFINE_LOOP(name, copies, instruction)                                                     \
    __attribute__((noinline)) static void name(uint64_t turns)                                     \
    {                                                                                              \
        uint64_t value = 1;                                                                        \
        __asm__ volatile(".balign 64\n1: .rept %c3\n" instruction "\n.endr\ndec %1\njnz 1b"        \
                         : "+a"(value), "+c"(turns)                                                \
                         : "d"(3ULL), "i"(copies));                                                \
    }

DEFINE_LOOP(add_chain, TURN_CYCLES, "add %2, %0")
DEFINE_LOOP(multiply_chain, TURN_CYCLES / 3, "imul %k2, %k0")
DEFINE_LOOP(probe, PROBE_OPERATIONS - 1, "nopl (%2)")

/* Each loop runs one turn more than it is credited with; the overhead includes one too. */
static inline float time_loop(void (*loop)(uint64_t), uint64_t turns)
{
    meter_begin();
    loop(turns + 1);
    meter_end();
    return (float)meter_elapsed_clock() - timing_overhead;
}

void reference_set_up(void)
{
    float times[16];

    for (uint32_t i = 0; i < COUNT_OF(times); i++)
        times[i] = time_loop(add_chain, 0);
    statistics_sort(times, COUNT_OF(times));
    timing_overhead = statistics_middle_mean(times, COUNT_OF(times));
    reference_measure(); /* the first run fills caches */
}

struct reference reference_measure(void)
{
    const float probe_time = time_loop(probe, PROBE_TURNS);
    const float add_time = time_loop(add_chain, ADD_TURNS);
    const float multiply_time = time_loop(multiply_chain, MULTIPLY_TURNS);
    const float cycles_per_clock = ADD_TURNS * TURN_CYCLES / MAX_OF(add_time, 1);
    const float multiply_cycles = multiply_time * cycles_per_clock;

    return (struct reference){
        .cycles_per_clock = cycles_per_clock,
        .mismatch = __builtin_fabsf(multiply_cycles / (MULTIPLY_TURNS * TURN_CYCLES) - 1),
        .probe =
            (probe_time * cycles_per_clock + TURN_CYCLES) / ((PROBE_TURNS + 1) * PROBE_OPERATIONS),
    };
}

float reference_cycles_per_tick(void)
{
    uint64_t ticks = UINT64_MAX;

    for (int i = 0; i < 2; i++) {
        time_loop(add_chain, ADD_TURNS);
        ticks = MIN_OF(ticks, meter_elapsed.ticks);
    }
    return (ADD_TURNS + 1) * TURN_CYCLES / (float)MAX_OF(ticks, 1);
}
