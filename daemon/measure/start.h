/* Chooses starting values for the general registers and the memory that a job leaves open. Pure. */
#pragma once

#include "daemon/measure/address_map.h"
#include "daemon/measure/flow.h"
#include "daemon/measure/snippet.h"

enum { SLOT_PATTERN_BYTES = 16, MAX_SLOTS = MAX_SOURCES + MAX_FLOAT_LOADS };

/* Memory that the snippet loads and that needs another value than its page's fill. */
struct slot {
    uint64_t address;
    uint8_t size, pattern_size;
    uint8_t pattern[SLOT_PATTERN_BYTES];
};

struct start {
    struct general_state state;
    enum page_fill fill; /* outside the zones */
    uint32_t walk_pages;
    source_set lost_pointers; /* registers of ours that make an address, and are then overwritten */
    uint32_t slot_count;
    struct slot slots[MAX_SLOTS]; /* no two overlap */
};

/* Fills out with starts that differ, the most natural first, and returns their number. */
uint32_t start_choose(const struct snippet *snippet, const struct flow_program *program,
                      const struct facts *facts, uint32_t l1d_ways, struct start out[MAX_STARTS]);
