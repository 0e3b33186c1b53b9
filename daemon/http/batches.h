/* What batches and sweeps share. */
#pragma once

#include "daemon/http/request.h"

/* Replies with the batch's progress. skipped is a sweep's list, or NULL. */
bool batches_reply(struct request *request, const struct job_ref *ref,
                   const struct wait_terms *terms, bool submitted, json_t *skipped,
                   struct error *err);

/* Answers a POST /v1/jobs that runs on each CPU model, and so is a batch. Frees the job's
 * members. */
bool batches_submit_job(struct request *request, struct job *job, const struct wait_terms *terms,
                        struct error *err);

/* From the path. */
bool batches_read_id(const struct request *request, struct job_ref *out, struct error *err);
