/* Request bodies, turned into jobs and batches. A refusal is ERROR_INVALID or ERROR_TOO_LARGE, and
 * says where in the body it applies. */
#pragma once

#include "daemon/store/store.h"

/* One JSON object; NULL on failure. */
json_t *body_parse_job(const char *text, size_t size, struct error *err);

/* Says whether a job of a batch, with its defaults applied, is acceptable. */
typedef bool job_checker(void *context, json_t *job, const struct batch_entry *entry,
                         struct error *err);

/* These hold one parsed job at a time: the batch's entries point into text. The caller zeroes out,
 * and frees it either way. For NDJSON it may set the defaults. */
bool body_parse_batch(const char *text, size_t size, job_checker *check, void *context,
                      struct batch *out, struct error *err);
bool body_parse_ndjson(const char *text, size_t size, job_checker *check, void *context,
                       struct batch *out, struct error *err);

/* Appends a copy. A batch that is full is ERROR_TOO_LARGE. */
bool body_add_entry(struct batch *batch, const struct batch_entry *entry, struct error *err);

void body_free_batch(struct batch *batch);
