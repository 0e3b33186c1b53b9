/* The machines of the fleet, this daemon among them. They are kept in the store, so that jobs can
 * be accepted while the server is down. Safe from any thread. */
#pragma once

#include "daemon/store/store.h"

struct directory;

/* self is this daemon's announcement. Outside a fleet, store is NULL. On failure returns NULL and
 * fills err. */
struct directory *directory_create(struct store *store, const char *own_id, json_t *self,
                                   struct error *err);

/* Accepts NULL. */
void directory_destroy(struct directory *directory);

/* An announcement is untrusted; one that is malformed or one too many is refused. */
bool directory_note(struct directory *directory, const char *id, json_t *announcement,
                    struct error *err);

/* For a heartbeat, or a goodbye. False if the machine is unknown. */
bool directory_note_alive(struct directory *directory, const char *id, bool alive);

/* Announcements with alive, self and last_seen, by hostname. NULL when out of memory. */
json_t *directory_list(struct directory *directory);

/* On the machines of a target that are alive. */
size_t directory_count_workers(struct directory *directory, const char *target);

/* ERROR_NOT_FOUND, or ERROR_CONFLICT if it is alive. */
bool directory_forget(struct directory *directory, const char *hostname, struct error *err);
