/* Registers that a job can give a starting value. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/number.h"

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

/* Fills out with the register of this name, in any case, and the value zero. The functions that
 * take err fill it with ERROR_INVALID and no pointer. */
bool register_lookup(const char *name, struct register_value *out, struct error *err);

/* As register_lookup, with a value that must fit and suit the register. A negative one is two's
 * complement at the named width. ah to bh come out as ax to bx. */
bool register_assign(const char *name, const struct number *number, struct register_value *out,
                     struct error *err);

/* In lower case, at the value's size. */
void register_name(const struct register_value *value, char name[REGISTER_NAME_SIZE]);

/* Copies value into the set, unless that register, or one that overlaps it, has a value. */
bool registers_add(struct register_set *set, const struct register_value *value, struct error *err);

/* NULL if the set gives this register no value. */
const struct register_value *registers_find(const struct register_set *set,
                                            enum register_class class, uint8_t index);

/* Copies value into the set, in place of any that the register had. False when out of memory. */
bool registers_put(struct register_set *set, const struct register_value *value);

/* The form of a job's "registers" field: {"rax": "0x31"}. NULL when out of memory. */
json_t *registers_to_json(const struct register_set *set);

void registers_free(struct register_set *set);
