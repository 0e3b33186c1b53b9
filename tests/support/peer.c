#include "tests/support/peer.h"

#include "tests/support/api.h"
#include "tests/support/require.h"

enum { PATIENCE_MS = 30000 };

static natsSubscription *subscribe(const struct peer *peer, const char *prefix)
{
    natsSubscription *subscription = NULL;
    char subject[SUBJECT_SIZE + 1];

    snprintf(subject, sizeof subject, "%s>", prefix);
    REQUIRE(natsConnection_SubscribeSync(&subscription, peer->wire, subject) == NATS_OK,
            "cannot subscribe");
    return subscription;
}

void peer_start(struct peer *peer)
{
    broker_start(&peer->broker);
    lab_join(&peer->lab1, &peer->broker, "lab1", api_one_cpu());
    daemon_await_log(&peer->lab1, "joined the fleet");
    REQUIRE(natsConnection_ConnectTo(&peer->wire, peer->broker.url) == NATS_OK, "cannot connect");
    for (int bulk = 0; bulk < 2; bulk++)
        peer->orders[bulk] = subscribe(peer, protocol_orders("host:old", bulk).text);
    peer->results = subscribe(peer, SUBJECT_RESULTS PEER_ID ".");
    peer_announce(peer, PEER_ID, peer_announcement("old", "Old CPU"));
    lab_await_host(peer->lab1.http, "old", true);
}

void peer_stop(struct peer *peer)
{
    natsSubscription_Destroy(peer->results);
    natsSubscription_Destroy(peer->orders[true]);
    natsSubscription_Destroy(peer->orders[false]);
    natsConnection_Destroy(peer->wire);
    nats_CloseAndWait(0);
    daemon_stop(&peer->lab1);
    broker_stop(&peer->broker);
}

void peer_say(const struct peer *peer, const char *subject, const char *text)
{
    REQUIRE(natsConnection_PublishString(peer->wire, subject, text) == NATS_OK &&
                natsConnection_Flush(peer->wire) == NATS_OK,
            "cannot publish on %s", subject);
}

static void say_json(const struct peer *peer, const char *subject, json_t *json)
{
    char *const text = json_dumps(json, JSON_ENCODE_ANY);

    peer_say(peer, subject, text);
    free(text);
    json_decref(json);
}

json_t *peer_announcement(const char *hostname, const char *model)
{
    return json_pack("{ss ss ss s[i] s[sss] ss}", "hostname", hostname, "cpu_model", model, "clock",
                     "pmu", "cpus", 1, "extensions", "SSE3", "3DNow!", "XOP", "version", "0.1.0");
}

void peer_announce(const struct peer *peer, const char *id, json_t *announcement)
{
    char subject[SUBJECT_SIZE];

    snprintf(subject, sizeof subject, SUBJECT_HOSTS "here.%s", id);
    say_json(peer, subject, announcement);
}

json_t *peer_next(natsSubscription *subscription, struct ticket *ticket)
{
    natsMsg *message = NULL;

    REQUIRE(natsSubscription_NextMsg(&message, subscription, PATIENCE_MS) == NATS_OK,
            "no message came");
    json_t *const json = json_loads(natsMsg_GetData(message), 0, NULL);
    REQUIRE(json && (!ticket || protocol_read_ticket(natsMsg_GetSubject(message), ticket)),
            "%s: %s", natsMsg_GetSubject(message), natsMsg_GetData(message));
    natsMsg_Destroy(message);
    return json;
}

json_t *peer_order(const struct peer *peer, const char *text)
{
    const struct ticket ticket = {.owner = PEER_ID, .ref = id_create(POSITION_SINGLE)};

    peer_say(peer, protocol_subject(protocol_orders("host:lab1", false).text, &ticket).text, text);
    return peer_next(peer->results, NULL);
}

json_t *peer_bundle(const struct ticket *ticket, json_t *work)
{
    return json_pack("{s{ss ss sn} s{s{si so}}}", "host", "hostname", "old", "cpu_model", "Old CPU",
                     "core_type", "answers", protocol_subject(SUBJECT_RESULTS, ticket).text,
                     "used_us", 1, "work", work);
}

void peer_answer(const struct peer *peer, const struct ticket *ticket, json_t *bundle)
{
    say_json(peer, protocol_subject(SUBJECT_RESULTS, ticket).text, bundle);
}
