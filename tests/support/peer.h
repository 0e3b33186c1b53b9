/* The test as a daemon of the fleet, called "old", beside a real one called "lab1" and their
 * broker. Any failure aborts. */
#pragma once

#include <nats/nats.h>

#include "daemon/fleet/protocol.h"
#include "tests/support/lab.h"

#define PEER_ID "0123456789abcdef0123456789abcdef"

struct peer {
    struct broker broker;
    struct daemon lab1;
    natsConnection *wire;
    natsSubscription *orders[2]; /* for "old", by whether they are of a batch */
    natsSubscription *results;   /* for PEER_ID */
};

void peer_start(struct peer *peer);
void peer_stop(struct peer *peer);

/* Returns once the broker has it. */
void peer_say(const struct peer *peer, const char *subject, const char *text);

/* The caller owns it. */
json_t *peer_announcement(const char *hostname, const char *model);

/* Takes over announcement. */
void peer_announce(const struct peer *peer, const char *id, json_t *announcement);

/* Waits for a message, and gives its JSON, which the caller owns. ticket may be NULL. */
json_t *peer_next(natsSubscription *subscription, struct ticket *ticket);

/* Has lab1 run this as a single order, and gives the message that it sends back. */
json_t *peer_order(const struct peer *peer, const char *text);

/* A message from "old" with one answer, of this work, which it takes over. */
json_t *peer_bundle(const struct ticket *ticket, json_t *work);

/* Takes over bundle. */
void peer_answer(const struct peer *peer, const struct ticket *ticket, json_t *bundle);
