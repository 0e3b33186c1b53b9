/* Clients that wait, trickle and hang up, all at once. Any failure aborts. */
#pragma once

#include "tests/support/daemon.h"

struct crowd_report {
    double median_ms, slowest_ms; /* of /healthz, each time on a new connection */
    size_t hang_ups;
    size_t waiters_answered, slow_answered;
};

/* Holds this many waiting clients and as many slow ones, while others hang up and /healthz is
 * asked. Then lets them finish, and returns once the daemon has let go of every connection. The
 * daemon needs to have one worker. */
struct crowd_report crowd_run(const struct daemon *daemon, size_t clients, size_t probes);
