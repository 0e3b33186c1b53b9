/* The work in an order, which is a job or a comparison's pair, and in its answer. */
#pragma once

#include "daemon/pool/remote.h"

/* On the accepting daemon. The caller frees the text; NULL on failure. */
char *order_write(struct store *store, const struct job_ref *ref, struct error *err);

/* The worker core that an order asks for, before it is checked. */
int32_t order_cpu(const json_t *order);

/* On a lane of the machine that took it. Checks the order as a request is checked; one that fails
 * this, gets an error for its answer. NULL when out of memory. failure gets the code of a
 * run that failed. */
json_t *order_run(json_t *order, const struct bench *bench, enum error_code *failure);

/* Reads an answer, which is untrusted. The caller zeroes result and items, and frees them either
 * way. */
bool order_read_answer(struct store *store, json_t *answer, const struct job_ref *ref,
                       struct result *result, struct error *outcome, struct item_list *items,
                       struct error *err);
