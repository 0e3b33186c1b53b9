/* Tells systemd that the daemon is ready, what it is doing, and that it has not hung. */
#pragma once

#include "daemon/http/server.h"

struct notifier;

/* Reports readiness. Borrows its arguments. Without a service manager there is nothing to do, and
 * out gets NULL. */
bool notifier_start(const char *url, struct server *server, struct pool *pool, struct store *store,
                    struct notifier **out, struct error *err);

/* Reports that the daemon is stopping. Accepts NULL. */
void notifier_stop(struct notifier *notifier);
