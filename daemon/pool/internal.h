/* Shared by the files of the pool. What changes is guarded by pool.lock. */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "daemon/pool/execute.h"
#include "daemon/pool/pool.h"
#include "daemon/pool/queue.h"
#include "daemon/pool/usage.h"

/* While one lane's job is measured, the others prepare and store theirs. Lane 0 takes only single
 * jobs, so one never waits for a batch to give up a lane. Those past the usual ones work only
 * while jobs are so short that a core runs dry whenever a lane must wait for the CPU; long jobs in
 * hand would hold memory, and hold up other batches. */
enum { USUAL_LANES = 4, LANES_PER_WORKER = 8 };

/* Charged as each job is taken, so that equals take turns. */
enum { TURN_US = 100 };

enum { MAX_SUSPECTS = 1024 };

/* A job that was taken from the queue. */
struct task {
    struct job_ref ref;
    struct job *job; /* NULL until it is loaded */
    bool urgent;     /* someone may be waiting for this very job */
    struct guest *guest;
};

/* A thread that runs jobs for a worker. It stays on the daemon's CPUs. */
struct lane {
    struct worker *worker;
    pthread_t thread;
    bool has_thread;
    pthread_cond_t wake;
    int cancel_fd;
    bool busy, cancelled;
    _Atomic int64_t executing_since_us; /* 0 when loading or storing, which wait for the disk */
    struct task task;
    int64_t started_us; /* 0 until the task first runs */
};

struct worker {
    struct pool *pool;
    int32_t cpu;
    struct station *station;
    struct trip_times *trip_times;
    json_t *host;
    int64_t host_id;
    size_t busy_lanes;
    size_t short_streak;           /* of its last jobs, since it was idle */
    _Atomic int64_t due_us;        /* by when every run that has begun should have ended */
    _Atomic int64_t waits_paid_us; /* see struct round_runner */
    struct lane lanes[LANES_PER_WORKER];
};

struct waiter {
    int32_t position;
    pthread_cond_t wake;
    bool ended;
    LIST_ENTRY(waiter) link;
};

struct pool {
    struct store *store;
    struct toolchain tools;
    sem_t inspections; /* that may start; each can take a process and much memory */
    struct survey *survey;
    struct worker *workers;
    size_t worker_count;
    struct queue_limits limits;
    bool in_fleet;
    json_t *host; /* the first worker's, if there is one */
    int64_t host_id;
    struct job_ref suspects[MAX_SUSPECTS]; /* once for each crash that a queued job has caused */
    size_t suspect_count;

    pthread_mutex_t lock;
    struct queue queue;
    size_t reserved; /* room for jobs that are being written */
    size_t held;     /* submissions that hold their job */
    bool stopping;
    struct endings ended;

    pthread_cond_t news;
    bool has_news, has_recalled;
    size_t target_count;
    char targets[LIMIT_FLEET_TARGETS][TARGET_SIZE];
};

/* Counts through the lanes of all workers. */
static inline struct lane *pool_lane(const struct pool *pool, size_t index)
{
    return &pool->workers[index / LANES_PER_WORKER].lanes[index % LANES_PER_WORKER];
}

static inline bool lane_is_overdue(const struct lane *lane, int64_t now_us)
{
    return lane->executing_since_us && now_us > lane->worker->due_us;
}

/* ---- With the lock held */

/* NULL if the job, or the whole batch, has ended. */
struct submission *pool_find_unended(const struct pool *pool, const struct job_ref *ref);

/* Reads which jobs of the queue have crashed the daemon, and notes further crashes. */
void crashes_watch(struct pool *pool);

/* Hands queued jobs to idle lanes, those of the least busy workers first. */
void lanes_dispatch(struct pool *pool);

/* Stops the lane's run. */
void lane_interrupt(const struct lane *lane);

/* Stops the runs of a job or a whole batch, which then end as cancelled. */
void lanes_cancel(const struct pool *pool, const struct job_ref *ref);

struct task task_take(struct pool *pool, struct submission *submission, uint32_t index);

/* Counts the time that a task has had, once it has run. */
void task_charge(struct pool *pool, struct task *task, int64_t used_us);

/* As pool_target. */
const char *pool_intern_target(struct pool *pool, const char *text);

/* Ends pool_await_news. */
void pool_signal_news(struct pool *pool);

/* ---- Without it */

bool lane_start(struct lane *lane, struct error *err);

void crashes_unwatch(const struct pool *pool);

/* Calls run. A crash of this thread meanwhile is blamed on the lane's task. */
void crashes_run_lane(struct lane *lane, void (*run)(struct lane *lane));

/* False for a job that has crashed the daemon too often. Call it on the lane, before each run. */
bool crashes_allow(const struct pool *pool, const struct job_ref *ref, struct error *err);

/* An index, or ANY_WORKER for a cpu that is none of them. */
int16_t pool_worker_index(const struct pool *pool, int32_t cpu);

/* For a slot. target is NULL, or one of the pool's own. */
int16_t pool_taker_index(const struct pool *pool, const char *target, int32_t cpu);

/* NULL without workers. */
const char *pool_clock_name(const struct pool *pool);

/* Reads the job from the store unless the task has it. A job that this version refuses is loaded
 * as far as it can be, with refusal filled. */
bool task_load(struct pool *pool, struct task *task, struct error *refusal, struct error *err);

/* The same from a request that is at hand. Leaves the task without a job when out of memory. */
void task_parse(struct task *task, json_t *request, struct error *refusal);

/* Has the store end the job. */
bool task_end(struct pool *pool, const struct task *task, int64_t host_id,
              const struct result *result, const struct error *outcome, struct error *err);

/* The same for a comparison's pair, as store_end_pair says. */
bool task_end_pair(struct pool *pool, const struct task *task, struct item_list *items,
                   struct error *err);

/* Takes a job out of the queue, and wakes those who wait for it. context is the pool. */
void task_note_ended(void *context, const struct job_ref *ref);

/* For a task that could not be loaded or ended because of err: queues it again, unless the store
 * does not have it. */
void task_give_back(struct pool *pool, const struct job_ref *ref, const struct error *err);

void usage_count_ending(struct pool *pool, const struct result *result, enum error_code code);

/* Frees a job on the heap. Accepts NULL. */
void task_free_job(struct job *job);
