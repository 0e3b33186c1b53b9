/* Deleting jobs that have ended. The schema's triggers remove all that only they used. Jobs of a
 * batch or a comparison that has not ended are kept. */
#pragma once

#include "daemon/store/store.h"

struct deletion {
    bool dry_run;                   /* only count */
    const char *owner;              /* others' jobs stay, and count as foreign; NULL for anyone's */
    bool (*gave_up)(void *context); /* asked between pieces */
    void *context;
    size_t deleted, kept, foreign; /* added to */
};

/* In one transaction. Jobs that are not there are skipped. */
bool store_delete_jobs(struct store *store, const struct job_ref *refs, size_t count,
                       struct deletion *deletion, struct error *err);

/* What matches now, in pieces between which other writes get their turn. After a failure, some may
 * be gone. */
bool store_delete_results(struct store *store, const struct result_filter *filter,
                          struct deletion *deletion, struct error *err);

/* Whether there are results, and every one matches. */
bool store_matches_all(struct store *store, const struct result_filter *filter, bool *out,
                       struct error *err);

/* Deletes the comparisons that have ended, and the sweeps without jobs, that were submitted before
 * that time. */
bool store_delete_reports(struct store *store, int64_t before_us, const struct deletion *deletion,
                          struct error *err);

/* A thread that deletes results and reports older than days: at once, and then every hour. */
struct retention;

/* On failure returns NULL and fills err. */
struct retention *retention_start(struct store *store, uint32_t days, struct error *err);

/* Accepts NULL. */
void retention_stop(struct retention *retention);
