/* The oracle for counts: runs code in this process, an instruction at a time. Only for code that
 * the tests write themselves. Any failure aborts. */
#pragma once

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

/* An entry for each byte of the code. */
struct steps {
    const uint8_t *code;
    size_t size;
    uint64_t *counts;
    uint64_t *masked_lanes; /* active ones, of the instructions that have an AVX-512 mask */
    uint64_t total;
};

struct steps stepper_create(const void *code, size_t size);
void stepper_free(struct steps *steps);

/* Calls entry, which may change any register but rsp, and adds what it executes within the code.
 * Returns its rax. */
uint64_t stepper_call(struct steps *steps, const void *entry, uint64_t argument);

/* Requires that a listed instruction of result.counts is as the one at offset was stepped. */
void stepper_require_same(const struct steps *steps, size_t offset, const json_t *instruction);
