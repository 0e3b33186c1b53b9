/* The instruction under test: the places that it reads and writes, and the values that they get.
 * Pure. */
#pragma once

#include "daemon/code/forms/encoding.h"
#include "daemon/measure/address_map.h"
#include "proto/registers.h"

enum bank {
    BANK_GENERAL,
    BANK_VECTOR,
    BANK_MASK,
    BANK_MMX,
    BANK_TILE,
    BANK_X87,
    BANK_FLAGS,
    BANK_MEMORY, /* what the written memory operand holds */
    BANK_COUNT,
};

enum role { ROLE_DATA, ROLE_WRITE_MASK, ROLE_BASE, ROLE_INDEX };

enum { MAX_PLACES = 12, PLACE_NAME_SIZE = 16, HIDDEN_OPERAND = -1 };

/* The page of the memory operand. Around it, pages that are mapped on demand hold zeroes. */
#define SUBJECT_DATA_ADDRESS (ZERO_ZONE + 4 * SCRATCH_BYTES)

struct place {
    char name[PLACE_NAME_SIZE]; /* "op1", "op2.base", "mask", "rax", "flags" */
    enum bank bank;
    enum role role;
    int8_t operand;    /* in the encoder's request, or HIDDEN_OPERAND */
    ZydisRegister reg; /* in the sample; as it is written, if it is */
    bool fixed;        /* no other register can stand here */
    bool read, written;
    bool merged;  /* read only because some of it may survive the write */
    bool address; /* of a load or store */
    bool held;    /* another value would fault, or take another time */
    bool steps;   /* a pointer that the instruction moves on, harmlessly */
    uint8_t value[REGISTER_MAX_BYTES];
};

struct subject {
    struct encoding encoding;
    struct place places[MAX_PLACES];
    size_t place_count;
    const struct place *memory; /* NULL unless there is a visible operand that is accessed */
    uint32_t flags_read, flags_computed; /* status flags; the second leaves out constant ones */
    bool may_keep_flags;                 /* as a shift by zero does, so the old ones are an input */
    bool updates_memory; /* it loads from where it stores, so copies must not share an address */
    bool bypasses_cache; /* it sends a line to memory */
    bool in_data_page;   /* a register aims the memory operand there, and so its value is ours */
    bool uses_x87, uses_tiles, has_high_byte;
    bool has_other_result; /* the x87 status word, or memory that no operand names */
    bool value_matters;    /* to its time: it divides, takes a root, repeats... */
};

/* out points into itself, so it must not be copied. */
void subject_analyse(const struct encoding *encoding, struct subject *out);

/* Of the place's register, or of the memory operand. */
uint16_t subject_place_bytes(const struct subject *subject, const struct place *place);

/* Counting as encoding_register does. */
int subject_register_index(ZydisRegister reg);
