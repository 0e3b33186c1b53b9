/* Where things lie in a child's address space. */
#pragma once

#include <stdbool.h>

#include "daemon/sandbox/runner/confine.h"
#include "daemon/sandbox/ticket.h"

enum { LINE_BYTES = 64, PAGE_LINES = PAGE_BYTES / LINE_BYTES };

/* What a page holds when it is mapped on demand. Within a zone, its address decides. */
enum page_fill { FILL_POINTERS, FILL_FLOATS, FILL_ZEROES, FILL_COUNT };

/* Registers point into these zones. All lie below 2 GiB, so a pointer survives being cut to 32 bits
 * or sign-extended; the sum of two pointers lands above them all. */
#define ZONE_BYTES 0x2000000ULL
#define POINTER_ZONE 0x10000000ULL
#define FLOAT_ZONE 0x14000000ULL
#define ZERO_ZONE 0x18000000ULL

/* Pointers in memory lead into the pool: one line for each slot of a page. It is aligned to its
 * size. */
#define POOL_ADDRESS 0x11388000ULL
#define POOL_BYTES 0x8000ULL

/* These two exist even for a job that fixes its memory. */
#define STACK_ADDRESS 0x12000000ULL
#define STACK_BYTES 0x1000000ULL
#define SCRATCH_ADDRESS ZERO_ZONE
#define SCRATCH_BYTES 0x100000ULL

/* Unless the job says otherwise, the code lies where no ordinary pointer leads. */
#define DEFAULT_CODE_ADDRESS (SANDBOX_IMAGE_ADDRESS + (128 << 20))

/* RIP-relative operands are resolved as if the snippet stood here. It is above the harness, so
 * that a table with a large index does not lead into it. */
#define CODE_HOME_ADDRESS (SANDBOX_END_ADDRESS + (512 << 20))
#define CODE_HOME_REACH (256 << 20)

static inline bool address_within(uint64_t address, uint64_t start, uint64_t size)
{
    return address - start < size;
}

static inline enum page_fill address_fill(uint64_t address, enum page_fill elsewhere)
{
    if (address_within(address, FLOAT_ZONE, ZONE_BYTES))
        return FILL_FLOATS;
    if (address_within(address, ZERO_ZONE, ZONE_BYTES))
        return FILL_ZEROES;
    return address_within(address, POINTER_ZONE, ZONE_BYTES) ? FILL_POINTERS : elsewhere;
}

/* Neighbouring slots point this far apart in the pool. An odd number of lines makes all of a page's
 * pointers differ. */
#define POOL_STEP ((uint64_t)197 * LINE_BYTES)

/* The value of the aligned 8-byte slot at address, in a page of FILL_POINTERS. */
static inline uint64_t address_slot_pointer(uint64_t address)
{
    const uint64_t page_shift = (address / PAGE_BYTES * 0x9e3779b97f4a7c15ULL) >> 55;
    return POOL_ADDRESS + (address / 8 * POOL_STEP + page_shift * LINE_BYTES) % POOL_BYTES;
}
