/* One kind of mishap, again and again at random moments, to a daemon under a farm's load. */
#pragma once

#include "tests/support/farm.h"

enum mishap {
    MISHAP_KILLED_DAEMON,
    MISHAP_KILLED_RUNNER,
    MISHAP_FULL_DISK,
    MISHAP_FAILING_DISK,
    MISHAP_COUNT,
};

/* Times leave out any in which the process was stopped. */
struct aftermath {
    struct audit audit;
    double seconds;
    size_t half_batches;       /* kills that found a batch half written */
    double slowest_refusal_s;  /* of a job that asked to wait, while the disk was bad */
    double slowest_recovery_s; /* from a mishap's end to a new job's result */
};

const char *mishap_name(enum mishap mishap);

/* Call it once, in a process of one thread. False if this machine cannot stage the mishap. */
bool mishap_stage(enum mishap mishap, unsigned rounds, unsigned seed, struct aftermath *out);
