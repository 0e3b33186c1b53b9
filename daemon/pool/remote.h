/* The pool's part in a fleet: it lends jobs out, and takes guests in. Safe from any thread. */
#pragma once

#include "daemon/history/remeasure.h"
#include "daemon/pool/pool.h"

/* ---- Targets */

/* The pool's own copy of a target, which is what a batch_entry takes. It lasts as long as the pool.
 * NULL if there are too many. */
const char *pool_target(struct pool *pool, const char *text, struct error *err);

/* In order of first use; NULL past the last. */
const char *pool_target_at(struct pool *pool, size_t index);

/* The daemon's hostname, cpu_model, clock, cpus and version. NULL when out of memory. */
json_t *pool_introduce(const struct pool *pool);

/* ---- Jobs that run elsewhere. They wait in the one queue, and end in the one store. */

/* Returns once jobs for a target were queued, claimed or cancelled since the last call, or after
 * this time. True if any was cancelled. For one thread. */
bool pool_await_news(struct pool *pool, int64_t patience_us);

void pool_make_news(struct pool *pool);

/* The job that should go to the target next, chosen as for a worker. False if there is none. */
bool pool_lend(struct pool *pool, size_t target_index, bool singles_only, struct job_ref *out);

/* Whether a result from elsewhere is still wanted. */
bool pool_wants(struct pool *pool, const struct job_ref *ref);

/* Sets the state that users see of a job that is lent. */
void pool_note_running(struct pool *pool, const struct job_ref *ref, bool running);

/* What another machine made of a job, or of a comparison's pair. */
struct remote_ending {
    struct job_ref ref;
    json_t *request;    /* as the store has it, or NULL to load it from there */
    const json_t *host; /* NULL if no machine ran it to its end */
    int64_t host_id;
    int64_t used_us;
    const struct result *result;
    const struct error *outcome;
    struct item_list *items; /* of a pair; taken over as by store_end_pair */
};

/* The first ending of a job is stored, and any other dropped: that is ERROR_NOT_FOUND. A host that
 * is not of the job's target is ERROR_INVALID. After any other failure the job is queued again. */
bool pool_end_remote(struct pool *pool, const struct remote_ending *ending, struct error *err);

/* ---- Guests: other daemons' jobs. They share the workers as the jobs of one more submitter. */

struct guest {
    bool bulk;
    int32_t cpu;
    /* Both are called on a lane. work returns the code of a run that failed. After left the pool
     * does not use the guest again; finished is false if it was dismissed or the pool
     * is stopping. */
    enum error_code (*work)(struct guest *guest, const struct bench *bench);
    void (*left)(struct guest *guest, bool finished, int64_t used_us);
    struct job_ref ref; /* the pool's own */
};

/* Borrows the guest until it has left, or the pool has stopped. */
bool pool_admit_guest(struct pool *pool, struct guest *guest, struct error *err);

/* True if no lane had taken the guest: it is then out of the pool, without a call of left. Else its
 * run is stopped if interrupt is set. */
bool pool_dismiss_guest(struct pool *pool, const struct guest *guest, bool interrupt);

bool pool_guest_runs(struct pool *pool, const struct guest *guest);
