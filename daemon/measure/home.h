/* Makes every copy of a RIP-relative operand reach one address: the one it would reach if the
 * snippet stood, once, at a home of its own. Pure. */
#pragma once

#include "daemon/measure/decode.h"

struct home {
    const struct decoding *decoding;
    uint64_t address;
    bool fixed; /* the job set the code address, so copies are left as they are */
};

/* A home near address, shifted so that the widest RIP-relative access is aligned. */
struct home home_choose(const struct decoding *decoding, uint64_t address);

/* Where the instruction's RIP-relative operand leads. False if it has none, or must be left alone:
 * an address within the snippet may be jumped to, and so has to be that of the running copy. */
bool home_target(const struct home *home, const struct instruction *instruction, uint64_t *target);
