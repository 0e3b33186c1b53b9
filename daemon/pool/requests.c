/* What clients ask of the pool: submit, wait, cancel, list. */
#include "daemon/pool/internal.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/store/clock.h"
#include "proto/macros.h"

/* Single jobs that wait in memory. Further ones are read back from the store in their turn. */
enum { MAX_HELD_JOBS = 4 };

/* How long a job's insert may wait to share a commit with its result. */
static const double HEAD_START_SECONDS = 0.02;

static bool has_room(const struct pool *pool, const struct account *account, uint32_t count,
                     struct error *err)
{
    const uint32_t share = account->name[0] ? pool->limits.per_token : pool->limits.total;

    if (count > MIN_OF(share, pool->limits.total))
        return error_set(err, ERROR_TOO_LARGE,
                         "the queue holds at most %u of your jobs; split the batch",
                         MIN_OF(share, pool->limits.total));
    if (pool->stopping)
        return error_set(err, ERROR_BUSY, "the daemon is stopping; try again later");
    if (pool->queue.unended + pool->reserved + count > pool->limits.total)
        return error_set(err, ERROR_BUSY, "the queue is full (at most %u jobs); try again later",
                         pool->limits.total);
    return account->unended + account->reserved + count <= share ||
           error_set(err, ERROR_QUOTA,
                     "%s may have at most %u jobs in the queue; try again once some have ended",
                     account->name, share);
}

/* Gives the account that holds the room; NULL on failure. */
static struct account *reserve(struct pool *pool, const struct origin *origin, uint32_t count,
                               struct error *err)
{
    pthread_mutex_lock(&pool->lock);
    struct account *const account = queue_account(&pool->queue, origin->submitter);
    const bool ok = account && has_room(pool, account, count, err);
    if (ok) {
        pool->reserved += count;
        account->reserved += count;
    }
    pthread_mutex_unlock(&pool->lock);
    if (!account)
        error_out_of_memory(err);
    return ok ? account : NULL;
}

/* With the lock held. */
static void release(struct pool *pool, struct account *account, uint32_t count)
{
    pool->reserved -= count;
    account->reserved -= count;
}

/* Turns a reservation into queued jobs. Takes over held, which may be NULL, unless it fails: when
 * out of memory, or of room to hold a job. */
static bool enqueue(struct pool *pool, struct account *account, const struct job_ref *ref,
                    const struct batch *jobs, struct job *held)
{
    struct submission *submission = NULL;

    pthread_mutex_lock(&pool->lock);
    if (!held || pool->held < MAX_HELD_JOBS)
        submission = queue_add(&pool->queue, account, ref, jobs->count);
    if (submission) {
        submission->held = held;
        pool->held += held != NULL;
        release(pool, account, jobs->count);
        for (uint32_t i = 0; i < jobs->count; i++) {
            submission->slots[i].worker =
                pool_taker_index(pool, jobs->entries[i].target, jobs->entries[i].cpu);
            queue_set_state(&pool->queue, submission, i, SLOT_QUEUED);
        }
        lanes_dispatch(pool);
        pool_signal_news(pool);
    }
    pthread_mutex_unlock(&pool->lock);
    return submission != NULL;
}

/* Enqueues jobs if storing them worked, and else gives up their reservation. */
static bool enqueue_stored(struct pool *pool, struct account *account, bool stored,
                           const struct job_ref *ref, const struct batch *jobs, struct error *err)
{
    if (stored && (!jobs->count || enqueue(pool, account, ref, jobs, NULL)))
        return true;
    pthread_mutex_lock(&pool->lock);
    release(pool, account, jobs->count);
    pthread_mutex_unlock(&pool->lock);
    return stored && error_out_of_memory(err);
}

/* Takes over job. */
static bool admit(struct pool *pool, const struct origin *origin, struct job *job,
                  const char *target, const struct job_ref *ref, const struct patience *patience,
                  struct error *err)
{
    const struct batch alone = {.entries = &(struct batch_entry){.cpu = job->cpu, .target = target},
                                .count = 1};
    struct account *const account = reserve(pool, origin, 1, err);
    struct admission *const admission =
        account ? store_begin_job(pool->store, origin, ref, job, target, err) : NULL;
    struct patience early = *patience, rest = *patience;
    struct error ignored;

    /* The job runs while it is written, unless that is likely to fail, or it must be read back to
     * be sent. */
    if (admission && !target && !store_is_failing(pool->store) &&
        enqueue(pool, account, ref, &alone, job)) {
        early.seconds = MIN_OF(patience->seconds, HEAD_START_SECONDS);
        rest.seconds -= early.seconds;
        pool_wait(pool, ref, &early);
        if (!store_await_job(pool->store, admission, err)) {
            pool_cancel(pool, ref, &ignored);
            return false;
        }
    } else {
        task_free_job(job);
        if (!account || !enqueue_stored(pool, account,
                                        admission && store_await_job(pool->store, admission, err),
                                        ref, &alone, err))
            return false;
    }
    pool_wait(pool, ref, &rest);
    return true;
}

bool pool_submit_job(struct pool *pool, const struct origin *origin, struct job *job,
                     const char *target, const struct patience *patience, struct job_ref *out,
                     struct error *err)
{
    if (origin->earlier.submission[0]) {
        job_free(job);
        *out = origin->earlier;
        pool_wait(pool, out, patience);
        return true;
    }

    struct job *const own = malloc(sizeof *own);
    if (!own) {
        job_free(job);
        return error_out_of_memory(err);
    }
    *own = *job;
    *job = (struct job){0};
    *out = id_create(POSITION_SINGLE);
    return admit(pool, origin, own, target, out, patience, err);
}

bool pool_submit_batch(struct pool *pool, const struct origin *origin, const struct batch *batch,
                       struct job_ref *out, struct error *err)
{
    if (origin->earlier.submission[0]) {
        *out = origin->earlier;
        return true;
    }

    struct account *const account = reserve(pool, origin, batch->count, err);
    *out = id_create(POSITION_WHOLE_BATCH);
    return account &&
           enqueue_stored(pool, account,
                          store_add_batch(pool->store, origin, out->submission, batch, err), out,
                          batch, err);
}

bool pool_submit_comparison(struct pool *pool, const struct origin *origin,
                            const struct comparison *comparison, struct job_ref *out,
                            struct error *err)
{
    if (origin->earlier.submission[0]) {
        *out = origin->earlier;
        return true;
    }

    const struct batch pairs = {.entries = calloc(comparison->waiting + 1, sizeof *pairs.entries),
                                .count = comparison->waiting};
    if (!pairs.entries)
        return error_out_of_memory(err);
    for (uint32_t i = 0; i < pairs.count; i++)
        pairs.entries[i] =
            (struct batch_entry){.cpu = JOB_ANY_CPU, .target = comparison->orders[i].target};

    struct account *const account = reserve(pool, origin, pairs.count, err);
    *out = id_create_comparison();
    const bool ok =
        account && enqueue_stored(pool, account,
                                  store_add_comparison(pool->store, origin, out, comparison, err),
                                  out, &pairs, err);
    free(pairs.entries);
    return ok;
}

struct submission *pool_find_unended(const struct pool *pool, const struct job_ref *ref)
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
    struct submission *const submission = pool_find_unended(pool, ref);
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
    const struct submission *const submission = pool_find_unended(pool, ref);
    if (submission)
        state = has_started(submission, ref) ? STATE_RUNNING : STATE_QUEUED;
    pthread_mutex_unlock(&pool->lock);
    return state;
}

bool pool_is_foreign(struct pool *pool, const struct job_ref *ref, const char *submitter)
{
    pthread_mutex_lock(&pool->lock);
    const struct submission *const submission = pool_find_unended(pool, ref);
    const bool foreign = submission && strcmp(submission->account->name, submitter) != 0;
    pthread_mutex_unlock(&pool->lock);
    return foreign;
}

void pool_list(struct pool *pool, const struct queue_filter *filter, int64_t cursor, size_t limit,
               struct job_page *out)
{
    pthread_mutex_lock(&pool->lock);
    queue_list(&pool->queue, filter, cursor, limit, out);
    pthread_mutex_unlock(&pool->lock);
}

/* Jobs that a cancel has taken from the queue, all of one submission. */
struct withdrawal {
    struct task task; /* the last */
    int32_t *positions;
    size_t count;
};

static bool withdraw(struct pool *pool, const struct job_ref *ref, struct withdrawal *out)
{
    struct submission *const submission = pool_find_unended(pool, ref);

    if (!submission)
        return true;
    const uint32_t first = queue_index(ref);
    const uint32_t count = ref->position == POSITION_WHOLE_BATCH ? submission->count : 1;
    out->positions = calloc(count, sizeof *out->positions);
    if (!out->positions)
        return false;
    for (uint32_t i = first; i < first + count; i++) {
        if (submission->slots[i].state == SLOT_QUEUED || submission->slots[i].lent) {
            pool->has_recalled |= submission->slots[i].lent;
            out->task = task_take(pool, submission, i);
            out->positions[out->count++] = out->task.ref.position;
        }
    }
    lanes_cancel(pool, ref);
    pool_signal_news(pool);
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
        /* One job is always taken: it may be a refused one, which must not run. */
        ok = ok && (i == 0 || store_takes_cancels(pool->store, err));
        ok = ok && (id_is_comparison(ref)
                        ? task_end_pair(pool, task, &(struct item_list){0}, err)
                        : task_load(pool, task, &refusal, err) &&
                              task_end(pool, task, pool->host_id, &no_result, &cancelled, err));
        if (!ok)
            task_give_back(pool, &task->ref, err);
        ok = ok || err->code == ERROR_NOT_FOUND;
        task_free_job(task->job);
        task->job = NULL;
    }
    free(taken.positions);
    return ok;
}
