#include "daemon/courtesy.h"

#include <sched.h>

#include "daemon/store/clock.h"
#include "proto/macros.h"

enum { SHORTEST_TURN_US = 50, LONGEST_TURN_US = 2000, WAIT_PER_TURN = 8 };

void courtesy_give_way(struct courtesy *courtesy)
{
    const int64_t before_us = clock_now_us(CLOCK_MONOTONIC);

    if (!courtesy->due_us)
        courtesy->due_us = before_us + LONGEST_TURN_US;
    if (before_us < courtesy->due_us)
        return;
    sched_yield();

    /* A long wait earns a longer turn, so that the work also ends on a core that is never free. */
    const int64_t after_us = clock_now_us(CLOCK_MONOTONIC);
    courtesy->due_us =
        after_us + CLAMP((after_us - before_us) / WAIT_PER_TURN, SHORTEST_TURN_US, LONGEST_TURN_US);
}
