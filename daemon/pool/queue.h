/* The order in which jobs run. A batch's job costs four bytes here; its text stays in the store.
 * Nothing here locks: the pool does. */
#pragma once

#include <sys/queue.h>

#include "daemon/store/store.h"

enum { ANY_WORKER = -1 };

enum slot_state { SLOT_ENDED, SLOT_QUEUED, SLOT_TAKEN, SLOT_RUNNING };

struct slot {
    int16_t worker; /* an index, or ANY_WORKER */
    uint8_t state;  /* enum slot_state */
};

struct waiter;

/* A single job, or a batch. */
struct submission {
    char id[SUBMISSION_ID_SIZE]; /* first, as the key of the tree */
    bool is_batch;
    uint32_t count, queued, unended;
    int64_t arrival;   /* counts up from 1 */
    int64_t served_us; /* time that its jobs have had */
    uint32_t *cursors; /* of a batch, by worker: no job for it lies before this position */
    struct job *held;  /* a single job that need not be loaded; the pool owns it */
    LIST_HEAD(, waiter) waiters;
    TAILQ_ENTRY(submission) all_link, ready_link;
    struct slot slots[];
};

TAILQ_HEAD(submission_list, submission);

struct queue {
    void *by_id;
    struct submission_list all, batches;
    struct submission_list *singles; /* [0] for any worker, then one for each */
    size_t worker_count;
    size_t unended, running;
    int64_t arrivals;
};

/* False when out of memory. */
bool queue_init(struct queue *queue, size_t worker_count);

/* Accepts a zeroed queue. */
void queue_free(struct queue *queue);

/* Adds a submission whose jobs all count as ended. NULL when out of memory. */
struct submission *queue_add(struct queue *queue, const struct job_ref *ref, uint32_t count);

void queue_remove(struct queue *queue, struct submission *submission);

/* NULL unless ref is a batch in the queue, or a job of a submission that is. */
struct submission *queue_find(const struct queue *queue, const struct job_ref *ref);

static inline uint32_t queue_index(const struct job_ref *ref)
{
    return ref->position < 0 ? 0 : (uint32_t)ref->position;
}

static inline struct job_ref queue_ref(const struct submission *submission, uint32_t index)
{
    return id_ref(submission->id, submission->is_batch ? (int32_t)index : POSITION_SINGLE);
}

/* The only way to change a slot's state. Its worker is set before it is first queued. */
void queue_set_state(struct queue *queue, struct submission *submission, uint32_t index,
                     enum slot_state state);

/* The oldest single job that this worker may run; NULL if there is none. */
struct submission *queue_next_single(const struct queue *queue, size_t worker);

/* The first such job of the batch that has had the least time; NULL if there is none. */
struct submission *queue_next_in_batch(const struct queue *queue, size_t worker, uint32_t *index);

/* A page of the queued jobs, the running ones or both, in order of arrival. */
void queue_list(const struct queue *queue, bool queued, bool running, int64_t cursor, size_t limit,
                struct job_page *out);
