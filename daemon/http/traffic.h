/* What all connections hold together, and its limits. Safe from any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "proto/error.h"

/* One connection. */
struct peer;

struct traffic {
    size_t max_connections, max_waiters, max_bytes;
    atomic_size_t connections, waiters, bytes, evictions;

    pthread_mutex_t lock;
    TAILQ_HEAD(, peer) expected; /* those whose turn it is, the longest silent first */
};

/* Lowers max_connections to what the limit of open files allows. */
void traffic_init(struct traffic *traffic, size_t max_connections, size_t max_bytes);

/* Past the limit, shuts down the connection that has been silent for longest, so that idle and slow
 * clients cannot lock others out. NULL when out of memory. */
struct peer *traffic_connect(struct traffic *traffic, int fd);

/* Call before the descriptor is closed. Accepts NULL. */
void traffic_disconnect(struct peer *peer);

/* True starts the peer's silence anew; false spares it while the daemon works. Accepts NULL. */
void traffic_expect(struct peer *peer, bool expect);

/* ERROR_BUSY past the limit. */
bool traffic_add_waiter(struct traffic *traffic, struct error *err);

/* Whether a request that holds held bytes could hold wanted ones instead; else ERROR_BUSY. */
bool traffic_has_room(const struct traffic *traffic, size_t held, size_t wanted, struct error *err);

/* Changes what a request holds. */
void traffic_hold(struct traffic *traffic, size_t *held, size_t wanted);
