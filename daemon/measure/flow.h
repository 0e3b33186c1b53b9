/* Follows the starting values of registers and memory through a snippet, to learn which must be
 * pointers, which are better small, and where the snippet loads them from. It ignores branches and
 * knows few instructions, so it only guesses; the child checks each guess by running it. Pure. */
#pragma once

#include "daemon/measure/facts.h"
#include "daemon/measure/home.h"
#include "daemon/measure/plan.h"

/* A source is a starting value: first the registers, then loads in the order of their running. */
enum { MAX_SOURCES = 64, MAX_FLOAT_LOADS = 64, MAX_ACCESSES = 64, NO_SOURCE = -1 };

typedef uint64_t source_set;

struct step {
    struct instruction instruction;
    bool has_target;
    uint64_t target; /* of a RIP-relative operand */
};

/* The first instructions of init and of the code. */
struct flow_program {
    struct step *steps;
    uint32_t init_count, count;
    bool computes_floats;
};

struct flow_input {
    uint64_t values[MAX_SOURCES];
    source_set constants; /* the job's own, and too small to be pointers */
    source_set pointers;  /* known to be, which settles the sum of two sources */
};

struct load {
    uint64_t address; /* 0 if not known, or not in the first repetition */
    uint8_t size;
    uint8_t float_bytes; /* 0 if the load itself does not tell */
    int8_t through;      /* the source that points to it */
};

/* A memory operand of the code. */
struct access {
    uint64_t address; /* in the first repetition */
    uint64_t stride;  /* from there to the second; wraps */
};

struct flow {
    source_set pointers, sole_pointers; /* the latter make an address with nothing added */
    source_set offsets;                 /* added to a pointer, or counting a string operation */
    source_set divisors, dividends, dividend_highs;
    source_set kept; /* registers that, after a repetition, still point where they did, or near */
    source_set shifted;
    uint8_t shifts[MAX_SOURCES]; /* bytes to add, so that an aligned access is aligned */

    struct load loads[MAX_SOURCES]; /* by source */
    uint32_t source_count;
    struct load float_loads[MAX_FLOAT_LOADS];
    uint32_t float_load_count;
    struct access accesses[MAX_ACCESSES];
    uint32_t access_count;
    bool has_unknown_access;
};

/* False when out of memory. Free with free(out->steps). */
bool flow_prepare(const struct home *init, const struct home *code, const struct facts *facts,
                  struct flow_program *out);

/* Runs init once and the code twice. */
void flow_run(const struct flow_program *program, const struct flow_input *input, struct flow *out);

static inline source_set source_bit(int source)
{
    return source == NO_SOURCE ? 0 : 1ULL << source;
}
