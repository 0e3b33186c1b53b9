/* The one thread that writes. It applies writes in order, and many share one commit. */
#pragma once

#include <sys/queue.h>

#include "daemon/store/database.h"

struct writer;

struct write {
    /* Runs inside a transaction, and again if that was rolled back. */
    void (*apply)(struct database *db, void *context);
    /* For writer_hand_over. stored is false only if the writer was destroyed first. */
    void (*release)(void *context, bool stored);
    void *context;
    size_t bytes; /* of memory that it holds until then */
    bool light;   /* a cancel, which takes a small part of the time of a result */

    /* The writer's own. */
    STAILQ_ENTRY(write) link;
    bool finished;
    struct error failure;
};

/* Borrows db. On failure returns NULL and fills err. */
struct writer *writer_create(struct database *db, struct error *err);

/* Commits what is left. Accepts NULL. */
void writer_destroy(struct writer *writer);

/* Queues a write, which is committed within some milliseconds. writer_await must follow. */
void writer_begin(struct writer *writer, struct write *write);

/* Has the write committed now, unless it was, and says how that went. */
bool writer_await(struct writer *writer, struct write *write, struct error *err);

/* Begins and awaits. */
bool writer_run(struct writer *writer, void (*apply)(struct database *db, void *context),
                void *context, struct error *err);

/* Queues a write that is tried until it succeeds, and then released on the writer's thread.
 * Unless urgent, it first waits while the backlog is long; a light one only until a commit fails.
 */
void writer_hand_over(struct writer *writer, struct write *write, bool urgent);

/* Whether the last commit failed. */
bool writer_is_failing(const struct writer *writer);

/* Whether the backlog is long, too. Hand over no more light writes then. */
bool writer_is_jammed(struct writer *writer);

/* From now on writer_hand_over never waits, so a failing disk cannot hold up a shutdown. */
void writer_stop_throttling(struct writer *writer);

int64_t writer_stall_us(struct writer *writer);
