/* Idempotency-Key, for every POST that changes something. Work that goes to the pool is stored in
 * one transaction with its key, and a retry is given that work again. Any other call has its reply
 * stored, and replayed. */
#pragma once

#include "daemon/http/request.h"

/* The keys of requests that are under way. Starts zeroed; safe from any thread. */
struct claims {
    pthread_mutex_t lock;
    LIST_HEAD(, claim) list;
};

/* Runs the route's handler, under the request's key if it has one. */
bool idempotency_handle(struct claims *claims, struct request *request, struct error *err);
