/* The order in which jobs run. A batch's job costs four bytes here; its text stays in the store.
 * Nothing here locks: the pool does. */
#pragma once

#include <sys/queue.h>

#include "daemon/pool/pool.h"

enum { ANY_WORKER = -1 };

enum slot_state { SLOT_ENDED, SLOT_QUEUED, SLOT_TAKEN, SLOT_RUNNING };

struct slot {
    int16_t worker; /* the index of a taker, or ANY_WORKER */
    uint8_t state;  /* enum slot_state */
    bool lent;      /* taken by a target, and no ending has come back */
};

struct waiter;
struct account;
struct guest;

/* A single job, or a batch. */
struct submission {
    char id[SUBMISSION_ID_SIZE]; /* first, as the key of the tree */
    struct account *account;
    bool is_batch;
    uint32_t count, queued, unended;
    int64_t arrival;     /* counts up from 1 */
    int64_t served_us;   /* time that its jobs have had */
    uint32_t *cursors;   /* of a batch, by taker: no job for it lies before this position */
    struct job *held;    /* a single job that need not be loaded; the pool owns it */
    struct guest *guest; /* set if its one job is another daemon's, and so not in the store */
    LIST_HEAD(, waiter) waiters;
    TAILQ_ENTRY(submission) all_link, ready_link;
    struct slot slots[];
};

TAILQ_HEAD(submission_list, submission);

/* A submitter. Those that have jobs share the workers' time equally. It lasts as long as
 * the queue. */
struct account {
    char name[LIMIT_SUBMITTER_BYTES + 1];
    size_t unended, reserved;
    int64_t served_us; /* its standing among the active ones: the lowest goes next */
    int64_t used_us;   /* all the time that its jobs have had */
    LIST_ENTRY(account) link, active_link;
    struct submission_list batches;
    struct submission_list singles[]; /* [0] for any worker, then one for each taker */
};

struct queue {
    void *by_id;
    struct submission_list all;
    LIST_HEAD(, account) accounts, active;
    size_t worker_count, taker_count; /* the takers are the workers, then a fleet's targets */
    size_t unended, running;
    int64_t arrivals;
};

void queue_init(struct queue *queue, size_t worker_count, size_t target_count);

void queue_free(struct queue *queue);

/* Adds the account if it is new. NULL when out of memory. */
struct account *queue_account(struct queue *queue, const char *submitter);

/* Adds a submission whose jobs all count as ended. NULL when out of memory. */
struct submission *queue_add(struct queue *queue, struct account *account,
                             const struct job_ref *ref, uint32_t count);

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

/* The job that this taker should take, of the submitter who has had the least time: from the batch
 * that has had the least, else the oldest single job. NULL if there is none. With singles_only,
 * also if all who have single jobs are well ahead of someone who has a batch. */
struct submission *queue_next(const struct queue *queue, size_t worker, bool singles_only,
                              uint32_t *index);

/* Counts a worker's time against a submission that has not ended, and against its submitter. */
void queue_charge(struct queue *queue, struct submission *submission, int64_t us);

/* A page of the jobs that have not ended, in order of arrival. */
void queue_list(const struct queue *queue, const struct queue_filter *filter, int64_t cursor,
                size_t limit, struct job_page *out);
