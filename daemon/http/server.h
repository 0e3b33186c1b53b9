/* The HTTP API. Each connection has a thread, so a request that waits holds up no other. */
#pragma once

#include "daemon/fleet/fleet.h"
#include "daemon/http/listener.h"
#include "daemon/http/tokens.h"
#include "daemon/pool/pool.h"

struct server;

struct server_settings {
    char *tls_cert, *tls_key; /* paths of PEM files; both NULL for plain HTTP */
    uint32_t max_connections, max_in_flight_mib;
};

/* Borrows its arguments. Tokens may be loaded anew while it runs. On failure returns NULL and fills
 * err. */
struct server *server_start(struct listener *listener, struct tokens *tokens,
                            const struct server_settings *settings, struct store *store,
                            struct pool *pool, struct fleet *fleet, struct error *err);

/* Sends the server a request. One that has all the connections it may is busy, and counts as
 * answering. */
bool server_answers(struct server *server, int timeout_ms);

/* Call after pool_stop. Gives replies that are under way a moment to finish. Accepts NULL. */
void server_stop(struct server *server);
