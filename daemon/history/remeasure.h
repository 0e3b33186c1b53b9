/* Takes one pair of a comparison from the queue to its items. */
#pragma once

#include "daemon/store/history.h"

/* A worker core. */
struct bench {
    const json_t *host;
    /* As execute_job. */
    bool (*run)(void *context, struct job *job, struct result *out, struct error *err);
    void *context;
};

/* Blocks while the pair is measured. The caller frees out either way. outcome gets the code of a
 * run that failed, or ERROR_NONE. False if the pair could not be read, or out of memory. */
bool remeasure_pair(struct store *store, const struct job_ref *ref, const struct bench *bench,
                    struct item_list *out, struct error *outcome, struct error *err);
