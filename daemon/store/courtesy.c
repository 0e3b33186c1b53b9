#include "daemon/store/courtesy.h"

#include <sched.h>
#include <unistd.h>

#include "daemon/store/clock.h"
#include "proto/macros.h"

enum { SHORTEST_TURN_US = 50, FIRST_TURN_US = 2000, QUIET_US = 25000, NAP_US = 1000 };
enum { WAIT_PER_TURN = 4 };

static _Atomic unsigned quiet_count;
static _Atomic int64_t quiet_until_us;

void courtesy_begin_quiet(void)
{
    quiet_until_us = clock_now_us(CLOCK_MONOTONIC) + QUIET_US;
    quiet_count++;
}

void courtesy_end_quiet(void)
{
    quiet_count--;
}

/* A long wait earns a longer turn, so that the work also ends on a machine that is never free. */
static int64_t end_of_turn(int64_t waited_since_us)
{
    const int64_t now_us = clock_now_us(CLOCK_MONOTONIC);

    return now_us +
           MAX_OF(MIN_OF(now_us - waited_since_us, QUIET_US) / WAIT_PER_TURN, SHORTEST_TURN_US);
}

void courtesy_give_way(struct courtesy *courtesy)
{
    const int64_t now_us = clock_now_us(CLOCK_MONOTONIC), until_us = quiet_until_us;

    if (!courtesy->next_yield_us)
        *courtesy = (struct courtesy){.next_yield_us = now_us + FIRST_TURN_US,
                                      .next_rest_us = now_us + QUIET_US};
    if (now_us >= courtesy->next_rest_us && quiet_count && now_us < until_us) {
        while (quiet_count && clock_now_us(CLOCK_MONOTONIC) < until_us)
            usleep(NAP_US);
        courtesy->next_rest_us = end_of_turn(now_us);
    } else if (now_us >= courtesy->next_yield_us) {
        sched_yield();
        courtesy->next_yield_us = end_of_turn(now_us);
    }
}
