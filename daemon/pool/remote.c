#include "daemon/pool/remote.h"

#include <string.h>

#include "daemon/pool/internal.h"
#include "daemon/store/clock.h"

/* No token can have this name. */
#define GUEST_ACCOUNT "(fleet)"

const char *pool_intern_target(struct pool *pool, const char *text)
{
    for (size_t i = 0; i < pool->target_count; i++)
        if (!strcmp(pool->targets[i], text))
            return pool->targets[i];
    if (pool->target_count == LIMIT_FLEET_TARGETS)
        return NULL;
    snprintf(pool->targets[pool->target_count], TARGET_SIZE, "%s", text);
    return pool->targets[pool->target_count++];
}

const char *pool_target(struct pool *pool, const char *text, struct error *err)
{
    pthread_mutex_lock(&pool->lock);
    const char *const target = pool_intern_target(pool, text);
    pthread_mutex_unlock(&pool->lock);
    if (!target)
        error_set(err, ERROR_TOO_LARGE,
                  "jobs have gone to %d hosts and CPU models since the daemon started; restart it",
                  LIMIT_FLEET_TARGETS);
    return target;
}

const char *pool_target_at(struct pool *pool, size_t index)
{
    pthread_mutex_lock(&pool->lock);
    const bool exists = index < pool->target_count;
    pthread_mutex_unlock(&pool->lock);
    return exists ? pool->targets[index] : NULL;
}

int16_t pool_taker_index(const struct pool *pool, const char *target, int32_t cpu)
{
    if (!target)
        return pool_worker_index(pool, cpu);
    return (int16_t)(pool->worker_count + (size_t)(target - pool->targets[0]) / TARGET_SIZE);
}

json_t *pool_introduce(const struct pool *pool)
{
    const json_t *const model = json_object_get(pool->host, "cpu_model");
    json_t *const cpus = json_array();

    for (size_t i = 0; i < pool->worker_count; i++)
        json_array_append_new(cpus, json_integer(pool->workers[i].cpu));
    return json_pack("{sO ss ss? so ss}", "hostname", json_object_get(pool->host, "hostname"),
                     "cpu_model", json_is_string(model) ? json_string_value(model) : "unknown",
                     "clock", pool_clock_name(pool), "cpus", cpus, "version", SNIPBENCH_VERSION);
}

void pool_signal_news(struct pool *pool)
{
    pool->has_news = true;
    pthread_cond_signal(&pool->news);
}

void pool_make_news(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool_signal_news(pool);
    pthread_mutex_unlock(&pool->lock);
}

bool pool_await_news(struct pool *pool, int64_t patience_us)
{
    const struct timespec due = clock_timespec(clock_now_us(CLOCK_MONOTONIC) + patience_us);

    pthread_mutex_lock(&pool->lock);
    if (!pool->has_news)
        pthread_cond_clockwait(&pool->news, &pool->lock, CLOCK_MONOTONIC, &due);
    const bool recalled = pool->has_recalled;
    pool->has_news = pool->has_recalled = false;
    pthread_mutex_unlock(&pool->lock);
    return recalled;
}

bool pool_lend(struct pool *pool, size_t target_index, bool singles_only, struct job_ref *out)
{
    uint32_t index = 0;

    pthread_mutex_lock(&pool->lock);
    struct submission *const submission =
        pool->stopping
            ? NULL
            : queue_next(&pool->queue, pool->worker_count + target_index, singles_only, &index);
    if (submission) {
        queue_charge(&pool->queue, submission, TURN_US);
        *out = task_take(pool, submission, index).ref;
        submission->slots[index].lent = true;
    }
    pthread_mutex_unlock(&pool->lock);
    return submission != NULL;
}

/* A job that is queued may have been lent before a restart. */
static struct submission *find_wanted(const struct pool *pool, const struct job_ref *ref)
{
    struct submission *const submission = queue_find(&pool->queue, ref);
    const struct slot *const slot = submission ? &submission->slots[queue_index(ref)] : NULL;

    return slot && ref->position != POSITION_WHOLE_BATCH &&
                   slot->worker >= (int)pool->worker_count &&
                   (slot->lent || slot->state == SLOT_QUEUED)
               ? submission
               : NULL;
}

bool pool_wants(struct pool *pool, const struct job_ref *ref)
{
    pthread_mutex_lock(&pool->lock);
    const bool wanted = find_wanted(pool, ref) != NULL;
    pthread_mutex_unlock(&pool->lock);
    return wanted;
}

void pool_note_running(struct pool *pool, const struct job_ref *ref, bool running)
{
    pthread_mutex_lock(&pool->lock);
    struct submission *const submission = find_wanted(pool, ref);
    if (submission && submission->slots[queue_index(ref)].lent)
        queue_set_state(&pool->queue, submission, queue_index(ref),
                        running ? SLOT_RUNNING : SLOT_TAKEN);
    pthread_mutex_unlock(&pool->lock);
}

static bool claim(struct pool *pool, const struct remote_ending *ending, struct task *out,
                  struct error *err)
{
    struct submission *const submission = find_wanted(pool, &ending->ref);
    const uint32_t index = queue_index(&ending->ref);

    if (!submission)
        return error_set(err, ERROR_NOT_FOUND, "the job has ended");
    const char *const target =
        pool->targets[(size_t)submission->slots[index].worker - pool->worker_count];
    if (ending->host && !target_includes(target, ending->host))
        return error_set(err, ERROR_INVALID, "it ran elsewhere than on %s", target);
    *out = task_take(pool, submission, index);
    queue_set_state(&pool->queue, submission, index, SLOT_RUNNING);
    task_charge(pool, out, ending->used_us);
    return true;
}

bool pool_end_remote(struct pool *pool, const struct remote_ending *ending, struct error *err)
{
    struct task task = {0};
    struct error refusal;

    pthread_mutex_lock(&pool->lock);
    const bool claimed = claim(pool, ending, &task, err);
    pthread_mutex_unlock(&pool->lock);
    if (!claimed)
        return false;

    if (ending->request && !task.job)
        task_parse(&task, ending->request, &refusal);
    const bool ok = id_is_comparison(&task.ref)
                        ? task_end_pair(pool, &task, ending->items, err)
                        : task_load(pool, &task, &refusal, err) &&
                              task_end(pool, &task, ending->host ? ending->host_id : pool->host_id,
                                       ending->result, ending->outcome, err);
    if (!ok)
        task_give_back(pool, &task.ref, err);
    task_free_job(task.job);
    return ok;
}

bool pool_admit_guest(struct pool *pool, struct guest *guest, struct error *err)
{
    guest->ref = id_create(guest->bulk ? 0 : POSITION_SINGLE);
    pthread_mutex_lock(&pool->lock);
    struct account *const account = queue_account(&pool->queue, GUEST_ACCOUNT);
    struct submission *const submission =
        account ? queue_add(&pool->queue, account, &guest->ref, 1) : NULL;
    if (submission) {
        submission->guest = guest;
        submission->slots[0].worker = pool_worker_index(pool, guest->cpu);
        queue_set_state(&pool->queue, submission, 0, SLOT_QUEUED);
        lanes_dispatch(pool);
    }
    pthread_mutex_unlock(&pool->lock);
    return submission || error_out_of_memory(err);
}

bool pool_dismiss_guest(struct pool *pool, const struct guest *guest, bool interrupt)
{
    pthread_mutex_lock(&pool->lock);
    struct submission *const submission = queue_find(&pool->queue, &guest->ref);
    const bool waiting = submission && submission->queued;
    if (waiting) {
        queue_set_state(&pool->queue, submission, 0, SLOT_ENDED);
        queue_remove(&pool->queue, submission);
    } else if (interrupt) {
        lanes_cancel(pool, &guest->ref);
    }
    pthread_mutex_unlock(&pool->lock);
    return waiting;
}

bool pool_guest_runs(struct pool *pool, const struct guest *guest)
{
    return pool_state(pool, &guest->ref) != STATE_QUEUED;
}
