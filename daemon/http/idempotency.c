#include "daemon/http/idempotency.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/http/reply.h"
#include "daemon/http/routes.h"
#include "daemon/log.h"
#include "daemon/store/keys.h"

struct claim {
    const struct origin *origin;
    LIST_ENTRY(claim) link;
};

/* The draft quotes the key, and most clients do not. */
static bool read_key(const char *text, struct origin *origin, struct error *err)
{
    size_t length = strlen(text);
    bool printable = true;

    while (length && strchr(" \t", text[length - 1]))
        length--;
    if (length >= 2 && text[0] == '"' && text[length - 1] == '"') {
        text++;
        length -= 2;
    }
    for (size_t i = 0; i < length; i++)
        printable = printable && text[i] >= ' ' && text[i] <= '~';
    if (!length || length > LIMIT_KEY_BYTES || !printable)
        return error_set(err, ERROR_INVALID,
                         "Idempotency-Key: give 1 to %d ASCII characters, such as a UUID",
                         LIMIT_KEY_BYTES);
    memcpy(origin->key, text, length);
    return true;
}

/* All that says what to do. A retry may wait in another way. */
static bool take_fingerprint(struct request *request, struct error *err)
{
    char body[HASH_TEXT_SIZE];
    json_t *const query = json_copy(request->query);

    hex_hash(request->body ? request->body : "", request->body_size, body);
    json_object_del(query, "wait");
    json_object_del(query, "gate");

    json_t *const parts =
        json_pack("[s s o O? s]", request->route->path, request->id, query, request->fields, body);
    char *const text = json_dumps(parts, JSON_SORT_KEYS);
    json_decref(parts);
    if (!text)
        return error_out_of_memory(err);
    hex_hash(text, strlen(text), request->origin.fingerprint);
    free(text);
    return true;
}

/* False if another request has the key. */
static bool take_claim(struct claims *claims, struct claim *claim)
{
    const struct claim *other = NULL;

    pthread_mutex_lock(&claims->lock);
    LIST_FOREACH (other, &claims->list, link)
        if (!strcmp(other->origin->key, claim->origin->key) &&
            !strcmp(other->origin->submitter, claim->origin->submitter))
            break;
    if (!other)
        LIST_INSERT_HEAD(&claims->list, claim, link);
    pthread_mutex_unlock(&claims->lock);
    return !other;
}

static void drop_claim(struct claims *claims, struct claim *claim)
{
    pthread_mutex_lock(&claims->lock);
    LIST_REMOVE(claim, link);
    pthread_mutex_unlock(&claims->lock);
}

static bool handle_first(struct request *request, struct error *err)
{
    struct error failure;

    if (!request->route->handle(request, err))
        return false;
    if (request->replied && !store_keep_reply(request->store, &request->origin, request->status,
                                              request->replied, &failure))
        LOG_FAILURE("cannot keep an idempotency key: %s", failure.message);
    return true;
}

static bool handle_retry(struct request *request, const struct key_use *first, struct error *err)
{
    if (strcmp(first->fingerprint, request->origin.fingerprint) != 0) {
        error_set(err, ERROR_INVALID,
                  "this Idempotency-Key came with a different request before; give each request "
                  "its own key");
        reply_problem(request, MHD_HTTP_UNPROCESSABLE_CONTENT, err);
        return true;
    }
    request->origin.earlier = first->work;
    if (!(first->reply ? reply_json(request, first->status, json_incref(first->reply), err)
                       : request->route->handle(request, err)))
        return false;
    reply_header(request, "Idempotent-Replayed", "true");
    return true;
}

bool idempotency_handle(struct claims *claims, struct request *request, struct error *err)
{
    const char *const key = request_header(request, "Idempotency-Key");
    struct claim claim = {.origin = &request->origin};
    struct key_use first = {0};

    if (!key || strcmp(request->route->method, "POST") != 0 || !route_changes(request->route))
        return request->route->handle(request, err);
    if (!read_key(key, &request->origin, err) || !take_fingerprint(request, err))
        return false;

    const bool claimed = take_claim(claims, &claim);
    bool ok = store_find_key(request->store, &request->origin, &first, err);
    if (ok && first.fingerprint[0])
        ok = handle_retry(request, &first, err);
    else if (ok && claimed)
        ok = handle_first(request, err);
    else if (ok)
        ok = error_set(err, ERROR_CONFLICT,
                       "the first request with this Idempotency-Key is still being taken in; send "
                       "this one again in a moment");
    if (claimed)
        drop_claim(claims, &claim);
    json_decref(first.reply);
    return ok;
}
