/* The instructions and basic blocks of the code to count. Pure. */
#pragma once

#include "daemon/measure/decode.h"

/* All the code up to the next symbol is counted as this one's. */
struct count_symbol {
    const char *name, *plain_name; /* the second is demangled */
    uint32_t offset;
    uint32_t size; /* as declared; what follows is listed only if it runs */
};

/* Code as it stands in the child's memory. Borrows all that it points to. */
struct count_program {
    struct bytes code;
    struct bytes shown; /* as its author wrote it, which only displacements tell apart */
    uint64_t address;
    uint32_t entry;
    bool is_function;                   /* it ends by returning; a snippet runs off its end */
    const struct count_symbol *symbols; /* by rising offset; the first is at 0 */
    uint32_t symbol_count;
};

enum transfer {
    TRANSFER_NONE,
    TRANSFER_CONDITIONAL,
    TRANSFER_JUMP,
    TRANSFER_CALL,
    TRANSFER_RETURN,
    TRANSFER_REFUSED, /* see listing_refusal */
};

struct listed {
    uint32_t offset;
    uint32_t mask_counter; /* 0 without a mask */
    uint8_t length;
    uint8_t lanes;
    bool leads; /* a block; one that only indirect branches enter is not known before the run */
    bool is_unrepeatable; /* such as rdrand */
};

/* Instructions may overlap. The counter of an instruction's index tells how often it was entered
 * other than from the one before it in its block; counters of active lanes follow those. */
struct listing {
    const struct count_program *program;
    struct listed *instructions; /* by rising offset */
    uint32_t instruction_count;
    uint32_t counter_count;
    uint32_t *numbers; /* for each byte, 1 + the index of the instruction that starts there, or 0 */
};

/* Follows direct branches from the entry, the symbols and the extra roots, then decodes the bytes
 * that are left. False when out of memory. The caller frees out either way. */
bool listing_build(const struct count_program *program, const uint32_t *roots, uint32_t root_count,
                   struct listing *out);

/* Accepts a zeroed listing. */
void listing_free(struct listing *listing);

/* As numbers, for any offset. */
uint32_t listing_number_at(const struct listing *listing, int64_t offset);

const struct count_symbol *listing_symbol_at(const struct count_program *program, uint32_t offset);

enum transfer listing_transfer(const struct count_program *program,
                               const struct instruction *instruction);

/* Why the instruction cannot be counted, to follow its name in a message; or NULL. */
const char *listing_refusal(const struct count_program *program,
                            const struct instruction *instruction);
