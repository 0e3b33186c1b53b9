/* Idempotency keys. Each submitter has its own, and they expire after LIMIT_KEY_HOURS. */
#pragma once

#include "daemon/store/database.h"
#include "daemon/store/store.h"

/* What the first request with a key did. */
struct key_use {
    char fingerprint[HASH_TEXT_SIZE]; /* "" if there was none */
    struct job_ref work;
    json_t *reply; /* if it queued no work; the caller owns it */
    unsigned status;
};

/* The caller zeroes out. */
bool store_find_key(struct store *store, const struct origin *origin, struct key_use *out,
                    struct error *err);

/* Stores the key with this reply, unless it was stored with its work. */
bool store_keep_reply(struct store *store, const struct origin *origin, unsigned status,
                      const json_t *reply, struct error *err);

/* For the transaction that completes the submission of work. Does nothing without a key. */
void store_insert_key(struct database *db, const struct origin *origin, const struct job_ref *work);
