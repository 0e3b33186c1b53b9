#include "daemon/pool/queue.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"

enum {
    /* A submitter this far ahead still has single jobs taken before others' batches. */
    HEAD_START_US = 50000,
    /* A lead beyond this and the last job is forgiven: it came from workers that nobody else could
     * use. */
    LONGEST_LEAD_US = 1000000,
};

static int compare_ids(const void *a, const void *b)
{
    return strcmp(a, b);
}

void queue_init(struct queue *queue, size_t worker_count, size_t target_count)
{
    *queue =
        (struct queue){.worker_count = worker_count, .taker_count = worker_count + target_count};
    TAILQ_INIT(&queue->all);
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
    for (struct account *account = LIST_FIRST(&queue->accounts), *next = NULL; account;
         account = next) {
        next = LIST_NEXT(account, link);
        free(account);
    }
}

struct account *queue_account(struct queue *queue, const char *submitter)
{
    struct account *account = NULL;

    LIST_FOREACH (account, &queue->accounts, link)
        if (!strcmp(account->name, submitter))
            return account;
    account = calloc(1, sizeof *account + (queue->taker_count + 1) * sizeof *account->singles);
    if (!account)
        return NULL;
    snprintf(account->name, sizeof account->name, "%s", submitter);
    TAILQ_INIT(&account->batches);
    for (size_t i = 0; i <= queue->taker_count; i++)
        TAILQ_INIT(&account->singles[i]);
    LIST_INSERT_HEAD(&queue->accounts, account, link);
    return account;
}

struct submission *queue_add(struct queue *queue, struct account *account,
                             const struct job_ref *ref, uint32_t count)
{
    struct submission *const submission =
        calloc(1, sizeof *submission + count * sizeof(struct slot));

    if (!submission)
        return NULL;
    memcpy(submission->id, ref->submission, sizeof submission->id);
    submission->account = account;
    submission->is_batch = ref->position != POSITION_SINGLE;
    submission->count = count;
    submission->arrival = ++queue->arrivals;
    if (submission->is_batch)
        submission->cursors = calloc(queue->taker_count, sizeof *submission->cursors);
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

static struct submission_list *ready_list(const struct submission *submission)
{
    return submission->is_batch ? &submission->account->batches
                                : &submission->account->singles[submission->slots[0].worker + 1];
}

/* A batch starts level with the others, or it would run alone until it had caught up. */
static void level_with_others(struct submission *batch)
{
    const struct submission *least = TAILQ_FIRST(&batch->account->batches);
    const struct submission *other = NULL;

    TAILQ_FOREACH (other, &batch->account->batches, ready_link)
        if (other->served_us < least->served_us)
            least = other;
    if (least)
        batch->served_us = least->served_us;
}

static void mark_queued(struct queue *queue, struct submission *submission, uint32_t index)
{
    if (submission->queued++ == 0) {
        if (submission->is_batch)
            level_with_others(submission);
        TAILQ_INSERT_TAIL(ready_list(submission), submission, ready_link);
    }

    const int16_t taker = submission->slots[index].worker;
    const size_t first = taker == ANY_WORKER ? 0 : (size_t)taker;
    const size_t end = taker == ANY_WORKER ? queue->worker_count : first + 1;
    for (size_t i = first; submission->is_batch && i < end; i++)
        if (submission->cursors[i] > index)
            submission->cursors[i] = index;
}

/* The lowest standing of the other active accounts, or this one's if there is none. */
static int64_t lowest_of_others(const struct queue *queue, const struct account *account)
{
    const struct account *lowest = NULL;
    const struct account *other = NULL;

    LIST_FOREACH (other, &queue->active, active_link)
        if (other != account && (!lowest || other->served_us < lowest->served_us))
            lowest = other;
    return (lowest ? lowest : account)->served_us;
}

/* An account that becomes active starts level with the others too. */
static void add_unended(struct queue *queue, struct account *account)
{
    if (account->unended++)
        return;
    account->served_us = lowest_of_others(queue, account);
    LIST_INSERT_HEAD(&queue->active, account, active_link);
}

void queue_charge(struct queue *queue, struct submission *submission, int64_t us)
{
    struct account *const account = submission->account;
    const int64_t highest_us = lowest_of_others(queue, account) + LONGEST_LEAD_US;

    submission->served_us += us;
    account->served_us = MIN_OF(account->served_us, highest_us) + us;
}

void queue_set_state(struct queue *queue, struct submission *submission, uint32_t index,
                     enum slot_state state)
{
    const enum slot_state before = submission->slots[index].state;

    submission->slots[index].state = (uint8_t)state;
    if (before == SLOT_QUEUED && --submission->queued == 0)
        TAILQ_REMOVE(ready_list(submission), submission, ready_link);
    if (state == SLOT_QUEUED)
        mark_queued(queue, submission, index);
    if (before == SLOT_ENDED)
        add_unended(queue, submission->account);
    if (state == SLOT_ENDED && --submission->account->unended == 0)
        LIST_REMOVE(submission->account, active_link);
    queue->running = queue->running + (state == SLOT_RUNNING) - (before == SLOT_RUNNING);
    queue->unended = queue->unended + (before == SLOT_ENDED) - (state == SLOT_ENDED);
    submission->unended = submission->unended + (before == SLOT_ENDED) - (state == SLOT_ENDED);
}

static struct submission *next_single(const struct account *account, size_t worker, bool local)
{
    struct submission *const any = local ? TAILQ_FIRST(&account->singles[0]) : NULL;
    struct submission *const own = TAILQ_FIRST(&account->singles[worker + 1]);

    return !own || (any && any->arrival < own->arrival) ? any : own;
}

static bool advance_cursor(struct submission *batch, size_t worker, bool local)
{
    uint32_t *const cursor = &batch->cursors[worker];

    for (; *cursor < batch->count; ++*cursor) {
        const struct slot *const slot = &batch->slots[*cursor];
        if (slot->state == SLOT_QUEUED &&
            ((local && slot->worker == ANY_WORKER) || slot->worker == (int)worker))
            return true;
    }
    return false;
}

static struct submission *next_batch(const struct account *account, size_t worker, bool local)
{
    struct submission *best = NULL;
    struct submission *batch = NULL;

    TAILQ_FOREACH (batch, &account->batches, ready_link)
        if ((!best || batch->served_us < best->served_us) && advance_cursor(batch, worker, local))
            best = batch;
    return best;
}

/* Either may be NULL. The first wins a tie. */
static struct submission *less_served(struct submission *first, struct submission *second)
{
    return !first || (second && second->account->served_us < first->account->served_us) ? second
                                                                                        : first;
}

struct submission *queue_next(const struct queue *queue, size_t worker, bool singles_only,
                              uint32_t *index)
{
    const struct account *account = NULL;
    struct submission *batch = NULL;
    struct submission *single = NULL;
    const bool local = worker < queue->worker_count;

    LIST_FOREACH (account, &queue->active, active_link) {
        batch = less_served(batch, next_batch(account, worker, local));
        single = less_served(single, next_single(account, worker, local));
    }
    *index = 0;
    if (singles_only && batch && single &&
        single->account->served_us > batch->account->served_us + HEAD_START_US)
        return NULL;
    if (singles_only || !batch || less_served(batch, single) != batch)
        return single;
    *index = batch->cursors[worker];
    return batch;
}

void queue_list(const struct queue *queue, const struct queue_filter *filter, int64_t cursor,
                size_t limit, struct job_page *out)
{
    const struct submission *submission = NULL;

    out->count = 0;
    out->next = 0;
    TAILQ_FOREACH (submission, &queue->all, all_link) {
        const struct job_ref first = queue_ref(submission, 0);
        if (id_is_comparison(&first) || submission->guest ||
            (filter->submitter && strcmp(filter->submitter, submission->account->name) != 0))
            continue;
        for (uint32_t i = 0; i < submission->count; i++) {
            const int64_t place = submission->arrival * LIMIT_BATCH_JOBS + i;
            const enum slot_state state = submission->slots[i].state;
            if (place < cursor || state == SLOT_ENDED ||
                !(state == SLOT_RUNNING ? filter->running : filter->queued))
                continue;
            if (out->count == limit) {
                out->next = place;
                return;
            }
            out->refs[out->count++] = queue_ref(submission, i);
        }
    }
}
