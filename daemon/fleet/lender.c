/* Sends jobs from the pool's queue to the stream, a window at a time, so that the queue still
 * decides whose turn it is. An order that nobody is known to hold is sent again and again. */
#include "daemon/fleet/internal.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "daemon/fleet/order.h"
#include "daemon/fleet/parcel.h"
#include "daemon/log.h"
#include "daemon/store/clock.h"
#include "proto/bulk_json.h"
#include "proto/macros.h"

enum {
    SWEEP_US = 250000,
    RECOUNT_US = 1000000,
    /* For each core of a target, a window holds this much work, within these numbers of jobs. It
     * is less than twice a machine's room: while most of a short stream is undelivered, the server
     * matches every subject in it for each delivery. */
    WINDOW_US = 90000,
    LEAST_WINDOW = 4,
    MOST_WINDOW = 88,
    WINDOW_BYTES = 64 << 20,
    MOST_KEPT_BYTES = 4096,
    MOST_LOSSES = 3,
};

/* The orders that are out for one target. */
struct window {
    const char *target;
    size_t singles, total, bytes;
    size_t workers;
    int64_t counted_us, pace_us;
    /* Orders that were lost go out one at a time, so that only one that kills machines is lost
     * again. */
    bool has_suspect;
};

/* A job that is lent. Only the lender's thread frees one. */
struct flight {
    struct ticket ticket; /* first, as the key of the tree */
    struct window *window;
    size_t bytes;
    json_t *request;          /* a small one, so that it need not be loaded again at the end */
    int64_t due_us, heard_us; /* when to send it again, and when a machine last said it holds it */
    uint32_t losses;
    bool is_suspect; /* the one of its window */
    bool landed;     /* it has left the tree and its window */
    TAILQ_ENTRY(flight) link;
};

struct lender {
    struct fleet *fleet;
    pthread_t thread;
    atomic_bool stopping;

    pthread_mutex_t lock;
    void *by_job;
    TAILQ_HEAD(, flight) flights; /* changed only by the lender's thread */
    bool wants_sweep;
    struct window windows[LIMIT_FLEET_TARGETS];
};

static bool is_bulk(const struct ticket *ticket)
{
    return ticket->ref.position != POSITION_SINGLE;
}

static struct subject order_subject(const struct window *window, const struct ticket *ticket)
{
    return protocol_subject(protocol_orders(window->target, is_bulk(ticket)).text, ticket);
}

static size_t window_size(const struct window *window)
{
    return window->workers *
           protocol_jobs_in(WINDOW_US, window->pace_us, LEAST_WINDOW, MOST_WINDOW);
}

/* ---- With the lock held */

static struct flight *find_flight(const struct lender *lender, const struct ticket *ticket)
{
    struct flight *const *const node = tfind(ticket, &lender->by_job, protocol_compare_jobs);

    return node ? *node : NULL;
}

static void clear_suspect(struct lender *lender, struct flight *flight)
{
    lender->wants_sweep |= flight->is_suspect;
    flight->window->has_suspect &= !flight->is_suspect;
    flight->is_suspect = false;
}

static void land(struct lender *lender, struct flight *flight)
{
    tdelete(flight, &lender->by_job, protocol_compare_jobs);
    clear_suspect(lender, flight);
    flight->window->singles -= !is_bulk(&flight->ticket);
    flight->window->total--;
    flight->window->bytes -= flight->bytes;
    json_decref(flight->request);
    flight->request = NULL;
    flight->landed = true;
}

/* ---- What comes back */

static void end_as_failed(struct lender *lender, const struct job_ref *ref,
                          const struct error *outcome)
{
    struct error ignored;

    pool_end_remote(lender->fleet->pool,
                    &(struct remote_ending){.ref = *ref,
                                            .result = &(struct result){0},
                                            .outcome = outcome,
                                            .items = &(struct item_list){0}},
                    &ignored);
}

void lender_take_back(struct lender *lender, const struct ticket *ticket, const char *loss)
{
    const int64_t now_us = clock_now_us(CLOCK_MONOTONIC);
    struct error outcome = {0};

    pthread_mutex_lock(&lender->lock);
    struct flight *const flight = find_flight(lender, ticket);
    /* After a break in a connection, the server takes for lost what a machine still holds. */
    const bool counts = flight && flight->ticket.attempt == ticket->attempt &&
                        (!loss || now_us > flight->heard_us + 2 * (int64_t)NOTICE_US);
    struct subject parts = {""};
    if (counts) {
        if (parcel_is_large(lender->fleet->link, flight->bytes))
            parts = order_subject(flight->window, ticket);
        clear_suspect(lender, flight);
        flight->losses += loss != NULL;
        flight->ticket.attempt++;
        flight->due_us = flight->heard_us = 0;
        lender->wants_sweep = true;
        if (flight->losses == MOST_LOSSES) {
            error_set(&outcome, ERROR_INTERNAL, "given up after %d tries on %s: %s", MOST_LOSSES,
                      flight->window->target, loss);
            land(lender, flight);
        }
    }
    pthread_mutex_unlock(&lender->lock);
    if (counts)
        pool_note_running(lender->fleet->pool, &ticket->ref, false);
    if (parts.text[0])
        parcel_discard(lender->fleet->link, parts.text);
    if (outcome.code)
        end_as_failed(lender, &ticket->ref, &outcome);
    pool_make_news(lender->fleet->pool);
}

void lender_note_answered(struct lender *lender, const struct ticket *ticket, int64_t used_us)
{
    pthread_mutex_lock(&lender->lock);
    struct flight *const flight = find_flight(lender, ticket);
    bool has_room = false;
    if (flight) {
        struct window *const window = flight->window;

        land(lender, flight);
        window->pace_us = protocol_update_pace(window->pace_us, used_us);
        /* Orders go out in groups, which costs less. */
        has_room =
            !is_bulk(ticket) || lender->wants_sweep || 4 * window->total <= 3 * window_size(window);
    }
    pthread_mutex_unlock(&lender->lock);
    if (has_room)
        pool_make_news(lender->fleet->pool);
}

json_t *lender_take_request(struct lender *lender, const struct ticket *ticket)
{
    pthread_mutex_lock(&lender->lock);
    struct flight *const flight = find_flight(lender, ticket);
    json_t *const request = flight ? flight->request : NULL;
    if (flight)
        flight->request = NULL;
    pthread_mutex_unlock(&lender->lock);
    return request;
}

void lender_note_held(struct lender *lender, const struct ticket *ticket)
{
    pthread_mutex_lock(&lender->lock);
    struct flight *const flight = find_flight(lender, ticket);
    if (flight) {
        flight->heard_us = clock_now_us(CLOCK_MONOTONIC);
        flight->due_us = flight->heard_us + SILENCE_US;
    }
    pthread_mutex_unlock(&lender->lock);
}

/* ---- What goes out, on the lender's thread */

static void send_order(struct lender *lender, struct flight *flight, const struct ticket *ticket,
                       bool again)
{
    const struct fleet *const fleet = lender->fleet;
    const struct subject subject = order_subject(flight->window, ticket);
    struct error err;

    if (again) {
        natsMsg *const there = parcel_is_large(fleet->link, flight->bytes)
                                   ? link_fetch(fleet->link, STREAM_JOBS, subject.text)
                                   : NULL;
        natsMsg_Destroy(there);
        if (there)
            return;
    }
    json_t *const order = order_load(fleet->store, &ticket->ref, &err);
    if (!order && err.code != ERROR_NOT_FOUND)
        LOG_FAILURE("cannot send a job of %s: %s", ticket->ref.submission, err.message);
    char *const text = bulk_json_dump(order, JSON_COMPACT);
    pthread_mutex_lock(&lender->lock);
    if (text && !flight->bytes && !flight->landed) {
        flight->window->bytes += flight->bytes = strlen(text);
        if (flight->bytes <= MOST_KEPT_BYTES)
            flight->request = json_incref(order_request(order));
    }
    json_decref(order);
    pthread_mutex_unlock(&lender->lock);
    if (text)
        parcel_send(fleet->link, subject.text, text, again || !is_bulk(ticket));
    free(text);
}

/* NULL if the window is full, or the queue has nothing for it. */
static struct flight *take_flight(struct lender *lender, size_t index)
{
    struct window *const window = &lender->windows[index];
    struct job_ref ref;
    struct flight *flight = NULL;

    pthread_mutex_lock(&lender->lock);
    const bool bulk_room = window->total < window_size(window) && window->bytes < WINDOW_BYTES;
    const bool single_room = window->singles < window->workers * LEAST_WINDOW &&
                             window->bytes < 2 * (size_t)WINDOW_BYTES;
    if (((single_room && pool_lend(lender->fleet->pool, index, true, &ref)) ||
         (bulk_room && pool_lend(lender->fleet->pool, index, false, &ref))) &&
        (flight = malloc(sizeof *flight))) {
        *flight = (struct flight){.ticket.ref = ref,
                                  .window = window,
                                  .due_us = clock_now_us(CLOCK_MONOTONIC) + SILENCE_US};
        memcpy(flight->ticket.owner, lender->fleet->id, sizeof flight->ticket.owner);
        struct flight *const earlier = find_flight(lender, &flight->ticket);
        if (earlier)
            land(lender, earlier);
        tsearch(flight, &lender->by_job, protocol_compare_jobs);
        TAILQ_INSERT_TAIL(&lender->flights, flight, link);
        window->singles += !is_bulk(&flight->ticket);
        window->total++;
    }
    pthread_mutex_unlock(&lender->lock);
    return flight;
}

static void fill_windows(struct lender *lender)
{
    const struct fleet *const fleet = lender->fleet;
    const int64_t now_us = clock_now_us(CLOCK_MONOTONIC);
    const char *target = NULL;
    bool sent_single = false;

    for (size_t i = 0; (target = pool_target_at(fleet->pool, i)); i++) {
        struct window *const window = &lender->windows[i];
        struct flight *flight = NULL;

        if (!window->target || now_us > window->counted_us + RECOUNT_US) {
            const size_t workers = directory_count_workers(fleet->directory, target);

            pthread_mutex_lock(&lender->lock);
            window->target = target;
            window->workers = MAX_OF(workers, 1);
            window->counted_us = now_us;
            pthread_mutex_unlock(&lender->lock);
        }
        while (!lender->stopping && (flight = take_flight(lender, i))) {
            struct ticket first = {.ref = flight->ticket.ref};

            memcpy(first.owner, fleet->id, sizeof first.owner);
            send_order(lender, flight, &first, false);
            sent_single |= !is_bulk(&first);
        }
    }
    if (sent_single)
        link_hurry(fleet->link);
}

/* With the lock held. After a new connection the streams may be empty, but a machine that held an
 * order gets the time to say so again. */
static bool begin_resending(struct flight *flight, bool new_session, int64_t now_us)
{
    if (new_session)
        flight->due_us = flight->heard_us ? now_us + SILENCE_US : 0;
    if (now_us < flight->due_us ||
        (flight->losses && !flight->is_suspect && flight->window->has_suspect))
        return false;
    flight->is_suspect = flight->losses > 0;
    flight->window->has_suspect |= flight->is_suspect;
    flight->due_us = now_us + SILENCE_US;
    return true;
}

/* False once the flight is over. */
static bool tend_flight(struct lender *lender, struct flight *flight, bool new_session)
{
    const struct fleet *const fleet = lender->fleet;

    pthread_mutex_lock(&lender->lock);
    const struct ticket ticket = flight->ticket;
    const bool recalled = !flight->landed && !pool_wants(fleet->pool, &ticket.ref);
    if (recalled)
        land(lender, flight);
    const bool over = flight->landed, was_held = flight->heard_us != 0;
    const bool due = !over && begin_resending(flight, new_session, clock_now_us(CLOCK_MONOTONIC));
    pthread_mutex_unlock(&lender->lock);

    if (due && was_held)
        lender_take_back(lender, &ticket, LOSS_SILENT);
    else if (due)
        send_order(lender, flight, &ticket, true);
    if (recalled) {
        link_delete(fleet->link, STREAM_JOBS, order_subject(flight->window, &ticket).text);
        link_publish(fleet->link, protocol_subject(SUBJECT_CANCEL, &ticket).text, "");
    }
    if (over && parcel_is_large(fleet->link, flight->bytes))
        parcel_discard(fleet->link, order_subject(flight->window, &ticket).text);
    return !over;
}

static void sweep(struct lender *lender, bool new_session)
{
    for (struct flight *flight = TAILQ_FIRST(&lender->flights), *next = NULL;
         flight && !lender->stopping; flight = next) {
        next = TAILQ_NEXT(flight, link);
        if (!tend_flight(lender, flight, new_session)) {
            TAILQ_REMOVE(&lender->flights, flight, link);
            free(flight);
        }
    }
}

static void *lend(void *context)
{
    struct lender *const lender = context;
    uint64_t last_session = 0;
    int64_t swept_us = 0;

    while (!lender->stopping) {
        const bool recalled = pool_await_news(lender->fleet->pool, SWEEP_US);
        const uint64_t session = link_session(lender->fleet->link);
        const int64_t now_us = clock_now_us(CLOCK_MONOTONIC);

        if (!session)
            continue;
        pthread_mutex_lock(&lender->lock);
        const bool wanted = lender->wants_sweep;
        lender->wants_sweep = false;
        pthread_mutex_unlock(&lender->lock);
        if (recalled || wanted || session != last_session || now_us >= swept_us + SWEEP_US) {
            sweep(lender, session != last_session);
            swept_us = now_us;
        }
        last_session = session;
        fill_windows(lender);
    }
    return NULL;
}

struct lender *lender_start(struct fleet *fleet, struct error *err)
{
    struct lender *const lender = calloc(1, sizeof *lender);

    if (!lender) {
        error_out_of_memory(err);
        return NULL;
    }
    lender->fleet = fleet;
    pthread_mutex_init(&lender->lock, NULL);
    TAILQ_INIT(&lender->flights);
    errno = pthread_create(&lender->thread, NULL, lend, lender);
    if (errno) {
        error_system(err, "start a thread");
        lender_destroy(lender);
        return NULL;
    }
    pthread_setname_np(lender->thread, "lender");
    return lender;
}

void lender_stop(struct lender *lender)
{
    if (!lender)
        return;
    lender->stopping = true;
    pool_make_news(lender->fleet->pool);
    pthread_join(lender->thread, NULL);
}

void lender_destroy(struct lender *lender)
{
    if (!lender)
        return;
    for (struct flight *flight = TAILQ_FIRST(&lender->flights), *next = NULL; flight;
         flight = next) {
        next = TAILQ_NEXT(flight, link);
        if (!flight->landed)
            land(lender, flight);
        free(flight);
    }
    free(lender);
}
