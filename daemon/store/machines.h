/* The other daemons of a fleet. Threads and failures are as in store.h. */
#pragma once

#include "daemon/store/store.h"

/* Their announcements by id, as an object that the caller owns. */
json_t *store_read_machines(struct store *store, struct error *err);

/* Returns at once. An announcement of NULL removes the machine. */
void store_set_machine(struct store *store, const char *id, const json_t *announcement);
