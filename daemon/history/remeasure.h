/* Takes one pair of a comparison from the queue to its items. */
#pragma once

#include "daemon/store/history.h"

/* A worker core. */
struct bench {
    const json_t *host;
    /* As execute_job. */
    bool (*run)(void *context, struct job *job, struct result *out, struct error *err);
    void *context;
    /* As in struct round_runner. */
    uint32_t sharers;
    _Atomic int64_t *waits_paid_us;
};

/* Blocks while the pair is measured. The caller frees out either way. outcome gets the code of a
 * run that failed, or ERROR_NONE. False if the pair could not be read, or out of memory. */
bool remeasure_pair(struct store *store, const struct job_ref *ref, const struct bench *bench,
                    struct item_list *out, struct error *outcome, struct error *err);

/* ---- The same in three steps, for a pair that another machine measures. The first and the last
 * fail as remeasure_pair does. */

/* Both sides' jobs, and the terms. The caller owns it. */
json_t *remeasure_export(struct store *store, const struct job_ref *ref, struct error *err);

/* Measures what was exported, which is untrusted, and gives the findings: null if it is malformed,
 * and NULL when out of memory. */
json_t *remeasure_serve(json_t *exported, const struct bench *bench, enum error_code *failure);

/* Findings are untrusted too; malformed ones are ERROR_INVALID. */
bool remeasure_import(struct store *store, const struct job_ref *ref, const json_t *findings,
                      struct item_list *out, struct error *err);
