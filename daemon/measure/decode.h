/* Finds the instructions in a snippet's bytes, which may hold data and be anything at all. */
#pragma once

#include <Zydis/Zydis.h>

#include "proto/error.h"
#include "proto/hex.h"

enum { INSTRUCTION_TEXT_SIZE = sizeof((struct error *)0)->instruction };

struct instruction {
    uint32_t offset;
    uint32_t length;
    bool valid;     /* else one byte that Zydis does not know, and the rest is unset */
    bool reachable; /* from the start, by falling through and by direct branches */
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* Borrows code. */
struct decoding {
    const struct bytes *code;
    bool *reachable; /* for each byte, whether an instruction starts there */
    bool opaque;     /* execution reaches bytes that Zydis does not know; the CPU may */
    bool has_data;   /* some bytes belong to no reachable instruction */
    uint32_t indirect_count, first_indirect; /* returns, and jumps or calls through an operand */
};

/* Refuses code whose copies would run into each other: a branch out of it, or a cut-off last
 * instruction. The caller frees out, also on failure. */
bool decode_code(const struct bytes *code, struct decoding *out, struct error *err);

/* Accepts a zeroed decoding. */
void decode_free(struct decoding *decoding);

/* Steps through the code in address order; start with a zeroed instruction. False at the end. */
bool decode_next(const struct decoding *decoding, struct instruction *instruction);

/* The one that all of these use. */
const ZydisDecoder *decode_decoder(void);

void decode_at(const struct bytes *code, uint32_t offset, struct instruction *out);

/* Intel syntax. Branch targets are counted from origin, the address of the code's first byte. */
void decode_format(const struct bytes *code, const struct instruction *instruction, uint64_t origin,
                   char text[INSTRUCTION_TEXT_SIZE]);

/* Adds to err the offset and text of the instruction that it is about. Always returns false. */
bool decode_blame(const struct bytes *code, uint32_t offset, struct error *err);

/* A result's "code". NULL when out of memory. */
json_t *decode_to_json(const struct decoding *decoding);

/* Whether the instruction faults unless its memory operand is aligned to its size. */
bool decode_needs_alignment(const struct instruction *instruction,
                            const ZydisDecodedOperand *operand);

/* 0 to 15 for any part of a general register, else -1. */
int decode_general_index(ZydisRegister reg);

bool decode_falls_through(const ZydisDecodedInstruction *info);

bool decode_is_system_call(const struct bytes *code, const struct instruction *instruction);

/* The offset that a direct branch leads to, which may lie outside the code. False for any other. */
bool decode_direct_target(const struct instruction *instruction, int64_t *offset);

/* Whether part occurs in its mnemonic. */
bool decode_is_named(const struct instruction *instruction, const char *part);
