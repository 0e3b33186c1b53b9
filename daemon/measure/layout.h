/* The machine code around a snippet. Pure, and needs no C library: the child runs what this writes,
 * and the daemon writes it again to show it. */
#pragma once

#include <stddef.h>

#include "daemon/measure/plan.h"

/* A sample times the short and the long body, `passes` times each, and subtracts. */
struct shape {
    uint32_t short_copies, long_copies;
    uint32_t loops;
    uint32_t passes;
    uint32_t placement; /* its bits choose the gaps between the pieces of code; 0 leaves none */
};

enum body_kind { BODY_LONG, BODY_SHORT, BODY_EMPTY, BODY_INIT, BODY_COUNT };

/* Offsets from the plan's code address. The entry comes last, so that the first copy can stand at
 * the very address that a job names. */
struct body {
    uint32_t copies;
    uint32_t start;          /* the copies */
    uint32_t tail, tail_end; /* the loop and the exit */
    uint32_t entry;
    uint32_t end;
};

struct layout {
    struct body bodies[BODY_COUNT];
};

/* All that the code needs beside the snippet's registers; it is reached relative to RIP. */
struct harness_control {
    uint64_t loops_left;
    uint64_t saved_rcx;
    uint64_t snippet_rsp;
    uint64_t begin_timing, end_timing; /* addresses in enter.S */
    uint64_t begin_init, end_init;
    uint64_t stand_in;
};

/* Bytes that layout_write needs at most, in whole pages. */
uint64_t layout_capacity(uint64_t code_size, uint64_t init_size, uint32_t unroll,
                         uint32_t alignment_offset);

uint64_t layout_control_address(const struct plan *plan);

/* Writes code that runs at the plan's code address into out, which holds its code_capacity. */
void layout_write(const struct plan *plan, const struct shape *shape, uint8_t *out,
                  struct layout *layout);

/* The nearest count, not above copies, that fills whole dispatch groups of 4, 6 and 8. */
uint32_t layout_round_copies(uint32_t copies);
