/* Lets long work share a core with jobs. The kernel leaves a busy thread its core for milliseconds
 * at a time, and a job passes through several threads. A lower priority would not do: it cannot be
 * raised again without privileges, and a starved thread may hold a lock. */
#pragma once

#include <stdint.h>

/* Starts as zero. */
struct courtesy {
    int64_t next_yield_us, next_rest_us;
};

/* Call it between small steps, with no lock held. Work that ends soon never gives way. */
void courtesy_give_way(struct courtesy *courtesy);

/* Between these, long work rests, but only for the time of a usual job, and never for more than
 * four fifths of its own. In a guest, its core may be the worker's sibling. From any thread. */
void courtesy_begin_quiet(void);
void courtesy_end_quiet(void);
