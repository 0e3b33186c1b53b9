/* What the harness must know of a core's design, and that no instruction tells. */
#pragma once

#include <stdint.h>

struct core_model {
    uint32_t width; /* no-ops a cycle that it reaches at least, when it is alone; or 0 */
    uint32_t body_instructions; /* a third of what safely fits its op cache */
    uint32_t l1d_ways;
};

/* For the CPU that this runs on; an unknown or hybrid one gets cautious values. */
struct core_model core_model_find(void);
