/* The rules under which a snippet runs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>

enum {
    PAGE_BYTES = 4096,
    /* With read and write access and one page's length, the only mmap that is allowed. */
    CONFINE_MMAP_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_POPULATE,
};

struct confinement {
    uint64_t address_space_bytes;
    bool has_counters; /* allows reading, starting and stopping them */
};

/* From here on a system call from anywhere but sys_call is not made and raises SIGSYS, so that the
 * child can say where it was. Through sys_call, any but a few harmless ones kills the process.
 * Returns 0 or -errno. */
int64_t confine_enter(const struct confinement *rules);
