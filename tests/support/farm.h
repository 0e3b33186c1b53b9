/* Clients that post jobs and batches without pause, whatever happens to the daemon, and note what
 * they were told. Any failure aborts. */
#pragma once

#include "tests/support/daemon.h"

struct farm;

/* The notes, checked against the database. */
struct audit {
    size_t requests, jobs; /* that were acknowledged */
    size_t unanswered;     /* posts that got no reply */
    size_t refused;        /* posts that got 503 */
    size_t replayed;       /* retries that were given the first request's work */

    /* Faults, of which there should be none. */
    size_t lost;         /* acknowledged, but not all there under that id */
    size_t repeated;     /* stored twice, or changed after it was shown as ended */
    size_t stray;        /* refused yet stored, or stored in part */
    size_t misjudged;    /* sound code that failed, or bad code that did not */
    size_t bad_replies;  /* of an unexpected status, or not JSON */
    size_t inconsistent; /* findings of the integrity check; rows left over or miscounted */
};

/* The daemon must keep its URL across restarts. */
struct farm *farm_start(const char *url, unsigned seed);

/* Lets the clients finish, and waits until every job has ended. Frees farm. */
struct audit farm_finish(struct farm *farm, const struct daemon *daemon);

size_t audit_count_faults(const struct audit *audit);
