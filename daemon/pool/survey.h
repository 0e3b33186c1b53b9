/* The checks that take time, or would disturb a worker. They run when the daemon starts and on
 * request, and their outcome is kept. Safe from any thread. */
#pragma once

#include "daemon/pool/pool.h"

struct survey;

/* Runs them once, on a pool that has its workers. Borrows both arguments. On failure returns NULL
 * and fills err. */
struct survey *survey_create(struct pool *pool, const struct topology *topology, struct error *err);

/* Accepts NULL. */
void survey_destroy(struct survey *survey);

/* Takes turns with jobs, for two seconds at most. A worker that stays busy keeps its
 * old figures. */
void survey_repeat(struct survey *survey);

/* Adds "checks" to the body of GET /v1/host, and "noise" to each of its workers. False when out of
 * memory. */
bool survey_describe(struct survey *survey, json_t *machine);
