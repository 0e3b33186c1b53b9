/* The threads that run jobs, and how jobs are handed to them. */
#include "daemon/pool/internal.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>

#include "daemon/log.h"
#include "daemon/pool/remote.h"
#include "daemon/store/clock.h"
#include "daemon/store/courtesy.h"

enum {
    RETRY_MS = 1000,
    GRACE_MS = 1000, /* beyond a job's timeout, before its worker is overdue */
    SHORT_JOB_US = 3000,
    STREAK_FOR_ALL_LANES = 8,
};

/* False if there is nothing for this lane to do. */
static bool assign_task(struct lane *lane)
{
    struct worker *const worker = lane->worker;
    struct pool *const pool = worker->pool;
    const size_t worker_index = (size_t)(worker - pool->workers);
    uint32_t index = 0;

    if (pool->stopping ||
        (lane >= worker->lanes + USUAL_LANES && worker->short_streak < STREAK_FOR_ALL_LANES))
        return false;
    struct submission *const submission =
        queue_next(&pool->queue, worker_index, lane == &worker->lanes[0], &index);
    if (!submission)
        return false;
    queue_charge(&pool->queue, submission, TURN_US);
    lane->task = task_take(pool, submission, index);
    lane->busy = true;
    lane->started_us = 0;
    worker->busy_lanes++;
    return true;
}

static bool assign_to_worker(struct worker *worker)
{
    for (size_t i = 0; i < LANES_PER_WORKER; i++) {
        struct lane *const lane = &worker->lanes[i];
        if (!lane->busy && assign_task(lane)) {
            pthread_cond_signal(&lane->wake);
            return true;
        }
    }
    return false;
}

void lanes_dispatch(struct pool *pool)
{
    for (size_t load = 0; load < LANES_PER_WORKER; load++)
        for (size_t i = 0; i < pool->worker_count; i++)
            if (pool->workers[i].busy_lanes == load)
                assign_to_worker(&pool->workers[i]);
}

void lane_interrupt(const struct lane *lane)
{
    eventfd_write(lane->cancel_fd, 1);
}

void lanes_cancel(const struct pool *pool, const struct job_ref *ref)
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

static void allow_one_run(const struct lane *lane)
{
    const int64_t due_us = clock_now_us(CLOCK_MONOTONIC) +
                           ((int64_t)lane->task.job->controls.timeout_ms + GRACE_MS) * 1000;
    int64_t known_us = lane->worker->due_us;

    while (known_us < due_us &&
           !atomic_compare_exchange_weak(&lane->worker->due_us, &known_us, due_us))
        continue;
}

bool pool_is_overdue(struct pool *pool)
{
    const int64_t now_us = clock_now_us(CLOCK_MONOTONIC);

    for (size_t i = 0; i < pool->worker_count * LANES_PER_WORKER; i++)
        if (lane_is_overdue(pool_lane(pool, i), now_us))
            return true;
    return false;
}

static void note_started(void *context, int64_t started_us)
{
    struct lane *const lane = context;
    struct pool *const pool = lane->worker->pool;

    allow_one_run(lane);
    if (lane->started_us)
        return;
    lane->started_us = started_us;
    pthread_mutex_lock(&pool->lock);
    queue_set_state(&pool->queue, queue_find(&pool->queue, &lane->task.ref),
                    queue_index(&lane->task.ref), SLOT_RUNNING);
    pthread_mutex_unlock(&pool->lock);
}

static void run_job(struct lane *lane, struct result *result, struct error *outcome)
{
    const struct worker *const worker = lane->worker;
    const struct run_control control = {.bulk = lane->task.ref.position != POSITION_SINGLE,
                                        .cancel_fd = lane->cancel_fd,
                                        .on_start = note_started,
                                        .context = lane};

    allow_one_run(lane);
    lane->executing_since_us = clock_now_us(CLOCK_MONOTONIC);
    if (!control.bulk)
        courtesy_begin_quiet();
    /* The workers may have changed since the job was accepted. */
    if (!pool_check_cpu(worker->pool, lane->task.job->cpu, outcome))
        outcome->code = ERROR_UNSUPPORTED;
    else if (crashes_allow(worker->pool, &lane->task.ref, outcome) &&
             execute_job(&worker->pool->tools, worker->station, worker->trip_times, lane->task.job,
                         &control, result, outcome))
        outcome->code = ERROR_NONE;
    if (!control.bulk)
        courtesy_end_quiet();
    lane->executing_since_us = 0;
}

static int64_t time_used_us(const struct lane *lane)
{
    return lane->started_us ? clock_now_us(CLOCK_MONOTONIC) - lane->started_us : 0;
}

/* Charges the job's time. False if the job should run again after a restart: a failure during a
 * shutdown may be the shutdown's doing. */
static bool settle_run(struct lane *lane, struct error *outcome)
{
    struct pool *const pool = lane->worker->pool;

    pthread_mutex_lock(&pool->lock);
    task_charge(pool, &lane->task, time_used_us(lane));
    if (lane->cancelled)
        outcome->code = ERROR_CANCELLED;
    const bool keep = !pool->stopping || lane->cancelled || outcome->code == ERROR_NONE;
    pthread_mutex_unlock(&pool->lock);
    return keep;
}

static bool run_and_end_job(struct lane *lane, struct error *err)
{
    struct pool *const pool = lane->worker->pool;
    struct result result = {0};
    struct error outcome = {0};
    bool ok = task_load(pool, &lane->task, &outcome, err);

    if (ok && !outcome.code)
        run_job(lane, &result, &outcome);
    if (ok && settle_run(lane, &outcome))
        ok = task_end(pool, &lane->task, lane->worker->host_id, &result, &outcome, err);
    result_free(&result);
    task_free_job(lane->task.job);
    return ok;
}

static bool run_on_bench(void *context, struct job *job, struct result *result,
                         struct error *outcome)
{
    struct lane *const lane = context;

    lane->task.job = job;
    run_job(lane, result, outcome);
    lane->task.job = NULL;
    return !outcome->code;
}

static struct bench bench_of(struct lane *lane)
{
    return (struct bench){lane->worker->host, run_on_bench, lane, USUAL_LANES - 1,
                          &lane->worker->waits_paid_us};
}

static bool run_and_end_pair(struct lane *lane, struct error *err)
{
    struct pool *const pool = lane->worker->pool;
    const struct bench bench = bench_of(lane);
    struct item_list items = {0};
    struct error outcome;
    bool ok = remeasure_pair(pool->store, &lane->task.ref, &bench, &items, &outcome, err);

    if (ok && settle_run(lane, &outcome)) {
        if (outcome.code == ERROR_CANCELLED)
            item_list_free(&items);
        ok = task_end_pair(pool, &lane->task, &items, err);
    }
    item_list_free(&items);
    return ok;
}

static void run_guest(struct lane *lane)
{
    struct guest *const guest = lane->task.guest;
    const struct bench bench = bench_of(lane);
    struct error outcome = {.code = guest->work(guest, &bench)};
    const int64_t used_us = time_used_us(lane);
    const bool finished = settle_run(lane, &outcome) && outcome.code != ERROR_CANCELLED;

    task_note_ended(lane->worker->pool, &lane->task.ref);
    guest->left(guest, finished, used_us);
}

static void run_task(struct lane *lane)
{
    struct pool *const pool = lane->worker->pool;
    struct error err;

    if ((id_is_comparison(&lane->task.ref) ? run_and_end_pair : run_and_end_job)(lane, &err))
        return;
    LOG_FAILURE("cannot run a job of %s: %s", lane->task.ref.submission, err.message);
    if (err.code != ERROR_NOT_FOUND)
        poll(&(struct pollfd){.fd = lane->cancel_fd, .events = POLLIN}, 1, RETRY_MS);
    task_give_back(pool, &lane->task.ref, &err);
}

/* With the lock held. */
static void take_next_task(struct lane *lane, bool was_short)
{
    struct worker *const worker = lane->worker;

    lane->cancelled = lane->busy = false;
    worker->busy_lanes--;
    worker->short_streak = was_short ? worker->short_streak + 1 : 0;
    assign_task(lane);
    if (!worker->busy_lanes)
        worker->short_streak = 0;
    while (worker->short_streak == STREAK_FOR_ALL_LANES && assign_to_worker(worker))
        continue;
}

static void run_tasks(struct lane *lane)
{
    struct pool *const pool = lane->worker->pool;
    eventfd_t ignored = 0;

    pthread_mutex_lock(&pool->lock);
    while (lane->busy || !pool->stopping) {
        if (!lane->busy) {
            pthread_cond_wait(&lane->wake, &pool->lock);
            continue;
        }
        pthread_mutex_unlock(&pool->lock);
        (lane->task.guest ? run_guest : run_task)(lane);
        pthread_mutex_lock(&pool->lock);
        if (lane->cancelled)
            eventfd_read(lane->cancel_fd, &ignored);
        take_next_task(lane, time_used_us(lane) < SHORT_JOB_US);
    }
    pthread_mutex_unlock(&pool->lock);
}

static void *run_lane(void *lane)
{
    crashes_run_lane(lane, run_tasks);
    return NULL;
}

bool lane_start(struct lane *lane, struct error *err)
{
    lane->cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (lane->cancel_fd < 0)
        return error_system(err, "make an eventfd");
    errno = pthread_create(&lane->thread, NULL, run_lane, lane);
    if (errno)
        return error_system(err, "start a thread");
    lane->has_thread = true;
    pthread_setname_np(lane->thread, "lane");
    return true;
}
