/* The HTTP API. Each connection has a thread, so a request that waits holds up no other. */
#pragma once

#include "daemon/http/guard.h"
#include "daemon/http/listener.h"
#include "daemon/pool/pool.h"

struct server;

/* Borrows its arguments. On failure returns NULL and fills err. */
struct server *server_start(const struct listener *listener, const struct tokens *tokens,
                            struct store *store, struct pool *pool, struct error *err);

/* Sends the server a request. One that has all the connections it may is busy, and counts as
 * answering. */
bool server_answers(struct server *server, int timeout_ms);

/* Call after pool_stop. Gives replies that are under way a moment to finish. Accepts NULL. */
void server_stop(struct server *server);
