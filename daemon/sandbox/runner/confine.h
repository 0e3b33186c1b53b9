/* The rules under which a snippet runs. */
#pragma once

#include <stdint.h>
#include <sys/mman.h>

enum {
    PAGE_BYTES = 4096,
    /* With read and write access and one page's length, the only mmap that is allowed. */
    CONFINE_MMAP_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_POPULATE,
};

/* In the runner, whose children inherit it: installing a filter costs a tenth of a short job. From
 * here on a system call from anywhere but the two stubs is not made and raises SIGSYS, so that a
 * child can say where it was. Through a stub, a call that is not on its list kills the process.
 * If this fails, so does confine_enter. */
void confine_install_filter(void);

/* In a child. Caps its memory and takes away the runner's stub, which leaves it a few harmless
 * calls. Returns 0 or -errno. */
int64_t confine_enter(uint64_t address_space_bytes);
