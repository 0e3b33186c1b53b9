/* What a snippet's instructions ask of the harness. Pure. */
#pragma once

#include "daemon/measure/decode.h"

enum { VECTOR_COUNT = 32, X87_COUNT = 8 };

/* Heights of the x87 stack, relative to that at the start. */
struct x87_use {
    int32_t needed; /* entries that must be there already */
    int32_t peak;
    int32_t height; /* at the end */
};

struct facts {
    uint32_t instruction_count; /* of the code; 0 if it is opaque */
    uint32_t branch_count;      /* in init and the code */
    bool reads_old_flags;       /* other than the carry, before it has written them */
    bool reads_memory, writes_memory;
    bool bypasses_caches; /* the code flushes a line, or stores past them */
    bool moves_segments;
    bool chooses_branches; /* has a conditional or indirect one */

    bool uses_fpu; /* any x87, MMX, vector or mask state */
    bool uses_x87, uses_mmx, uses_masks;
    uint8_t vector_bytes;    /* of the widest */
    uint32_t vectors_used;   /* a bit each */
    uint32_t vector_indexes; /* those that index a gather or scatter */
    /* Size of the floating-point elements first computed with, in all and per register; or 0. */
    uint8_t float_bytes, vector_float_bytes[VECTOR_COUNT];
    struct x87_use x87_after_init, x87; /* the second goes on from the first */
};

struct facts facts_gather(const struct decoding *init, const struct decoding *code);

/* Of the floating-point elements with which the operand is computed: 2, 4, 8 or 10; else 0. */
uint8_t facts_float_bytes(const struct instruction *instruction,
                          const ZydisDecodedOperand *operand);

/* Whether the instruction moves or combines bits with no regard to what they mean. */
bool facts_moves_bits(const ZydisDecodedInstruction *info);

/* Entries that the instruction pushes on the x87 stack; negative if it pops. */
int32_t facts_x87_height_change(const ZydisDecodedInstruction *info);
