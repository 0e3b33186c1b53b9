/* What the pool holds, and what it has done since it started. */
#pragma once

#include "daemon/pool/pool.h"

struct endings {
    uint64_t by_state[STATE_CANCELLED + 1];
    uint64_t by_error[ERROR_INTERNAL + 1];
    uint64_t unstable;
};

struct submitter_usage {
    const char *name; /* lasts as long as the pool */
    size_t unended;
    int64_t used_us;
};

struct usage {
    size_t workers, queued, running, max_queued;
    struct endings ended;
    struct submitter_usage *submitters; /* the caller frees them */
    size_t submitter_count;
};

/* False when out of memory. */
bool pool_usage(struct pool *pool, struct usage *out);
