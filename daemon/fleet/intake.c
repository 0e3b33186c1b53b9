/* Pulls orders as far as the workers have room, runs them as the pool's guests, and answers. An
 * order is acknowledged only after its answer has gone out. */
#include "daemon/fleet/internal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "daemon/fleet/answer.h"
#include "daemon/fleet/order.h"
#include "daemon/fleet/parcel.h"
#include "daemon/fleet/source.h"
#include "daemon/store/clock.h"
#include "proto/macros.h"

enum {
    /* Each worker holds this much work, within these numbers of jobs. */
    ROOM_US = 50000,
    LEAST_BULK = 2,
    MOST_BULK = 48,
    MOST_SINGLES = 2,
    /* Answers to the short jobs of batches go together, which costs everyone less. */
    MOST_IN_BUNDLE = 24,
    BUNDLE_US = 20000,
    /* After this long, what waits here may be better off elsewhere. */
    STALL_US = 1000000,
};

enum { SOURCE_HOST, SOURCE_MODEL, SOURCE_ANY, SOURCE_COUNT };

struct kind {
    struct source sources[SOURCE_COUNT];
    size_t held, unsent, busiest;
    int64_t pace_us;
};

struct visit {
    struct guest guest; /* first */
    struct intake *intake;
    struct answer answer;   /* its text may wait for others, or for a connection */
    struct subject receipt; /* where to acknowledge it */
    uint64_t session;       /* in which that holds */
    json_t *order, *work;
    bool in_pool, cancelled, told_running;
    int64_t arrived_us, noticed_us;
    TAILQ_ENTRY(visit) link;
};

struct intake {
    struct fleet *fleet;
    size_t workers;
    struct subject inbox;

    pthread_mutex_t lock; /* taken before the pool's */
    struct kind kinds[2]; /* by bulk */
    TAILQ_HEAD(, visit) visits;
    int64_t progress_us; /* when a job last ended, or the first arrived */
    uint64_t session;
    bool closed;
};

/* ---- With the lock held */

static size_t count_held(const struct intake *intake)
{
    return intake->kinds[false].held + intake->kinds[true].held;
}

static int64_t stalled_us(const struct intake *intake)
{
    return count_held(intake) ? clock_now_us(CLOCK_MONOTONIC) - intake->progress_us : 0;
}

static size_t room_of(const struct intake *intake, bool bulk)
{
    const int64_t stall_us = stalled_us(intake);
    const int64_t pace_us = stall_us > STALL_US ? stall_us : intake->kinds[bulk].pace_us;

    return intake->workers * protocol_jobs_in(ROOM_US, pace_us, bulk ? LEAST_BULK : 1,
                                              bulk ? MOST_BULK : MOST_SINGLES);
}

/* While there is room, every source is asked for one order, and the one that delivered last for the
 * rest. A machine whose workers are all stuck in long jobs leaves to others what they can run. */
static void pull(struct intake *intake, bool bulk)
{
    struct kind *const kind = &intake->kinds[bulk];
    const size_t room = room_of(intake, bulk);
    const bool stuck = stalled_us(intake) > STALL_US && count_held(intake) >= intake->workers;
    const int64_t now_us = clock_now_us(CLOCK_MONOTONIC);

    if (intake->closed || kind->held >= room)
        return;
    for (size_t i = 0; i < (stuck ? SOURCE_HOST + 1 : SOURCE_COUNT); i++) {
        struct source *const source = &kind->sources[i];
        const struct pull plan =
            source_plan(source, i == kind->busiest ? room - kind->held : 1, now_us);

        if (plan.count)
            link_pull(intake->fleet->link, source->consumer, plan.count, plan.lasts_us,
                      intake->inbox.text);
    }
}

static void acknowledge(const struct visit *visit, const char *verb)
{
    struct link *const link = visit->intake->fleet->link;

    /* In a stream that was made anew, the same number is another order. */
    if (visit->session == link_session(link))
        link_acknowledge(link, visit->receipt.text, verb);
}

static void free_visit(struct visit *visit)
{
    json_decref(visit->order);
    json_decref(visit->work);
    free(visit->answer.text);
    free(visit);
}

static void end_visit(struct visit *visit)
{
    struct intake *const intake = visit->intake;

    acknowledge(visit, LINK_DONE);
    TAILQ_REMOVE(&intake->visits, visit, link);
    intake->kinds[visit->guest.bulk].held--;
    intake->kinds[visit->guest.bulk].unsent -= visit->answer.text != NULL;
    free_visit(visit);
}

static bool send_back(const struct intake *intake, const struct ticket *ticket, const char *why)
{
    char answer[48];

    snprintf(answer, sizeof answer, "{\"returned\":\"%s\"}", why);
    return link_publish(intake->fleet->link, protocol_subject(SUBJECT_RESULTS, ticket).text,
                        answer);
}

static void give_back(struct visit *visit)
{
    if (!visit->cancelled)
        send_back(visit->intake, &visit->answer.ticket, RETURNED_UNSTARTED);
    end_visit(visit);
}

static bool send_bundle(struct link *link, const struct answer *const *answers, size_t count)
{
    char *const text = answer_bundle(answers, count);
    const bool sent =
        text &&
        parcel_send(link, protocol_subject(SUBJECT_RESULTS, &answers[0]->ticket).text, text, true);

    free(text);
    return sent;
}

/* The first answer that waits, and those that fit into its message. */
static size_t gather(const struct intake *intake, struct visit *out[MOST_IN_BUNDLE])
{
    struct visit *visit = NULL;
    size_t count = 0, bytes = 0;

    TAILQ_FOREACH (visit, &intake->visits, link) {
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not follow TAILQ_REMOVE
        if (!visit->answer.text || (count && !answer_may_join(&visit->answer, &out[0]->answer)))
            continue;
        bytes += strlen(visit->answer.text);
        if (count == MOST_IN_BUNDLE ||
            (count && parcel_is_large(intake->fleet->link, answer_bundle_bytes(count + 1, bytes))))
            break;
        out[count++] = visit;
    }
    return count;
}

static void send_answers(struct intake *intake)
{
    struct visit *visits[MOST_IN_BUNDLE];
    const struct answer *answers[MOST_IN_BUNDLE];

    for (size_t count = 0; (count = gather(intake, visits));) {
        for (size_t i = 0; i < count; i++)
            answers[i] = &visits[i]->answer;
        if (!send_bundle(intake->fleet->link, answers, count))
            return;
        for (size_t i = 0; i < count; i++)
            end_visit(visits[i]);
    }
}

static struct visit *find_visit(const struct intake *intake, const struct ticket *ticket)
{
    struct visit *visit = NULL;

    TAILQ_FOREACH (visit, &intake->visits, link)
        if (!protocol_compare_jobs(&visit->answer.ticket, ticket))
            break;
    return visit;
}

/* ---- On a lane */

static enum error_code work(struct guest *guest, const struct bench *bench)
{
    struct visit *const visit = (struct visit *)guest;
    enum error_code failure = ERROR_NONE;

    visit->answer.host = bench->host;
    visit->work = order_run(visit->order, bench, &failure);
    return failure;
}

static void leave(struct guest *guest, bool finished, int64_t used_us)
{
    struct visit *const visit = (struct visit *)guest;
    struct intake *const intake = visit->intake;
    const bool bulk = guest->bulk;
    struct kind *const kind = &intake->kinds[bulk];
    struct link *const link = intake->fleet->link;
    char *const text = finished ? answer_write(visit->work, used_us) : NULL;

    pthread_mutex_lock(&intake->lock);
    const struct answer answer = {visit->answer.ticket, visit->answer.host, text};
    pthread_mutex_unlock(&intake->lock);
    /* A large one takes too long to hold the lock meanwhile. */
    const bool sent = text && parcel_is_large(link, strlen(text)) &&
                      send_bundle(link, (const struct answer *[]){&answer}, 1);

    pthread_mutex_lock(&intake->lock);
    intake->progress_us = clock_now_us(CLOCK_MONOTONIC);
    kind->pace_us = protocol_update_pace(kind->pace_us, used_us);
    visit->in_pool = false;
    visit->answer.text = text;
    kind->unsent += text != NULL;
    if (sent)
        end_visit(visit);
    else if (!text)
        give_back(visit);
    if (!bulk || kind->unsent == kind->held ||
        kind->unsent >= protocol_jobs_in(BUNDLE_US, kind->pace_us, 1, MOST_IN_BUNDLE))
        send_answers(intake);
    pull(intake, bulk);
    pthread_mutex_unlock(&intake->lock);
    if (!bulk)
        link_hurry(link);
}

/* ---- On the subscriptions' threads */

/* Gives the kind of the order; false if it is from none of the sources. */
static bool count_delivery(struct intake *intake, const char *subject, bool *bulk)
{
    for (size_t k = 0; k < COUNT_OF(intake->kinds); k++) {
        for (size_t i = 0; i < SOURCE_COUNT; i++) {
            if (!source_note_delivery(&intake->kinds[k].sources[i], subject))
                continue;
            intake->kinds[k].busiest = i;
            *bulk = k;
            return true;
        }
    }
    return false;
}

static void take_receipt(struct visit *visit, const struct ticket *ticket, natsMsg *message)
{
    visit->answer.ticket = *ticket;
    visit->session = link_session(visit->intake->fleet->link);
    snprintf(visit->receipt.text, SUBJECT_SIZE, "%s", natsMsg_GetReply(message));
}

/* Takes over order. False if it did not get in. */
static bool admit(struct intake *intake, natsMsg *message, const struct ticket *ticket, bool bulk,
                  json_t *order)
{
    struct visit *const visit = malloc(sizeof *visit);
    const int64_t now_us = clock_now_us(CLOCK_MONOTONIC);
    struct error ignored;

    if (!visit) {
        json_decref(order);
        return false;
    }
    *visit = (struct visit){.guest = {bulk, order_cpu(order), work, leave},
                            .intake = intake,
                            .order = order,
                            .in_pool = true,
                            .arrived_us = now_us,
                            .noticed_us = now_us};
    take_receipt(visit, ticket, message);
    pthread_mutex_lock(&intake->lock);
    const bool ok = !intake->closed && count_held(intake) < 4 * intake->workers * MOST_BULK &&
                    pool_admit_guest(intake->fleet->pool, &visit->guest, &ignored);
    if (ok) {
        if (!count_held(intake))
            intake->progress_us = now_us;
        TAILQ_INSERT_TAIL(&intake->visits, visit, link);
        intake->kinds[bulk].held++;
    }
    pthread_mutex_unlock(&intake->lock);
    if (!ok)
        free_visit(visit);
    return ok;
}

/* An order that comes a second time was lost by a machine, perhaps through its own doing. Its owner
 * decides whether it runs again. Gives the reason to return it, or NULL if it got in. */
static const char *receive(struct intake *intake, natsMsg *message, const struct ticket *ticket,
                           bool bulk)
{
    struct error err = {0};

    if (link_count_deliveries(message) != 1)
        return RETURNED_LOST;
    json_t *const order = parcel_open(intake->fleet->link, message, false, &err);
    if (!order) {
        fleet_refuse(intake->fleet, "a job", &err);
        return RETURNED_LOST;
    }
    return admit(intake, message, ticket, bulk, order) ? NULL : RETURNED_UNSTARTED;
}

static void pull_all(struct intake *intake)
{
    pthread_mutex_lock(&intake->lock);
    pull(intake, false);
    pull(intake, true);
    pthread_mutex_unlock(&intake->lock);
}

static void read_order(void *context, natsMsg *message)
{
    struct intake *const intake = context;
    const char *const subject = natsMsg_GetSubject(message);
    struct ticket ticket;
    bool bulk = false;

    /* The server's word that a pull has expired. */
    if (!natsMsg_GetReply(message)) {
        pull_all(intake);
        return;
    }
    pthread_mutex_lock(&intake->lock);
    const bool valid =
        count_delivery(intake, subject, &bulk) && protocol_read_ticket(subject, &ticket);
    struct visit *const held = valid ? find_visit(intake, &ticket) : NULL;
    if (held && held->answer.ticket.attempt != ticket.attempt)
        acknowledge(held, LINK_DONE);
    if (held)
        take_receipt(held, &ticket, message);
    pthread_mutex_unlock(&intake->lock);

    const char *const returned = valid && !held ? receive(intake, message, &ticket, bulk) : NULL;
    if (!valid || (returned && send_back(intake, &ticket, returned)))
        link_acknowledge(intake->fleet->link, natsMsg_GetReply(message), LINK_DONE);
    pull_all(intake);
}

static void read_cancel(void *context, natsMsg *message)
{
    struct intake *const intake = context;
    struct ticket ticket;

    if (!protocol_read_ticket(natsMsg_GetSubject(message), &ticket))
        return;
    pthread_mutex_lock(&intake->lock);
    struct visit *const visit = find_visit(intake, &ticket);
    if (visit && visit->in_pool) {
        visit->cancelled = true;
        if (pool_dismiss_guest(intake->fleet->pool, &visit->guest, true))
            end_visit(visit);
    }
    pthread_mutex_unlock(&intake->lock);
}

/* ---- On the keeper's thread */

static void tend_visit(struct visit *visit, int64_t now_us)
{
    struct intake *const intake = visit->intake;
    const struct fleet *const fleet = intake->fleet;
    const bool bulk = visit->guest.bulk;
    const bool runs = pool_guest_runs(fleet->pool, &visit->guest);

    if (visit->in_pool && now_us > visit->arrived_us + STALL_US &&
        intake->kinds[bulk].held > room_of(intake, bulk) &&
        pool_dismiss_guest(fleet->pool, &visit->guest, false)) {
        give_back(visit);
    } else if (now_us >= visit->noticed_us + NOTICE_US || runs != visit->told_running) {
        acknowledge(visit, LINK_WORKING);
        link_publish(fleet->link, protocol_subject(SUBJECT_HELD, &visit->answer.ticket).text,
                     runs ? "running" : "");
        visit->noticed_us = now_us;
        visit->told_running = runs;
    }
}

void intake_tend(struct intake *intake)
{
    const uint64_t session = link_session(intake->fleet->link);
    const int64_t now_us = clock_now_us(CLOCK_MONOTONIC);

    pthread_mutex_lock(&intake->lock);
    send_answers(intake);
    for (struct visit *visit = TAILQ_FIRST(&intake->visits), *next = NULL; visit; visit = next) {
        next = TAILQ_NEXT(visit, link);
        tend_visit(visit, now_us);
    }
    for (size_t k = 0; session != intake->session && k < COUNT_OF(intake->kinds); k++)
        for (size_t i = 0; i < SOURCE_COUNT; i++)
            intake->kinds[k].sources[i].asked = 0;
    intake->session = session;
    pthread_mutex_unlock(&intake->lock);
    pull_all(intake);
}

struct intake *intake_create(struct fleet *fleet, struct error *err)
{
    struct intake *const intake = calloc(1, sizeof *intake);
    char targets[SOURCE_COUNT][TARGET_SIZE] = {[SOURCE_ANY] = TARGET_ANY};

    if (!intake) {
        error_out_of_memory(err);
        return NULL;
    }
    intake->fleet = fleet;
    intake->workers = fleet_count_cpus(fleet->self);
    pthread_mutex_init(&intake->lock, NULL);
    TAILQ_INIT(&intake->visits);
    snprintf(intake->inbox.text, SUBJECT_SIZE, SUBJECT_INBOX "%s", id_create(0).submission);
    snprintf(targets[SOURCE_HOST], TARGET_SIZE, TARGET_HOST "%s",
             fleet_text(fleet->self, "hostname"));
    snprintf(targets[SOURCE_MODEL], TARGET_SIZE, TARGET_CPU "%s",
             fleet_text(fleet->self, "cpu_model"));
    for (size_t k = 0; k < COUNT_OF(intake->kinds); k++)
        for (size_t i = 0; i < SOURCE_COUNT; i++)
            intake->kinds[k].sources[i] = source_of(targets[i], k);
    return intake;
}

bool intake_subscribe(struct intake *intake, struct error *err)
{
    return link_subscribe(intake->fleet->link, intake->inbox.text, read_order, intake, err) &&
           link_subscribe(intake->fleet->link, SUBJECT_CANCEL ">", read_cancel, intake, err);
}

bool intake_ensure(struct intake *intake, struct error *err)
{
    for (size_t k = 0; k < COUNT_OF(intake->kinds); k++) {
        for (size_t i = 0; i < SOURCE_COUNT; i++) {
            const struct source *const source = &intake->kinds[k].sources[i];
            char filter[SUBJECT_SIZE + 1];

            snprintf(filter, sizeof filter, "%s>", source->prefix.text);
            if (!link_ensure_consumer(intake->fleet->link, STREAM_JOBS, source->consumer, filter,
                                      NULL, err))
                return false;
        }
    }
    return true;
}

void intake_close(struct intake *intake)
{
    if (!intake)
        return;
    pthread_mutex_lock(&intake->lock);
    intake->closed = true;
    pthread_mutex_unlock(&intake->lock);
}

void intake_stop(struct intake *intake)
{
    if (!intake)
        return;
    pthread_mutex_lock(&intake->lock);
    send_answers(intake);
    for (struct visit *visit = TAILQ_FIRST(&intake->visits), *next = NULL; visit; visit = next) {
        next = TAILQ_NEXT(visit, link);
        give_back(visit);
    }
    pthread_mutex_unlock(&intake->lock);
}

void intake_destroy(struct intake *intake)
{
    free(intake);
}
