/* Finds the machines that a job's "on" means. */
#pragma once

#include "daemon/fleet/fleet.h"
#include "daemon/store/history.h"

/* Serves one request, on its thread, from the machines that were known at its start. */
struct placer {
    struct fleet *fleet;
    json_t *machines; /* those that have workers; read at first need */
};

/* One target, or with "each" one for every CPU model. NULL is this daemon's own workers. */
struct placement {
    const char *targets[LIMIT_FLEET_MACHINES];
    size_t count;
};

void placer_free(struct placer *placer);

/* A refusal is ERROR_INVALID, and lists what exists. */
bool placer_place(struct placer *placer, const struct job *job, struct placement *out,
                  struct error *err);

/* As placer_place, and refuses a target whose machines differ in their CPU model. */
bool placer_place_by_model(struct placer *placer, const struct job *job, struct placement *out,
                           struct error *err);

/* The "on" with which to repeat what this host measured: on itself, else on its CPU model. NULL if
 * the fleet has neither. The caller owns it. */
json_t *placer_wish_like(struct placer *placer, const json_t *host);

/* Sends each pair to where its head was measured. */
bool placer_place_pairs(struct placer *placer, struct comparison *comparison, struct error *err);

/* The extensions that all machines of a target have, as the keys of an object that the caller owns.
 */
json_t *placer_extensions(struct placer *placer, const char *target);
