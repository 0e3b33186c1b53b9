#include "daemon/fleet/link.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/fleet/dial.h"
#include "daemon/fleet/source.h"
#include "daemon/log.h"
#include "daemon/store/clock.h"
#include "proto/limits.h"
#include "proto/macros.h"

enum {
    MOST_SUBSCRIPTIONS = 8,
    MOST_PUSHED = 48,      /* of a megabyte each; the server and libnats let 64 wait */
    MOST_PULLED = 1 << 20, /* the machines' room is the real bound */
    /* The server sets aside a pointer for each, and copies them all as pulls expire. */
    MOST_PULLS = LIMIT_FLEET_MACHINES * SOURCE_MOST_ASKED,
    COMPLAINT_INTERVAL_US = 10000000,
};

#define NS_PER_US 1000
#define MINUTE_NS (US_PER_SECOND * NS_PER_US * 60)
#define DAY_NS (MINUTE_NS * 60 * 24)

/* JetStream's answer to an order that it still has. */
#define ALREADY_THERE "maximum messages per subject exceeded"

struct receiver {
    link_handler *handle;
    void *context;
    natsSubscription *subscription;
};

struct link {
    natsOptions *options;
    struct subject replies;
    /* Each connection fills them in the same order, so a handler that outlives one finds its own.
     */
    struct receiver receivers[MOST_SUBSCRIPTIONS];
    size_t receiver_count;
    size_t deliverers; /* threads that libnats has started for them, on all connections */
    sem_t delivered;   /* each posts this as it ends */

    pthread_rwlock_t lock; /* written to change these */
    natsConnection *connection;
    jsCtx *streams;
    uint64_t sessions;
    bool ready;
};

/* Needs no link, since libnats may report trouble after it is gone. */
static void complain(const char *text)
{
    static _Atomic int64_t complained_us = -COMPLAINT_INTERVAL_US;
    const int64_t now_us = clock_now_us(CLOCK_MONOTONIC);

    if (now_us < complained_us + COMPLAINT_INTERVAL_US)
        return;
    complained_us = now_us;
    LOG_FAILURE("NATS: %.300s", text);
}

static void note_trouble(natsConnection *connection, natsSubscription *subscription,
                         natsStatus status, void *context)
{
    (void)context;
    (void)connection;
    (void)subscription;
    complain(natsStatus_GetText(status));
}

struct link *link_create(const struct fleet_settings *settings, const char *name, struct error *err)
{
    struct link *const link = malloc(sizeof *link);

    if (!link) {
        error_out_of_memory(err);
        return NULL;
    }
    *link = (struct link){.lock = PTHREAD_RWLOCK_INITIALIZER};
    sem_init(&link->delivered, 0, 0);
    snprintf(link->replies.text, SUBJECT_SIZE, SUBJECT_INBOX "%s", id_create(0).submission);
    link->options = dial_options(settings, name, note_trouble, err);
    if (link->options)
        return link;
    link_destroy(link);
    return NULL;
}

void link_destroy(struct link *link)
{
    if (!link)
        return;
    link_close(link);
    /* Not nats_CloseAndWait, which loses the messages that these still hold. */
    while (link->deliverers--)
        TEMP_FAILURE_RETRY(sem_wait(&link->delivered));
    natsOptions_Destroy(link->options);
    free(link);
}

static void deliver(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
                    void *context)
{
    const struct receiver *const receiver = context;

    (void)connection;
    (void)subscription;
    receiver->handle(receiver->context, message);
    natsMsg_Destroy(message);
}

static void note_delivered(void *context)
{
    sem_post(&((struct link *)context)->delivered);
}

bool link_subscribe(struct link *link, const char *subject, link_handler *handle, void *context,
                    struct error *err)
{
    struct receiver *const receiver = &link->receivers[link->receiver_count++];

    if (!receiver->handle)
        *receiver = (struct receiver){.handle = handle, .context = context};
    const natsStatus status =
        natsConnection_Subscribe(&receiver->subscription, link->connection, subject, deliver,
                                 receiver)
            ?: natsSubscription_SetOnCompleteCB(receiver->subscription, note_delivered, link);

    link->deliverers += status == NATS_OK;
    return dial_succeeded(status, "subscribe", err);
}

static void read_reply(void *context, natsMsg *message)
{
    const char *const text = natsMsg_GetData(message);

    (void)context;

    if (text && strstr(text, "\"error\"") && !strstr(text, ALREADY_THERE))
        complain(text);
}

bool link_open(struct link *link, struct error *err)
{
    natsConnection *const connection = dial_connect(link->options, err);
    jsCtx *streams = NULL;
    const bool ok = connection &&
                    dial_succeeded(natsConnection_JetStream(&streams, connection,
                                                            &(jsOptions){.Wait = DIAL_PATIENCE_MS}),
                                   "connect", err);

    pthread_rwlock_wrlock(&link->lock);
    link->connection = connection;
    link->streams = streams;
    pthread_rwlock_unlock(&link->lock);
    return ok && link_subscribe(link, link->replies.text, read_reply, NULL, err);
}

void link_close(struct link *link)
{
    /* First, since it ends the requests that hold the lock. */
    if (link->connection)
        natsConnection_Close(link->connection);
    while (link->receiver_count) {
        struct receiver *const receiver = &link->receivers[--link->receiver_count];
        natsSubscription_Destroy(receiver->subscription);
        receiver->subscription = NULL;
    }
    pthread_rwlock_wrlock(&link->lock);
    jsCtx_Destroy(link->streams);
    natsConnection_Destroy(link->connection);
    link->ready = false;
    link->streams = NULL;
    link->connection = NULL;
    pthread_rwlock_unlock(&link->lock);
}

void link_begin_session(struct link *link)
{
    pthread_rwlock_wrlock(&link->lock);
    link->sessions++;
    link->ready = true;
    pthread_rwlock_unlock(&link->lock);
}

bool link_check(struct link *link, struct error *err)
{
    return link_session(link) || error_set(err, ERROR_BUSY, "the connection was lost");
}

static bool ensure_stream(struct link *link, jsStreamConfig *config, struct error *err)
{
    jsStreamInfo *known = NULL;
    natsStatus status = js_GetStreamInfo(&known, link->streams, config->Name, NULL, NULL);

    jsStreamInfo_Destroy(known);
    if (status == NATS_NOT_FOUND)
        status = js_AddStream(NULL, link->streams, config, NULL, NULL);
    if (status == NATS_NO_RESPONDERS)
        return error_set(err, ERROR_BUSY, "the server has no JetStream; start it with --jetstream");
    return dial_succeeded(status, "make a stream", err);
}

bool link_ensure_streams(struct link *link, struct error *err)
{
    static const char *subjects[] = {SUBJECT_JOBS ">", SUBJECT_RESULTS ">", SUBJECT_PARTS ">"};
    jsStreamConfig jobs;

    jsStreamConfig_Init(&jobs);
    jobs.Storage = js_MemoryStorage;
    jobs.Retention = js_WorkQueuePolicy;
    jobs.MaxAge = DAY_NS;
    jobs.SubjectsLen = 1;
    jsStreamConfig results = jobs, parts = jobs;

    /* An order that is sent again is dropped while the first is there. So that none can be stuck
     * there, each soon expires. */
    jobs.Name = STREAM_JOBS;
    jobs.MaxAge = MINUTE_NS;
    jobs.Subjects = &subjects[0];
    jobs.MaxMsgsPerSubject = 1;
    jobs.Discard = js_DiscardNew;
    jobs.DiscardNewPerSubject = true;
    results.Name = STREAM_RESULTS;
    results.Subjects = &subjects[1];
    parts.Name = STREAM_PARTS;
    parts.Subjects = &subjects[2];
    parts.Retention = js_LimitsPolicy;
    parts.MaxMsgsPerSubject = 1;
    return ensure_stream(link, &jobs, err) && ensure_stream(link, &results, err) &&
           ensure_stream(link, &parts, err);
}

bool link_ensure_consumer(struct link *link, const char *stream, const char *name,
                          const char *filter, const char *deliver_to, struct error *err)
{
    jsConsumerInfo *known = NULL;
    jsConsumerConfig config;
    natsStatus status = js_GetConsumerInfo(&known, link->streams, stream, name, NULL, NULL);

    jsConsumerInfo_Destroy(known);
    jsConsumerConfig_Init(&config);
    config.Durable = name;
    config.FilterSubject = filter;
    config.DeliverSubject = deliver_to;
    config.DeliverPolicy = js_DeliverAll;
    config.ReplayPolicy = js_ReplayInstant;
    config.AckPolicy = js_AckExplicit;
    config.AckWait = (int64_t)SILENCE_US * NS_PER_US;
    config.InactiveThreshold = DAY_NS;
    config.MaxAckPending = deliver_to ? MOST_PUSHED : MOST_PULLED;
    config.MaxWaiting = deliver_to ? 0 : MOST_PULLS;
    if (status == NATS_NOT_FOUND)
        status = js_AddConsumer(NULL, link->streams, stream, &config, NULL, NULL);
    return dial_succeeded(status, "make a consumer", err);
}

/* Takes the lock, which the caller drops either way. */
static bool hold_connection(struct link *link)
{
    pthread_rwlock_rdlock(&link->lock);
    return link->ready && natsConnection_Status(link->connection) == NATS_CONN_STATUS_CONNECTED;
}

uint64_t link_session(struct link *link)
{
    const uint64_t session = hold_connection(link) ? link->sessions : 0;

    pthread_rwlock_unlock(&link->lock);
    return session;
}

bool link_publish(struct link *link, const char *subject, const char *text)
{
    const bool sent = hold_connection(link) &&
                      natsConnection_PublishString(link->connection, subject, text) == NATS_OK;

    pthread_rwlock_unlock(&link->lock);
    return sent;
}

static bool request(struct link *link, const char *subject, const char *reply_to, const char *text)
{
    const bool sent =
        hold_connection(link) &&
        natsConnection_PublishRequestString(link->connection, subject, reply_to, text) == NATS_OK;

    pthread_rwlock_unlock(&link->lock);
    return sent;
}

bool link_request(struct link *link, const char *subject, const char *text)
{
    return request(link, subject, link->replies.text, text);
}

void link_pull(struct link *link, const char *consumer, size_t count, int64_t lasts_us,
               const char *inbox)
{
    char api[SUBJECT_SIZE], text[64];

    snprintf(api, sizeof api, "$JS.API.CONSUMER.MSG.NEXT." STREAM_JOBS ".%s", consumer);
    snprintf(text, sizeof text, "{\"batch\":%zu,\"expires\":%" PRId64 "}", count,
             lasts_us * NS_PER_US);
    request(link, api, inbox, text);
}

/* libnats has no way to send without waiting for the server's answer, so that wait is cut short. */
void link_hurry(struct link *link)
{
    if (hold_connection(link))
        natsConnection_FlushTimeout(link->connection, 1);
    pthread_rwlock_unlock(&link->lock);
}

void link_acknowledge(struct link *link, const char *receipt, const char *verb)
{
    if (receipt && !strncmp(receipt, "$JS.ACK.", strlen("$JS.ACK.")))
        link_publish(link, receipt, verb);
}

uint64_t link_count_deliveries(natsMsg *message)
{
    jsMsgMetaData *about = NULL;
    const uint64_t count =
        natsMsg_GetMetaData(&about, message) == NATS_OK ? about->NumDelivered : 0;

    jsMsgMetaData_Destroy(about);
    return count;
}

bool link_store(struct link *link, const char *subject, const char *data, size_t size,
                struct error *err)
{
    const natsStatus status = hold_connection(link) ? js_Publish(NULL, link->streams, subject, data,
                                                                 (int)size, NULL, NULL)
                                                    : NATS_CONNECTION_CLOSED;

    pthread_rwlock_unlock(&link->lock);
    return dial_succeeded(status, "store a part of a message", err);
}

natsMsg *link_fetch(struct link *link, const char *stream, const char *subject)
{
    natsMsg *message = NULL;

    if (hold_connection(link))
        js_GetLastMsg(&message, link->streams, stream, subject, NULL, NULL);
    pthread_rwlock_unlock(&link->lock);
    return message;
}

void link_delete(struct link *link, const char *stream, const char *subject)
{
    natsMsg *const message = link_fetch(link, stream, subject);

    if (!message)
        return;
    if (hold_connection(link))
        js_DeleteMsg(link->streams, stream, natsMsg_GetSequence(message), NULL, NULL);
    pthread_rwlock_unlock(&link->lock);
    natsMsg_Destroy(message);
}

void link_purge(struct link *link, const char *stream, const char *subject)
{
    char api[SUBJECT_SIZE], text[2 * SUBJECT_SIZE];

    snprintf(api, sizeof api, "$JS.API.STREAM.PURGE.%s", stream);
    snprintf(text, sizeof text, "{\"filter\":\"%s\"}", subject);
    link_request(link, api, text);
}

size_t link_max_payload(struct link *link)
{
    const int64_t bytes =
        hold_connection(link) ? natsConnection_GetMaxPayload(link->connection) : 0;

    pthread_rwlock_unlock(&link->lock);
    return (size_t)MAX_OF(bytes, 0);
}
