/* The connection to the NATS server. One thread opens, prepares and closes it; any may send. */
#pragma once

#include <nats/nats.h>

#include "daemon/fleet/protocol.h"
#include "daemon/fleet/settings.h"

struct link;

/* Reads the certificates, and connects to nothing yet. On failure returns NULL and fills err. */
struct link *link_create(const struct fleet_settings *settings, const char *name,
                         struct error *err);

/* Closes, and waits for handlers that are still running. Accepts NULL. */
void link_destroy(struct link *link);

/* ---- For the one thread. After a failure it closes the link, and may open it again. */

bool link_open(struct link *link, struct error *err);
void link_close(struct link *link);

/* Runs on a thread of the subscription's own, and borrows the message. */
typedef void link_handler(void *context, natsMsg *message);

/* Lasts until the link is closed. */
bool link_subscribe(struct link *link, const char *subject, link_handler *handle, void *context,
                    struct error *err);

/* These make what the server lacks. A consumer pushes to deliver_to, or is pulled if that is NULL.
 */
bool link_ensure_streams(struct link *link, struct error *err);
bool link_ensure_consumer(struct link *link, const char *stream, const char *name,
                          const char *filter, const char *deliver_to, struct error *err);

/* Says that the link is ready for use. */
void link_begin_session(struct link *link);

/* False once the connection is lost. */
bool link_check(struct link *link, struct error *err);

/* ---- For any. Each fails while there is no connection. */

/* Counts the connections that were made ready; 0 while there is none. */
uint64_t link_session(struct link *link);

/* Sent within a millisecond, with others. Nothing says whether it arrived. */
bool link_publish(struct link *link, const char *subject, const char *text);

/* The same, and a refusal by the server is logged. */
bool link_request(struct link *link, const char *subject, const char *text);

/* Asks a consumer of orders for so many, which go to the inbox, as does word of the pull's end. */
void link_pull(struct link *link, const char *consumer, size_t count, int64_t lasts_us,
               const char *inbox);

/* Sends at once what waits for that millisecond, and may block for as long. */
void link_hurry(struct link *link);

#define LINK_DONE "+ACK"
#define LINK_WORKING "+WPI"

/* receipt is the reply subject of a consumer's message. Anything else, also NULL, is ignored. */
void link_acknowledge(struct link *link, const char *receipt, const char *verb);

/* 0 for a message that is not a consumer's. */
uint64_t link_count_deliveries(natsMsg *message);

/* Returns once a stream has it. */
bool link_store(struct link *link, const char *subject, const char *data, size_t size,
                struct error *err);

/* The stream's message of this subject, which the caller destroys; NULL if there is none. */
natsMsg *link_fetch(struct link *link, const char *stream, const char *subject);

/* Removes that message, if it is there. */
void link_delete(struct link *link, const char *stream, const char *subject);

/* Only for a stream without consumers: nats-server 2.9 makes them skip other subjects' messages. */
void link_purge(struct link *link, const char *stream, const char *subject);

size_t link_max_payload(struct link *link);
