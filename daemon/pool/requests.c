/* What clients ask of the pool: submit, wait, cancel, list. */
#include "daemon/pool/internal.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/store/clock.h"
#include "proto/macros.h"

/* Single jobs that wait in memory. Further ones are read back from the store in their turn. */
enum { MAX_HELD_JOBS = 4 };

static bool reserve(struct pool *pool, uint32_t count, struct error *err)
{
    bool ok = false;

    pthread_mutex_lock(&pool->lock);
    if (count > pool->max_queued) {
        error_set(err, ERROR_TOO_LARGE, "the queue holds at most %u jobs; split the batch",
                  pool->max_queued);
    } else if (pool->stopping) {
        error_set(err, ERROR_BUSY, "the daemon is stopping; try again later");
    } else if (pool->queue.unended + pool->reserved + count > pool->max_queued) {
        error_set(err, ERROR_BUSY, "the queue is full (at most %u jobs); try again later",
                  pool->max_queued);
    } else {
        pool->reserved += count;
        ok = true;
    }
    pthread_mutex_unlock(&pool->lock);
    return ok;
}

static void release(struct pool *pool, uint32_t count)
{
    pthread_mutex_lock(&pool->lock);
    pool->reserved -= count;
    pthread_mutex_unlock(&pool->lock);
}

/* Turns a reservation into queued jobs. Takes over held, which may be NULL, unless it fails: when
 * out of memory, or of room to hold a job. */
static bool enqueue(struct pool *pool, const struct job_ref *ref, const struct batch *jobs,
                    struct job *held)
{
    struct submission *submission = NULL;

    pthread_mutex_lock(&pool->lock);
    if (!held || pool->held < MAX_HELD_JOBS)
        submission = queue_add(&pool->queue, ref, jobs->count);
    if (submission) {
        submission->held = held;
        pool->held += held != NULL;
        pool->reserved -= jobs->count;
        for (uint32_t i = 0; i < jobs->count; i++) {
            submission->slots[i].worker = pool_worker_index(pool, jobs->entries[i].cpu);
            queue_set_state(&pool->queue, submission, i, SLOT_QUEUED);
        }
        lanes_dispatch(pool);
    }
    pthread_mutex_unlock(&pool->lock);
    return submission != NULL;
}

/* Enqueues jobs if storing them worked, and else gives up their reservation. */
static bool enqueue_stored(struct pool *pool, bool stored, const struct job_ref *ref,
                           const struct batch *jobs, struct error *err)
{
    if (stored && enqueue(pool, ref, jobs, NULL))
        return true;
    release(pool, jobs->count);
    return stored && error_out_of_memory(err);
}

/* Takes over job. */
static bool admit(struct pool *pool, struct job *job, const struct job_ref *ref,
                  const struct patience *patience, struct error *err)
{
    const struct batch alone = {.entries = &(struct batch_entry){.cpu = job->cpu}, .count = 1};
    struct admission *const admission = store_begin_job(pool->store, ref, job, err);
    struct error ignored;

    /* The job runs while it is written. A short one is then stored with its result in one commit.
     */
    if (admission && enqueue(pool, ref, &alone, job)) {
        pool_wait(pool, ref, patience);
        if (store_await_job(pool->store, admission, err))
            return true;
        pool_cancel(pool, ref, &ignored);
        return false;
    }
    task_free_job(job);
    if (!enqueue_stored(pool, admission && store_await_job(pool->store, admission, err), ref,
                        &alone, err))
        return false;
    pool_wait(pool, ref, patience);
    return true;
}

bool pool_submit_job(struct pool *pool, struct job *job, const struct patience *patience,
                     struct job_ref *out, struct error *err)
{
    struct job *const own = malloc(sizeof *own);

    if (!own) {
        job_free(job);
        return error_out_of_memory(err);
    }
    *own = *job;
    *job = (struct job){0};
    *out = id_create(POSITION_SINGLE);
    if (pool_check_cpu(pool, own->cpu, err) && reserve(pool, 1, err))
        return admit(pool, own, out, patience, err);
    task_free_job(own);
    return false;
}

bool pool_submit_batch(struct pool *pool, const struct batch *batch, struct job_ref *out,
                       struct error *err)
{
    *out = id_create(POSITION_WHOLE_BATCH);
    return reserve(pool, batch->count, err) &&
           enqueue_stored(pool, store_add_batch(pool->store, out->submission, batch, err), out,
                          batch, err);
}

/* NULL if the job, or the whole batch, has ended. */
static struct submission *find_unended(const struct pool *pool, const struct job_ref *ref)
{
    struct submission *const submission = queue_find(&pool->queue, ref);

    if (submission && ref->position >= 0 && submission->slots[ref->position].state == SLOT_ENDED)
        return NULL;
    return submission;
}

bool pool_wait(struct pool *pool, const struct job_ref *ref, const struct patience *patience)
{
    struct waiter waiter = {.position = ref->position, .wake = PTHREAD_COND_INITIALIZER};
    int64_t now_us = clock_now_us(CLOCK_MONOTONIC);
    const int64_t deadline_us = now_us + (int64_t)(patience->seconds * US_PER_SECOND);

    pthread_mutex_lock(&pool->lock);
    struct submission *const submission = find_unended(pool, ref);
    waiter.ended = !submission;
    if (submission)
        LIST_INSERT_HEAD(&submission->waiters, &waiter, link);
    while (!waiter.ended && !pool->stopping && now_us < deadline_us) {
        const struct timespec until = clock_timespec(MIN_OF(deadline_us, now_us + US_PER_SECOND));
        if (pthread_cond_clockwait(&waiter.wake, &pool->lock, CLOCK_MONOTONIC, &until) != 0 &&
            patience->gave_up(patience->context))
            break;
        now_us = clock_now_us(CLOCK_MONOTONIC);
    }
    if (!waiter.ended)
        LIST_REMOVE(&waiter, link);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_destroy(&waiter.wake);
    return waiter.ended;
}

static bool has_started(const struct submission *submission, const struct job_ref *ref)
{
    if (ref->position != POSITION_WHOLE_BATCH)
        return submission->slots[queue_index(ref)].state == SLOT_RUNNING;
    return submission->queued < submission->count;
}

enum job_state pool_state(struct pool *pool, const struct job_ref *ref)
{
    enum job_state state = STATE_DONE;

    pthread_mutex_lock(&pool->lock);
    const struct submission *const submission = find_unended(pool, ref);
    if (submission)
        state = has_started(submission, ref) ? STATE_RUNNING : STATE_QUEUED;
    pthread_mutex_unlock(&pool->lock);
    return state;
}

void pool_list(struct pool *pool, bool queued, bool running, int64_t cursor, size_t limit,
               struct job_page *out)
{
    pthread_mutex_lock(&pool->lock);
    queue_list(&pool->queue, queued, running, cursor, limit, out);
    pthread_mutex_unlock(&pool->lock);
}

/* Jobs that a cancel has taken from the queue, all of one submission. */
struct withdrawal {
    struct task task; /* the last */
    int32_t *positions;
    size_t count;
};

static void interrupt_lanes(const struct pool *pool, const struct job_ref *ref)
{
    for (size_t i = 0; i < pool->worker_count * LANES_PER_WORKER; i++) {
        struct lane *const lane = pool_lane(pool, i);
        if (lane->busy && !strcmp(lane->task.ref.submission, ref->submission) &&
            (ref->position == POSITION_WHOLE_BATCH || ref->position == lane->task.ref.position)) {
            lane->cancelled = true;
            lane_interrupt(lane);
        }
    }
}

static bool withdraw(struct pool *pool, const struct job_ref *ref, struct withdrawal *out)
{
    struct submission *const submission = find_unended(pool, ref);

    if (!submission)
        return true;
    const uint32_t first = queue_index(ref);
    const uint32_t count = ref->position == POSITION_WHOLE_BATCH ? submission->count : 1;
    out->positions = calloc(count, sizeof *out->positions);
    if (!out->positions)
        return false;
    for (uint32_t i = first; i < first + count; i++) {
        if (submission->slots[i].state == SLOT_QUEUED) {
            out->task = task_take(pool, submission, i);
            out->positions[out->count++] = out->task.ref.position;
        }
    }
    interrupt_lanes(pool, ref);
    return true;
}

bool pool_cancel(struct pool *pool, const struct job_ref *ref, struct error *err)
{
    const struct result no_result = {0};
    const struct error cancelled = {.code = ERROR_CANCELLED};
    struct withdrawal taken = {0};
    struct task *const task = &taken.task;
    struct error refusal;

    pthread_mutex_lock(&pool->lock);
    bool ok = withdraw(pool, ref, &taken) || error_out_of_memory(err);
    pthread_mutex_unlock(&pool->lock);

    for (size_t i = 0; i < taken.count; i++) {
        task->ref.position = taken.positions[i];
        task->urgent = i + 1 == taken.count;
        ok = ok && task_load(pool, task, &refusal, err) &&
             task_end(pool, task, &pool->workers[0], &no_result, &cancelled, err);
        if (!ok)
            task_give_back(pool, &task->ref, err);
        ok = ok || err->code == ERROR_NOT_FOUND;
        task_free_job(task->job);
        task->job = NULL;
    }
    free(taken.positions);
    return ok;
}
