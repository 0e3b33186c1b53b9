/* What a machine says of orders that have run. Several answers for one daemon share a message,
 * {"host": ..., "answers": {SUBJECT: ANSWER}}, which has the subject of the first. */
#pragma once

#include "daemon/fleet/protocol.h"
#include "daemon/pool/remote.h"

/* ---- On the machine that ran them */

struct answer {
    struct ticket ticket;
    const json_t *host;
    char *text;
};

/* work is what order_run gave. The caller frees the text; NULL when out of memory. */
char *answer_write(const json_t *work, int64_t used_us);

bool answer_may_join(const struct answer *answer, const struct answer *first);

/* At least what answer_bundle makes of so many texts of so many bytes in all. */
size_t answer_bundle_bytes(size_t count, size_t text_bytes);

/* The caller frees the text; NULL when out of memory. */
char *answer_bundle(const struct answer *const *answers, size_t count);

/* ---- On the accepting daemon, to which all of it is untrusted. A refusal is ERROR_INVALID. */

/* Lends the checked host, and the object of answers. */
bool answer_open_bundle(json_t *bundle, json_t **host, json_t **answers, struct error *err);

struct answer_contents {
    int64_t used_us;
    struct result result;
    struct error outcome;
    struct item_list items; /* of a pair */
};

/* The caller frees out either way. */
bool answer_read(struct store *store, json_t *answer, const struct job_ref *ref,
                 struct answer_contents *out, struct error *err);

void answer_free(struct answer_contents *contents);
