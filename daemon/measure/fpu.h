/* The starting state of the x87, MMX, vector and mask registers. */
#pragma once

#include "daemon/measure/facts.h"
#include "daemon/measure/snippet.h"

enum { FPU_IMAGE_CAPACITY = 4096 };

struct fpu_state {
    uint8_t image[FPU_IMAGE_CAPACITY]; /* in XSAVE's standard format */
    uint32_t image_size;               /* 0 if neither the code nor the job needs any of it */
    uint64_t components;               /* to restore; 0 on a CPU without XSAVE */
    uint32_t max_repetitions;          /* before the x87 stack runs over or dry; 0 for any number */
};

/* Adds to used the value of each register that the code uses or the job gives. Fails if the job
 * gives a register that this CPU lacks. */
bool fpu_choose(const struct snippet *snippet, const struct facts *facts, struct fpu_state *out,
                struct register_set *used, struct error *err);

/* The size of the elements with which to fill what has no type of its own. */
uint8_t fpu_float_bytes(const struct facts *facts);

/* Fills size bytes with 1.0 in elements of float_bytes: 2, 4, 8 or 10. Products and quotients of
 * ones never decay to denormals. */
void fpu_write_ones(void *out, size_t size, uint8_t float_bytes);
