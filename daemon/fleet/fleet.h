/* A lab's daemons, joined by a NATS server. A daemon without one is a fleet of itself alone. Safe
 * from any thread. */
#pragma once

#include "daemon/fleet/settings.h"
#include "daemon/pool/pool.h"

struct fleet;

/* Borrows its arguments. It waits a moment for the server, and goes on trying if that is down. On
 * failure returns NULL and fills err. */
struct fleet *fleet_start(const struct fleet_settings *settings, struct store *store,
                          struct pool *pool, struct error *err);

/* Takes no more jobs from others. Call before pool_stop. Accepts NULL. */
void fleet_leave(struct fleet *fleet);

/* Call after pool_stop and before store_close. Accepts NULL. */
void fleet_stop(struct fleet *fleet);

/* The body of GET /v1/hosts. NULL when out of memory. */
json_t *fleet_describe(struct fleet *fleet);

/* Takes a machine that is down off the list. */
bool fleet_forget(struct fleet *fleet, const char *hostname, struct error *err);

struct fleet_health {
    bool joined, connected;
    size_t machines, alive;
};

struct fleet_health fleet_health(struct fleet *fleet);
