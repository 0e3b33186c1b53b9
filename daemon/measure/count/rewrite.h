/* Writes a copy of a program that counts its blocks. Pure.
 *
 * The program cannot tell: it keeps its registers, its flags and the memory below rsp, and every
 * address that it sees, return addresses too, is one of the original. Indirect branches and returns
 * look their target up as they run. */
#pragma once

#include "daemon/measure/count/listing.h"

/* Two ranges of whole pages: zeroes that start with the listing's counters, then the code. */
struct rewriting {
    uint64_t counters_address, counters_size;
    uint64_t code_address;
    struct bytes code;
    uint64_t entry;
    /* The copy raises an invalid-opcode exception here, with the target in rcx, if a branch leads
     * to no instruction of the listing. It does so in place of a refused instruction, too. */
    uint64_t unknown_target;
    uint32_t *starts; /* in code, of each instruction's copy; one more for the end of the last */
};

/* The copy may lie at any distance from the original. The caller frees out, also on failure. */
bool rewrite_program(const struct listing *listing, uint64_t address, struct rewriting *out,
                     struct error *err);

/* Accepts a zeroed rewriting. */
void rewrite_free(struct rewriting *rewriting);

/* The instruction whose copy holds address, or NULL. */
const struct listed *rewrite_find_original(const struct rewriting *rewriting,
                                           const struct listing *listing, uint64_t address);
