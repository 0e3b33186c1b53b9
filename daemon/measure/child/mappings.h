/* The plan's mappings: an object's segments, its stack and its buffers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Maps and fills them, and returns their size. Before confinement. */
uint64_t mappings_set_up(void);

/* Gives the writable ones their first contents again. */
void mappings_reset(void);

/* Writes the plan's refills. Random contents stay the same until a repetition has used them. */
void mappings_refill(bool will_be_used);

/* Copies the ranges that the plan asks for into the shared memory. */
void mappings_read_back(void);
