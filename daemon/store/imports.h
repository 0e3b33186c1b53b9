/* Results that were measured elsewhere. Those of one import form a batch. */
#pragma once

#include "daemon/store/record.h"

struct imported_job {
    char hash[HASH_TEXT_SIZE]; /* a job whose hash has been imported before is skipped */
    int64_t host;
    struct record record;
};

/* Adds the jobs to the batch in one transaction; the first that is new creates it. stored gets the
 * batch's size. */
bool store_import(struct store *store, const char *batch, const struct arrival *arrival,
                  const struct imported_job *jobs, size_t count, uint32_t *stored,
                  struct error *err);
