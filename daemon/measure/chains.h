/* Code of known cost, timed between samples to show the core's frequency and who else uses it.
 * Needs no C library. */
#pragma once

#include "daemon/measure/statistics.h"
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

/* By this fraction, chains that agree can differ. */
#define CHAIN_TOLERANCE 0.025F

struct reference {
    float cycles_per_clock; /* from a chain of additions */
    float mismatch;         /* by what fraction a chain of multiplications disagrees */
    float probe;            /* cycles an operation, of code that fills the core's whole width */
};

static inline uint64_t fenced_ticks(void)
{
    uint32_t low, high;

    __asm__ volatile("lfence; rdtsc; lfence" : "=a"(low), "=d"(high) : : "memory");
    return (uint64_t)high << 32 | low;
}

/* How far the clock goes while the loop runs. */
typedef float chain_timer(void (*loop)(uint64_t turns), uint64_t turns);

/* The registers that the instruction changes, beside rax, follow it. */
#define DEFINE_LOOP(name, copies, instruction, ...)                                                \
    __attribute__((noinline, unused)) static void name(uint64_t turns)                             \
    {                                                                                              \
        uint64_t value = 1;                                                                        \
        __asm__ volatile(".balign 64\n1: .rept %c3\n" instruction "\n.endr\ndec %1\njnz 1b"        \
                         : "+a"(value), "+c"(turns)                                                \
                         : "d"(3ULL), "i"(copies)                                                  \
                         : __VA_ARGS__);                                                           \
    }

DEFINE_LOOP(chain_add, TURN_CYCLES, "add %2, %0")
DEFINE_LOOP(chain_multiply, TURN_CYCLES / 3, "imul %k2, %k0")
DEFINE_LOOP(chain_probe, PROBE_OPERATIONS - 1, "nopl (%2)")

/* The cost of timing, and of one turn: each loop runs one more than it is credited with. */
static inline float chains_overhead(chain_timer *time_loop)
{
    float times[16];

    for (uint32_t i = 0; i < COUNT_OF(times); i++)
        times[i] = time_loop(chain_add, 1);
    statistics_sort(times, COUNT_OF(times));
    return statistics_middle_mean(times, COUNT_OF(times));
}

static inline struct reference chains_measure(chain_timer *time_loop, float overhead)
{
    /* The code under test may have pushed these out of the caches. */
    chain_multiply(1);
    chain_add(1);
    chain_probe(2);

    const float probe_time = time_loop(chain_probe, PROBE_TURNS + 1) - overhead;
    const float add_time = time_loop(chain_add, ADD_TURNS + 1) - overhead;
    const float multiply_time = time_loop(chain_multiply, MULTIPLY_TURNS + 1) - overhead;
    const float by_additions = ADD_TURNS * TURN_CYCLES / MAX_OF(add_time, 1);
    const float ratio = MAX_OF(multiply_time, 1) * by_additions / (MULTIPLY_TURNS * TURN_CYCLES);
    /* A busy sibling can slow the additions by a fifth. Nothing makes a chain faster. */
    const float cycles_per_clock =
        ratio < 1 - CHAIN_TOLERANCE ? by_additions / ratio : by_additions;

    return (struct reference){
        .cycles_per_clock = cycles_per_clock,
        .mismatch = __builtin_fabsf(ratio - 1),
        .probe =
            (probe_time * cycles_per_clock + TURN_CYCLES) / ((PROBE_TURNS + 1) * PROBE_OPERATIONS),
    };
}

/* What the references before and after a sample say of the time between them. */
static inline struct reference chains_between(const struct reference *before,
                                              const struct reference *after)
{
    const float change = __builtin_fabsf(before->cycles_per_clock / after->cycles_per_clock - 1);
    const float mismatch = MAX_OF(before->mismatch, after->mismatch);

    return (struct reference){
        .cycles_per_clock = (before->cycles_per_clock + after->cycles_per_clock) / 2,
        .mismatch = MAX_OF(mismatch, change),
        .probe = MAX_OF(before->probe, after->probe),
    };
}
