/* The work in an order, which is a job or a comparison's pair. */
#pragma once

#include "daemon/pool/remote.h"

/* On the accepting daemon. The caller owns it; NULL on failure. */
json_t *order_load(struct store *store, const struct job_ref *ref, struct error *err);

/* Lends a job's request; NULL for a pair. */
json_t *order_request(const json_t *order);

/* The worker core that an order asks for, before it is checked. */
int32_t order_cpu(const json_t *order);

/* On a lane of the machine that took it. Gives a job's report, or a pair's findings; NULL when out
 * of memory. The order is checked as a request is, and one that fails this gets an error for its
 * report. failure gets the code of a run that failed. */
json_t *order_run(json_t *order, const struct bench *bench, enum error_code *failure);
