/* Runs the store's queue on the worker cores. Safe from any thread. */
#pragma once

#include "daemon/pool/topology.h"
#include "daemon/store/history.h"

struct pool;

/* How long a caller will wait. */
struct patience {
    double seconds;
    bool (*gave_up)(void *context); /* asked about once a second */
    void *context;
};

/* Of jobs that have not ended. */
struct queue_limits {
    uint32_t total, per_token;
};

struct pool_settings {
    struct queue_limits limits;
    char *hostname; /* NULL for the kernel's */
    bool in_fleet;
};

struct queue_filter {
    bool queued, running;
    const char *submitter; /* NULL for any */
};

/* Starts the workers, and resumes the jobs that were left in the queue. On failure returns NULL
 * and fills err. */
struct pool *pool_create(struct store *store, const struct topology *topology,
                         const struct pool_settings *settings, struct error *err);

/* Ends all waits, and refuses new jobs. Running jobs are stopped, and stay queued on disk. */
void pool_stop(struct pool *pool);

/* Call after pool_stop, and after store_close, whose last commits report to the pool.
 * Accepts NULL. */
void pool_destroy(struct pool *pool);

/* Refuses a job's cpu, as ERROR_INVALID, unless it is a worker's. */
bool pool_check_cpu(const struct pool *pool, int32_t cpu, struct error *err);

/* Queues a job, and waits for it as pool_wait does. True means that it is on disk. Frees the job's
 * members either way. A full queue is ERROR_BUSY, and a submitter's full share ERROR_QUOTA. A retry
 * queues nothing, and gives origin's earlier work. Targets, here and below, come
 * from pool_target. */
bool pool_submit_job(struct pool *pool, const struct origin *origin, struct job *job,
                     const char *target, const struct patience *patience, struct job_ref *out,
                     struct error *err);

/* As pool_submit_job, without the wait. */
bool pool_submit_batch(struct pool *pool, const struct origin *origin, const struct batch *batch,
                       struct job_ref *out, struct error *err);

/* As pool_submit_batch. From then on the comparison counts as a batch of its pairs. */
bool pool_submit_comparison(struct pool *pool, const struct origin *origin,
                            const struct comparison *comparison, struct job_ref *out,
                            struct error *err);

/* Waits for a job or a whole batch. True once it has ended and is on disk, or if it is unknown. */
bool pool_wait(struct pool *pool, const struct job_ref *ref, const struct patience *patience);

/* STATE_QUEUED, STATE_RUNNING, or STATE_DONE for a job or batch that is not in the queue. */
enum job_state pool_state(struct pool *pool, const struct job_ref *ref);

/* Whether a job or a batch has not ended, and is another submitter's. */
bool pool_is_foreign(struct pool *pool, const struct job_ref *ref, const char *submitter);

/* Cancels what has not ended of a job or a whole batch; pool_wait tells when that is on disk. */
bool pool_cancel(struct pool *pool, const struct job_ref *ref, struct error *err);

/* A page of the jobs that have not ended, in order of arrival. */
void pool_list(struct pool *pool, const struct queue_filter *filter, int64_t cursor, size_t limit,
               struct job_page *out);

struct pool_load {
    size_t queued, running;
};

struct pool_load pool_read_load(struct pool *pool);

/* Whether a worker has jobs under way, and has begun no run for longer than they may last. */
bool pool_is_overdue(struct pool *pool);

/* Repeats the checks of GET /v1/host that measure; takes some seconds at most. */
void pool_survey(struct pool *pool);

/* The body of GET /v1/host. NULL when out of memory. */
json_t *pool_describe(struct pool *pool);

/* The body of GET /v1/events. NULL on failure, as when there are no workers. */
json_t *pool_list_events(const struct pool *pool, struct error *err);

/* The body of POST /v1/inspect, made on the calling thread; NULL with a job error. */
json_t *pool_inspect(struct pool *pool, const struct job *job, struct error *err);
