#include "daemon/pool/queue.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare_ids(const void *a, const void *b)
{
    return strcmp(a, b);
}

bool queue_init(struct queue *queue, size_t worker_count)
{
    *queue = (struct queue){.worker_count = worker_count,
                            .singles = calloc(worker_count + 1, sizeof *queue->singles)};
    TAILQ_INIT(&queue->all);
    TAILQ_INIT(&queue->batches);
    for (size_t i = 0; queue->singles && i <= worker_count; i++)
        TAILQ_INIT(&queue->singles[i]);
    return queue->singles != NULL;
}

static void free_submission(void *node)
{
    struct submission *const submission = node;

    free(submission->cursors);
    free(submission);
}

void queue_free(struct queue *queue)
{
    tdestroy(queue->by_id, free_submission);
    free(queue->singles);
}

struct submission *queue_add(struct queue *queue, const struct job_ref *ref, uint32_t count)
{
    struct submission *const submission =
        calloc(1, sizeof *submission + count * sizeof(struct slot));

    if (!submission)
        return NULL;
    memcpy(submission->id, ref->submission, sizeof submission->id);
    submission->is_batch = ref->position != POSITION_SINGLE;
    submission->count = count;
    submission->arrival = ++queue->arrivals;
    if (submission->is_batch)
        submission->cursors = calloc(queue->worker_count, sizeof *submission->cursors);
    if ((submission->is_batch && !submission->cursors) ||
        !tsearch(submission, &queue->by_id, compare_ids)) {
        free_submission(submission);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&queue->all, submission, all_link);
    return submission;
}

void queue_remove(struct queue *queue, struct submission *submission)
{
    TAILQ_REMOVE(&queue->all, submission, all_link);
    tdelete(submission, &queue->by_id, compare_ids);
    free_submission(submission);
}

struct submission *queue_find(const struct queue *queue, const struct job_ref *ref)
{
    struct submission *const *const node = tfind(ref->submission, &queue->by_id, compare_ids);

    if (!node || (*node)->is_batch != (ref->position != POSITION_SINGLE))
        return NULL;
    return queue_index(ref) < (*node)->count ? *node : NULL;
}

static struct submission_list *ready_list(struct queue *queue, const struct submission *submission)
{
    return submission->is_batch ? &queue->batches
                                : &queue->singles[submission->slots[0].worker + 1];
}

/* A batch starts level with the others, or it would run alone until it had caught up. */
static void level_with_others(const struct queue *queue, struct submission *batch)
{
    const struct submission *least = TAILQ_FIRST(&queue->batches);
    const struct submission *other = NULL;

    TAILQ_FOREACH (other, &queue->batches, ready_link)
        if (other->served_us < least->served_us)
            least = other;
    if (least)
        batch->served_us = least->served_us;
}

static void mark_queued(struct queue *queue, struct submission *submission, uint32_t index)
{
    if (submission->queued++ == 0) {
        if (submission->is_batch)
            level_with_others(queue, submission);
        TAILQ_INSERT_TAIL(ready_list(queue, submission), submission, ready_link);
    }
    for (size_t i = 0; submission->is_batch && i < queue->worker_count; i++)
        if (submission->cursors[i] > index)
            submission->cursors[i] = index;
}

void queue_set_state(struct queue *queue, struct submission *submission, uint32_t index,
                     enum slot_state state)
{
    const enum slot_state before = submission->slots[index].state;

    submission->slots[index].state = (uint8_t)state;
    if (before == SLOT_QUEUED && --submission->queued == 0)
        TAILQ_REMOVE(ready_list(queue, submission), submission, ready_link);
    if (state == SLOT_QUEUED)
        mark_queued(queue, submission, index);
    queue->running = queue->running + (state == SLOT_RUNNING) - (before == SLOT_RUNNING);
    queue->unended = queue->unended + (before == SLOT_ENDED) - (state == SLOT_ENDED);
    submission->unended = submission->unended + (before == SLOT_ENDED) - (state == SLOT_ENDED);
}

struct submission *queue_next_single(const struct queue *queue, size_t worker)
{
    struct submission *const any = TAILQ_FIRST(&queue->singles[0]);
    struct submission *const own = TAILQ_FIRST(&queue->singles[worker + 1]);

    return !own || (any && any->arrival < own->arrival) ? any : own;
}

static bool advance_cursor(struct submission *batch, size_t worker)
{
    uint32_t *const cursor = &batch->cursors[worker];

    for (; *cursor < batch->count; ++*cursor) {
        const struct slot *const slot = &batch->slots[*cursor];
        if (slot->state == SLOT_QUEUED &&
            (slot->worker == ANY_WORKER || slot->worker == (int)worker))
            return true;
    }
    return false;
}

struct submission *queue_next_in_batch(const struct queue *queue, size_t worker, uint32_t *index)
{
    struct submission *best = NULL;
    struct submission *batch = NULL;

    TAILQ_FOREACH (batch, &queue->batches, ready_link)
        if ((!best || batch->served_us < best->served_us) && advance_cursor(batch, worker))
            best = batch;
    if (best)
        *index = best->cursors[worker];
    return best;
}

void queue_list(const struct queue *queue, bool queued, bool running, int64_t cursor, size_t limit,
                struct job_page *out)
{
    const struct submission *submission = NULL;

    out->count = 0;
    out->next = 0;
    TAILQ_FOREACH (submission, &queue->all, all_link) {
        for (uint32_t i = 0; i < submission->count; i++) {
            const int64_t place = submission->arrival * LIMIT_BATCH_JOBS + i;
            const enum slot_state state = submission->slots[i].state;
            if (place < cursor || state == SLOT_ENDED ||
                !(state == SLOT_RUNNING ? running : queued))
                continue;
            if (out->count == limit) {
                out->next = place;
                return;
            }
            out->refs[out->count++] = queue_ref(submission, i);
        }
    }
}
