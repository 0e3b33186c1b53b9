/* A job between leaving the queue and being stored as ended. */
#include "daemon/pool/internal.h"

#include <stdlib.h>

struct task task_take(struct pool *pool, struct submission *submission, uint32_t index)
{
    const struct task task = {.ref = queue_ref(submission, index),
                              .job = submission->held,
                              .urgent = !submission->is_batch,
                              .guest = submission->guest};

    pool->held -= submission->held != NULL;
    submission->held = NULL;
    submission->slots[index].lent = false;
    queue_set_state(&pool->queue, submission, index, SLOT_TAKEN);
    return task;
}

void task_charge(struct pool *pool, struct task *task, int64_t used_us)
{
    struct submission *const submission = queue_find(&pool->queue, &task->ref);

    queue_charge(&pool->queue, submission, used_us);
    submission->account->used_us += used_us;
    task->urgent |= submission->queued == 0;
}

void task_parse(struct task *task, json_t *request, struct error *refusal)
{
    task->job = malloc(sizeof *task->job);
    if (task->job && !job_parse(request, task->job, refusal)) {
        *task->job = (struct job){.json = json_incref(request), .cpu = JOB_ANY_CPU};
        refusal->code = refusal->code == ERROR_INTERNAL ? ERROR_INTERNAL : ERROR_UNSUPPORTED;
    }
}

bool task_load(struct pool *pool, struct task *task, struct error *refusal, struct error *err)
{
    if (task->job)
        return true;
    json_t *const request = store_load_request(pool->store, &task->ref, NULL, err);
    if (!request)
        return false;
    task_parse(task, request, refusal);
    json_decref(request);
    return task->job || error_out_of_memory(err);
}

void task_note_ended(void *context, const struct job_ref *ref)
{
    struct pool *const pool = context;
    struct waiter *waiter = NULL;

    pthread_mutex_lock(&pool->lock);
    struct submission *const submission = queue_find(&pool->queue, ref);
    queue_set_state(&pool->queue, submission, queue_index(ref), SLOT_ENDED);
    for (struct waiter *next = LIST_FIRST(&submission->waiters); (waiter = next);) {
        next = LIST_NEXT(waiter, link);
        if (waiter->position == ref->position || !submission->unended) {
            LIST_REMOVE(waiter, link);
            waiter->ended = true;
            pthread_cond_signal(&waiter->wake);
        }
    }
    if (!submission->unended)
        queue_remove(&pool->queue, submission);
    pthread_mutex_unlock(&pool->lock);
}

bool task_end(struct pool *pool, const struct task *task, int64_t host_id,
              const struct result *result, const struct error *outcome, struct error *err)
{
    const struct ending ending = {.ref = task->ref,
                                  .job = task->job,
                                  .host = host_id,
                                  .result = result,
                                  .error = outcome,
                                  .urgent = task->urgent,
                                  .on_stored = task_note_ended,
                                  .context = pool};

    usage_count_ending(pool, result, outcome->code);
    return store_end_job(pool->store, &ending, err);
}

bool task_end_pair(struct pool *pool, const struct task *task, struct item_list *items,
                   struct error *err)
{
    return store_end_pair(pool->store, &task->ref, items, task->urgent, task_note_ended, pool, err);
}

void task_give_back(struct pool *pool, const struct job_ref *ref, const struct error *err)
{
    if (err->code == ERROR_NOT_FOUND) {
        task_note_ended(pool, ref);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    queue_set_state(&pool->queue, queue_find(&pool->queue, ref), queue_index(ref), SLOT_QUEUED);
    lanes_dispatch(pool);
    pool_signal_news(pool);
    pthread_mutex_unlock(&pool->lock);
}

void task_free_job(struct job *job)
{
    if (job)
        job_free(job);
    free(job);
}
