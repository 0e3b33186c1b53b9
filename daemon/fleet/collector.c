/* Reads what machines say of this daemon's jobs: it stores results, and keeps the lender informed.
 */
#include "daemon/fleet/internal.h"

#include <sched.h>
#include <string.h>

#include "daemon/fleet/answer.h"
#include "daemon/fleet/parcel.h"

enum { MOST_KNOWN_HOSTS = 4 * LIMIT_FLEET_MACHINES, ANSWERS_PER_TURN = 4 };

static bool find_host_id(struct fleet *fleet, json_t *host, int64_t *id, struct error *err)
{
    const json_t *pair = NULL;
    size_t index = 0;

    *id = 0;
    pthread_mutex_lock(&fleet->lock);
    json_array_foreach (fleet->host_ids, index, pair)
        if (json_equal(json_array_get(pair, 0), host))
            *id = json_integer_value(json_array_get(pair, 1));
    pthread_mutex_unlock(&fleet->lock);
    if (*id)
        return true;
    if (!store_add_host(fleet->store, host, id, err))
        return false;
    pthread_mutex_lock(&fleet->lock);
    if (json_array_size(fleet->host_ids) == MOST_KNOWN_HOSTS)
        json_array_clear(fleet->host_ids);
    json_array_append_new(fleet->host_ids, json_pack("[O I]", host, (json_int_t)*id));
    pthread_mutex_unlock(&fleet->lock);
    return true;
}

/* False also for a second answer, or one for a job that was cancelled. */
static bool read_wanted(const struct fleet *fleet, const char *subject, struct ticket *out)
{
    return protocol_read_ticket(subject, out) && pool_wants(fleet->pool, &out->ref);
}

static void refuse(struct fleet *fleet, const char *subject, const struct error *why)
{
    struct ticket ticket;

    if (!read_wanted(fleet, subject, &ticket))
        return;
    fleet_refuse(fleet, "a result", why);
    lender_take_back(fleet->lender, &ticket, why->message);
}

static void store_answer(struct fleet *fleet, const char *subject, json_t *answer, json_t *host,
                         int64_t *host_id)
{
    struct answer_contents contents;
    struct ticket ticket;
    struct error err = {0};

    if (!read_wanted(fleet, subject, &ticket))
        return;
    json_t *const request = lender_take_request(fleet->lender, &ticket);
    if (answer_read(fleet->store, answer, &ticket.ref, &contents, &err) &&
        (*host_id || find_host_id(fleet, host, host_id, &err)) &&
        pool_end_remote(fleet->pool,
                        &(struct remote_ending){.ref = ticket.ref,
                                                .request = request,
                                                .host = host,
                                                .host_id = *host_id,
                                                .used_us = contents.used_us,
                                                .result = &contents.result,
                                                .outcome = &contents.outcome,
                                                .items = &contents.items},
                        &err))
        lender_note_answered(fleet->lender, &ticket, contents.used_us);
    else if (err.code == ERROR_INVALID)
        refuse(fleet, subject, &err);
    answer_free(&contents);
    json_decref(request);
}

static void store_bundle(struct fleet *fleet, const char *first, json_t *bundle)
{
    json_t *host = NULL, *answers = NULL, *answer = NULL;
    const char *subject = NULL;
    int64_t host_id = 0;
    size_t count = 0;
    struct error err;

    if (!answer_open_bundle(bundle, &host, &answers, &err)) {
        refuse(fleet, first, &err);
        return;
    }
    json_object_foreach (answers, subject, answer) {
        store_answer(fleet, subject, answer, host, &host_id);
        if (++count % ANSWERS_PER_TURN == 0)
            sched_yield(); /* to a lane that is about to feed a worker */
    }
}

/* The message is acknowledged before it is on disk: if the daemon dies, its jobs are still in the
 * queue, and run again. */
static void read_results(void *context, natsMsg *message)
{
    struct fleet *const fleet = context;
    const char *const subject = natsMsg_GetSubject(message);
    struct ticket ticket;
    struct error err = {0};
    json_t *const json = parcel_open(fleet->link, message, true, &err);
    const char *const returned = fleet_text(json, "returned");

    if (!json)
        refuse(fleet, subject, &err);
    else if (!returned)
        store_bundle(fleet, subject, json);
    else if (read_wanted(fleet, subject, &ticket))
        lender_take_back(fleet->lender, &ticket,
                         strcmp(returned, RETURNED_UNSTARTED) ? LOSS_SILENT : NULL);
    json_decref(json);
    link_acknowledge(fleet->link, natsMsg_GetReply(message), LINK_DONE);
}

static void read_notice(void *context, natsMsg *message)
{
    const struct fleet *const fleet = context;
    struct ticket ticket;

    if (!protocol_read_ticket(natsMsg_GetSubject(message), &ticket))
        return;
    if (!pool_wants(fleet->pool, &ticket.ref)) {
        link_publish(fleet->link, protocol_subject(SUBJECT_CANCEL, &ticket).text, "");
        return;
    }
    lender_note_held(fleet->lender, &ticket);
    pool_note_running(fleet->pool, &ticket.ref, natsMsg_GetDataLength(message) > 0);
}

static struct subject own_subject(const struct fleet *fleet, const char *prefix, const char *end)
{
    struct subject subject;

    snprintf(subject.text, sizeof subject.text, "%s%s.%s", prefix, fleet->id, end);
    return subject;
}

bool collector_subscribe(struct fleet *fleet, struct error *err)
{
    return link_subscribe(fleet->link, own_subject(fleet, SUBJECT_INBOX, "results").text,
                          read_results, fleet, err) &&
           link_subscribe(fleet->link, own_subject(fleet, SUBJECT_HELD, ">").text, read_notice,
                          fleet, err);
}

bool collector_ensure(struct fleet *fleet, struct error *err)
{
    return link_ensure_consumer(fleet->link, STREAM_RESULTS, fleet->id,
                                own_subject(fleet, SUBJECT_RESULTS, ">").text,
                                own_subject(fleet, SUBJECT_INBOX, "results").text, err);
}
