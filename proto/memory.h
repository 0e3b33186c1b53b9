/* Memory that a job asks for. */
#pragma once

#include "proto/error.h"
#include "proto/hex.h"

enum { MEMORY_PAGE_BYTES = 4096 };

/* Regions never overlap, but may share a page; the rest of a page is zero. */
struct memory_region {
    uint64_t address, size;
    struct bytes fill; /* repeats from address on; at least one byte */
    uint32_t backing;  /* index of the first region that is this same memory; mostly its own.
                          Regions that share one are page-aligned and of one size. */
};

struct memory_map {
    struct memory_region *regions;
    size_t count;
};

/* Appends a copy of region, fill included, if it lies within the limits and overlaps no other.
 * Else fills err with ERROR_INVALID or ERROR_TOO_LARGE, and no pointer. */
bool memory_map_add(struct memory_map *map, const struct memory_region *region, struct error *err);

/* Adds the regions of a job's "memory" list. The caller frees map, after a failure too. */
bool memory_map_parse(const json_t *list, struct memory_map *map, struct error *err);

/* Whether a job may fix its code here; fails as memory_map_add does. */
bool memory_check_code_address(uint64_t address, struct error *err);

void memory_map_free(struct memory_map *map);
