/* Connects to the NATS server, with TLS and a login. */
#pragma once

#include <nats/nats.h>

#include "daemon/fleet/settings.h"

/* For a write, and for the server's answer. */
enum { DIAL_PATIENCE_MS = 5000 };

/* Call before the process has threads. */
void dial_prepare_process(void);

/* Reads the certificates. The caller destroys the options. On failure returns NULL and fills err.
 */
natsOptions *dial_options(const struct fleet_settings *settings, const char *name,
                          natsErrHandler note_trouble, struct error *err);

/* The caller destroys it. On failure returns NULL and fills err. */
natsConnection *dial_connect(natsOptions *options, struct error *err);

/* For a call of libnats on this thread. A failure is ERROR_BUSY, "cannot ACTION: why". */
bool dial_succeeded(natsStatus status, const char *action, struct error *err);
