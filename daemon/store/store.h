/* The database: the durable queue, and every job that has ended. Safe from any thread. A call that
 * fails fills err: ERROR_STORAGE, or ERROR_NOT_FOUND for an id that is not there. */
#pragma once

#include <stdio.h>

#include "daemon/store/id.h"
#include "proto/job.h"
#include "proto/result.h"

struct store;

enum job_state { STATE_QUEUED, STATE_RUNNING, STATE_DONE, STATE_FAILED, STATE_CANCELLED };

const char *store_state_name(enum job_state state);

/* Creates or upgrades the database, and holds it against other daemons. */
struct store *store_open(const char *path, struct error *err);

/* Absolute. */
const char *store_path(const struct store *store);

/* From now on store_end_job never waits. */
void store_begin_closing(struct store *store);

/* Commits what is under way. Accepts NULL. */
void store_close(struct store *store);

/* How long writes have waited since a commit last ended, well or not; 0 if none waits. */
int64_t store_stall_us(struct store *store);

/* Gives the id under which this description of a host is stored. */
bool store_add_host(struct store *store, const json_t *description, int64_t *id, struct error *err);

/* On disk. */
uint64_t store_bytes(const struct store *store);

/* Whether the last write failed. */
bool store_is_failing(const struct store *store);

/* False while writes fail and many are waiting. */
bool store_takes_cancels(struct store *store, struct error *err);

/* A consistent copy of the database in a file that has no name; the caller closes fd. Writes go on
 * meanwhile. Stops early once gave_up returns true. */
bool store_backup(struct store *store, bool (*gave_up)(void *context), void *context, int *fd,
                  struct error *err);

/* ---- The queue */

/* The request that work comes from. */
struct origin {
    char submitter[LIMIT_SUBMITTER_BYTES + 1]; /* the name of its token, or "" */
    char key[LIMIT_KEY_BYTES + 1];             /* its Idempotency-Key, or "" */
    char fingerprint[HASH_TEXT_SIZE];          /* of what it asks for, if it has a key */
    struct job_ref earlier;                    /* of a retry, the first one's work; else zeroed */
};

/* A single job on its way to disk. */
struct admission;

/* Returns at once, so the job may run, and even end, meanwhile. store_await_job must follow. */
struct admission *store_begin_job(struct store *store, const struct origin *origin,
                                  const struct job_ref *ref, const struct job *job,
                                  const char *target, struct error *err);

/* True once the job is on disk. Frees admission. */
bool store_await_job(struct store *store, struct admission *admission, struct error *err);

struct batch_entry {
    const char *text; /* a JSON object, without the defaults */
    uint32_t size;
    int32_t cpu;
    const char *target;
};

struct batch {
    json_t *defaults; /* may be NULL */
    json_t *skipped;  /* NULL unless it is a sweep, which alone may have no entries */
    struct batch_entry *entries;
    uint32_t count;
};

/* Stores all of it or nothing, in pieces between which other writes get their turn. */
bool store_add_batch(struct store *store, const struct origin *origin, const char *id,
                     const struct batch *batch, struct error *err);

/* Calls visit for each job in the queue, oldest first, until it returns false. total is the size of
 * the job's submission. */
typedef bool queue_visitor(void *context, const struct job_ref *ref, uint32_t total, int32_t cpu,
                           const char *target, const char *submitter, struct error *err);
bool store_scan_queue(struct store *store, queue_visitor *visit, void *context, struct error *err);

struct arrival {
    int64_t submitted_us;
    char submitter[LIMIT_SUBMITTER_BYTES + 1];
};

/* A queued job's fields, with its batch's defaults. The caller owns them. arrival may be NULL. */
json_t *store_load_request(struct store *store, const struct job_ref *ref, struct arrival *arrival,
                           struct error *err);

/* ---- Ending a job */

struct ending {
    struct job_ref ref;
    const struct job *job;
    int64_t host;
    const struct result *result; /* after an error, only its code_hash and form are used */
    const struct error *error;   /* ERROR_NONE: done; ERROR_CANCELLED: cancelled; else failed */
    bool urgent;                 /* commit now, and not with the next group */
    /* Called on another thread once the job is on disk, however many tries that takes. */
    void (*on_stored)(void *context, const struct job_ref *ref);
    void *context;
};

/* Moves a job out of the queue. Keeps no pointer but context. Fails only when out of memory. */
bool store_end_job(struct store *store, const struct ending *ending, struct error *err);

/* ---- Reading */

enum job_detail {
    DETAIL_WHOLE,
    DETAIL_LISTED, /* large members are named under "omitted" */
    DETAIL_BRIEF,  /* all but the smallest are */
};

/* Prints a job as one line of JSON, without the newline. pending is the state to show if it is
 * still in the queue, or STATE_DONE if it is known not to be; shown gets the state printed. */
bool store_print_job(struct store *store, const struct job_ref *ref, enum job_state pending,
                     enum job_detail detail, FILE *out, enum job_state *shown, struct error *err);

struct batch_progress {
    uint32_t total, done, failed, cancelled;
    bool ended;
};

bool store_read_batch(struct store *store, const char *id, struct batch_progress *out,
                      struct error *err);

/* The forms that a sweep has no jobs for, as an array that the caller owns. */
json_t *store_read_skipped(struct store *store, const char *id, struct error *err);

struct job_page {
    struct job_ref refs[LIMIT_PAGE_ITEMS];
    size_t count;
    int64_t next; /* the cursor of the following page; 0 after the last */
};

struct result_filter {
    const char *name, *batch, *mode, *hostname, *state, *submitter; /* NULL for any */
    enum { STABILITY_ANY, STABILITY_STABLE, STABILITY_UNSTABLE } stability;
    struct {
        const char *key, *value;
    } labels[LIMIT_LABEL_FILTERS];
    size_t label_count;
    int64_t since_us, until_us; /* since_us <= the time it ended < until_us */
};

/* Ended jobs, newest first, or in submitted order with a batch. The first page has cursor 0. */
bool store_find_results(struct store *store, const struct result_filter *filter, int64_t cursor,
                        size_t limit, struct job_page *out, struct error *err);
