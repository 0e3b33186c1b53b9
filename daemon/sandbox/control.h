/* How the pool follows and stops one job's runs in the sandbox. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct run_control {
    /* Part of a batch. A runner takes bulk and single runs in turn, so neither kind waits for
     * more than one run of the other. */
    bool bulk;
    /* Once this descriptor is readable, the run ends at once as ERROR_CANCELLED. -1 for none. */
    int cancel_fd;
    /* Called on the calling thread for each run that leaves the runner's queue: within
     * milliseconds, and before the run returns. The time is CLOCK_MONOTONIC's. May be NULL. */
    void (*on_start)(void *context, int64_t started_us);
    void *context;
};
