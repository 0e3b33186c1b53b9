/* Registers that a job can give a starting value. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum register_class {
    REGISTER_GENERAL, /* index in encoding order: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8... */
    REGISTER_FLAGS,   /* rflags */
    REGISTER_MXCSR,
    REGISTER_X87, /* st0 to st7, in the 80-bit format */
    REGISTER_MMX,
    REGISTER_VECTOR, /* xmm, ymm or zmm, by size */
    REGISTER_MASK,
    REGISTER_SEGMENT_BASE, /* index 0 is fs_base, 1 is gs_base */
};

enum { REGISTER_MAX_BYTES = 64, REGISTER_NAME_SIZE = 8 };

struct register_value {
    enum register_class class;
    uint8_t index;
    uint8_t size;                      /* of the register as it was named, in bytes */
    uint8_t bytes[REGISTER_MAX_BYTES]; /* little-endian, zero past size */
};

/* No two items share class and index. */
struct register_set {
    struct register_value *items;
    size_t count;
};

/* NULL if the set gives this register no value. */
const struct register_value *registers_find(const struct register_set *set,
                                            enum register_class class, uint8_t index);

/* Copies value into the set, in place of any that the register had. False when out of memory. */
bool registers_put(struct register_set *set, const struct register_value *value);

/* The form of a job's "registers" field: {"rax": "0x31"}. NULL when out of memory. */
json_t *registers_to_json(const struct register_set *set);

void registers_free(struct register_set *set);
