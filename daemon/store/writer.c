#include "daemon/store/writer.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "daemon/log.h"
#include "daemon/store/clock.h"

enum {
    LINGER_US = 50000, /* how long a write that nobody awaits may gather company */
    RETRY_US = 500000,
    /* An urgent write may queue behind this much. */
    RESULT_WEIGHT = 12, /* in light writes */
    BACKLOG_WEIGHT = 256 * RESULT_WEIGHT,
    BACKLOG_BYTES = 8 << 20,
};

STAILQ_HEAD(write_list, write);

struct writer {
    struct database *db;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t work, progress;
    struct write_list pending;
    int64_t due_us;                 /* when to commit pending */
    int64_t waited_since_us;        /* for the next commit to end; 0 if there is no work */
    size_t held_weight, held_bytes; /* handed over and not released */
    bool throttling, closing;
    atomic_bool failing;
};

static size_t weight_of(const struct write *write)
{
    return write->light ? 1 : RESULT_WEIGHT;
}

static bool commit_range(struct database *db, struct write *first, const struct write *end,
                         struct error *err)
{
    database_run(db, "BEGIN IMMEDIATE", NULL);
    for (struct write *write = first; write != end; write = STAILQ_NEXT(write, link))
        write->apply(db, write->context);
    database_run(db, "COMMIT", NULL);
    return database_finish(db, err);
}

/* Sets each write's failure. One write too large for the disk must not fail the others. */
static void commit_group(struct writer *writer, struct write_list *group)
{
    struct error err;
    struct write *write = NULL;
    const bool together = commit_range(writer->db, STAILQ_FIRST(group), NULL, &err);
    bool hopeless = false;

    STAILQ_FOREACH (write, group, link) {
        write->failure.code = ERROR_NONE;
        if (together)
            continue;
        if (hopeless && write->release)
            write->failure = err;
        else if (!commit_range(writer->db, write, STAILQ_NEXT(write, link), &write->failure))
            hopeless = true;
    }
    if (!together && !writer->failing)
        LOG_FAILURE("cannot write: %s", err.message);
    if (together && writer->failing)
        LOG("writing works again");
    writer->failing = !together;
}

/* Called with the lock held, which it drops to release writes. */
static void settle_group(struct writer *writer, struct write_list *group, bool last_try)
{
    struct write_list again = STAILQ_HEAD_INITIALIZER(again);
    struct write_list released = STAILQ_HEAD_INITIALIZER(released);

    for (struct write *write = STAILQ_FIRST(group), *next = NULL; write; write = next) {
        next = STAILQ_NEXT(write, link);
        if (!write->release) {
            write->finished = true;
        } else if (write->failure.code && !last_try) {
            STAILQ_INSERT_TAIL(&again, write, link);
        } else {
            writer->held_weight -= weight_of(write);
            writer->held_bytes -= write->bytes;
            STAILQ_INSERT_TAIL(&released, write, link);
        }
    }
    if (STAILQ_EMPTY(&writer->pending))
        writer->due_us = clock_now_us(CLOCK_MONOTONIC) + RETRY_US;
    STAILQ_CONCAT(&writer->pending, &again);

    pthread_mutex_unlock(&writer->lock);
    pthread_cond_broadcast(&writer->progress);
    for (struct write *write = STAILQ_FIRST(&released), *next = NULL; write; write = next) {
        next = STAILQ_NEXT(write, link);
        write->release(write->context, !write->failure.code);
    }
    pthread_mutex_lock(&writer->lock);
}

static void *write_until_closed(void *context)
{
    struct writer *const writer = context;

    pthread_mutex_lock(&writer->lock);
    while (!writer->closing || !STAILQ_EMPTY(&writer->pending)) {
        if (STAILQ_EMPTY(&writer->pending)) {
            pthread_cond_wait(&writer->work, &writer->lock);
        } else if (!writer->closing && clock_now_us(CLOCK_MONOTONIC) < writer->due_us) {
            const struct timespec due = clock_timespec(writer->due_us);
            pthread_cond_clockwait(&writer->work, &writer->lock, CLOCK_MONOTONIC, &due);
        } else {
            struct write_list group = STAILQ_HEAD_INITIALIZER(group);
            const bool last_try = writer->closing;
            STAILQ_CONCAT(&group, &writer->pending);
            pthread_mutex_unlock(&writer->lock);
            commit_group(writer, &group);
            pthread_mutex_lock(&writer->lock);
            settle_group(writer, &group, last_try);
            writer->waited_since_us =
                STAILQ_EMPTY(&writer->pending) ? 0 : clock_now_us(CLOCK_MONOTONIC);
        }
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

struct writer *writer_create(struct database *db, struct error *err)
{
    struct writer *const writer = malloc(sizeof *writer);

    if (!writer) {
        error_out_of_memory(err);
        return NULL;
    }
    *writer = (struct writer){.db = db,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .work = PTHREAD_COND_INITIALIZER,
                              .progress = PTHREAD_COND_INITIALIZER,
                              .pending = STAILQ_HEAD_INITIALIZER(writer->pending),
                              .throttling = true};
    errno = pthread_create(&writer->thread, NULL, write_until_closed, writer);
    if (errno) {
        error_system(err, "start the database's writer");
        free(writer);
        return NULL;
    }
    pthread_setname_np(writer->thread, "writer");
    return writer;
}

void writer_destroy(struct writer *writer)
{
    if (!writer)
        return;
    pthread_mutex_lock(&writer->lock);
    writer->closing = true;
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_signal(&writer->work);
    pthread_join(writer->thread, NULL);
    free(writer);
}

/* Drops the lock. */
static void enqueue(struct writer *writer, struct write *write, bool urgent)
{
    const bool first = STAILQ_EMPTY(&writer->pending);

    if (!writer->waited_since_us)
        writer->waited_since_us = clock_now_us(CLOCK_MONOTONIC);
    STAILQ_INSERT_TAIL(&writer->pending, write, link);
    if (urgent)
        writer->due_us = 0;
    else if (first)
        writer->due_us = clock_now_us(CLOCK_MONOTONIC) + LINGER_US;
    pthread_mutex_unlock(&writer->lock);
    if (urgent || first)
        pthread_cond_signal(&writer->work);
}

void writer_begin(struct writer *writer, struct write *write)
{
    pthread_mutex_lock(&writer->lock);
    enqueue(writer, write, false);
}

bool writer_await(struct writer *writer, struct write *write, struct error *err)
{
    pthread_mutex_lock(&writer->lock);
    if (!write->finished) {
        writer->due_us = 0;
        pthread_cond_signal(&writer->work);
    }
    while (!write->finished)
        pthread_cond_wait(&writer->progress, &writer->lock);
    pthread_mutex_unlock(&writer->lock);
    if (write->failure.code)
        *err = write->failure;
    return !write->failure.code;
}

bool writer_run(struct writer *writer, void (*apply)(struct database *db, void *context),
                void *context, struct error *err)
{
    struct write write = {.apply = apply, .context = context};

    writer_begin(writer, &write);
    return writer_await(writer, &write, err);
}

static bool backlog_is_long(const struct writer *writer)
{
    return writer->held_weight >= BACKLOG_WEIGHT || writer->held_bytes >= BACKLOG_BYTES;
}

void writer_hand_over(struct writer *writer, struct write *write, bool urgent)
{
    pthread_mutex_lock(&writer->lock);
    while (!urgent && writer->throttling && backlog_is_long(writer) &&
           !(write->light && writer->failing))
        pthread_cond_wait(&writer->progress, &writer->lock);
    writer->held_weight += weight_of(write);
    writer->held_bytes += write->bytes;
    enqueue(writer, write, urgent || backlog_is_long(writer));
}

bool writer_is_failing(const struct writer *writer)
{
    return writer->failing;
}

bool writer_is_jammed(struct writer *writer)
{
    if (!writer->failing)
        return false;
    pthread_mutex_lock(&writer->lock);
    const bool jammed = backlog_is_long(writer);
    pthread_mutex_unlock(&writer->lock);
    return jammed;
}

void writer_stop_throttling(struct writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    writer->throttling = false;
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_broadcast(&writer->progress);
}

int64_t writer_stall_us(struct writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    const int64_t since_us = writer->waited_since_us;
    pthread_mutex_unlock(&writer->lock);
    return since_us ? clock_now_us(CLOCK_MONOTONIC) - since_us : 0;
}
