/* Machine code ready to measure, with the starting state that its job and annotations fix. */
#pragma once

#include "daemon/measure/mapping.h"
#include "proto/job.h"

struct call;

/* Owns all that it points to, but for call and the bytes of its mappings. */
struct snippet {
    struct bytes code; /* never empty */
    struct bytes init; /* may be empty */
    struct register_set registers;
    struct memory_map memory;
    bool fixed_memory;   /* only memory, a stack and any scratch exist; no page is added */
    bool scratch_in_rdi; /* rdi points to 1 MiB of zeroes, unless registers gives it a value */
    struct job_controls controls;

    struct mapping *mappings;
    size_t mapping_count;
    /* Parts of mappings that get their contents again before each pass, which then has a single
     * repetition. Random contents are new each time. */
    struct address_range *refills;
    size_t refill_count;
    const struct call *call; /* what the code is, if call_build_snippet made it */
    uint8_t lead_in;         /* for a call: operations before each pass, up to 8 */
};

/* Both return false when out of memory. */
bool snippet_add_mapping(struct snippet *snippet, const struct mapping *mapping);
bool snippet_add_refill(struct snippet *snippet, struct address_range range);

/* Accepts a zeroed snippet. */
void snippet_free(struct snippet *snippet);
