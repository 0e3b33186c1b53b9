/* One instruction as Zydis's encoder and its decoder see it. Pure. */
#pragma once

#include "daemon/measure/decode.h"

/* The request's operands are the decoded instruction's visible ones, in the same order. */
struct encoding {
    ZydisEncoderRequest request;
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    struct instruction decoded;
};

enum { ENCODING_NOT_EVEX = ZYDIS_ENCODABLE_ENCODING_EVEX - 1 };

/* False if there is no such instruction, or its bytes read back as another: xchg eax, eax. */
bool encoding_make(const ZydisEncoderRequest *request, struct encoding *out);

/* As encoding_make, for operands as they are written: the encoder also wants to be told of an
 * EVEX write mask, k0 for none, and of the register that an immediate holds. */
bool encoding_find(const ZydisEncoderRequest *written, ZydisRegister mask, struct encoding *out);

/* The first instruction of code; false if Zydis does not know it. */
bool encoding_read(const struct bytes *code, struct encoding *out);

/* A bit for each visible operand in which other registers of its class can stand. */
uint32_t encoding_free_registers(const struct encoding *encoding);

/* Byte registers are numbered as the wider ones are: 4 is spl, never ah. */
ZydisRegister encoding_register(ZydisRegisterClass class, int index);

bool encoding_is_high_byte(ZydisRegister reg);

/* Of each index of a gather or scatter: 4 or 8. */
uint8_t encoding_index_bytes(const struct encoding *encoding);

/* Takes any case, and the other names of conditions: cmove for cmovz. On failure returns
 * ZYDIS_MNEMONIC_INVALID and fills err with ERROR_INVALID and the nearest name. */
ZydisMnemonic encoding_mnemonic(const char *name, struct error *err);
