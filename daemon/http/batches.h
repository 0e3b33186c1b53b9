/* What batches and sweeps share. */
#pragma once

#include "daemon/http/request.h"

/* Replies with the batch's progress. skipped is a sweep's list, or NULL. */
bool batches_reply(struct request *request, const struct job_ref *ref,
                   const struct wait_terms *terms, bool submitted, json_t *skipped,
                   struct error *err);
