/* Memory that is mapped before a snippet runs, and that the harness leaves as the snippet changes
 * it. It is no part of the memory that a job fixes or that is mapped on demand. */
#pragma once

#include "proto/argument.h"

enum mapping_access { MAPPING_READ, MAPPING_WRITE, MAPPING_EXECUTE }; /* each can be read */

/* The pages around [address, address + size), which no other mapping shares. They hold zeroes but
 * for the contents, and those that the contents leave out cost nothing until they are touched. */
struct mapping {
    uint64_t address, size;
    enum mapping_access access;
    struct bytes bytes;          /* borrowed; placed at address; no longer than size */
    bool repeats;                /* the bytes repeat up to size */
    struct random_values random; /* in place of bytes, if it has a size */
};

struct address_range {
    uint64_t address, size;
};

/* Writes the contents of a part of the mapping to out, but for its zeroes. The part must be the
 * whole unless the bytes repeat. Each round has its own random values. */
void mapping_write(const struct mapping *mapping, struct address_range part, uint64_t round,
                   uint8_t *out);
