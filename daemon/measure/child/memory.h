/* The snippet's memory: the job's own, and pages mapped as the snippet touches them. */
#pragma once

#include "daemon/measure/report.h"

/* Maps the memory that the job fixes, and returns its size. Before confinement. */
uint64_t memory_set_up(void);

/* Goes back to untouched memory, with these overlays. */
void memory_use_start(const struct plan_start *start);

/* From this repetition on, memory_map_page refuses to let a pass outgrow L1D. */
void memory_limit_walk(uint64_t repetition);

/* Answers a page fault in the given repetition of a pass. */
enum page_refusal memory_map_page(uint64_t address, uint64_t repetition);

/* False if later repetitions are known to keep to the pages of the first. */
bool memory_may_walk(void);

/* Compares all memory with its starting contents, and adds the lines that differ to those which
 * memory_restore writes. True if any was new. */
bool memory_find_changes(void);

void memory_restore(void);
