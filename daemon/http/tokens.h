/* The bearer tokens. Only their digests are kept, and no message quotes one. Safe from any
 * thread. */
#pragma once

#include <pthread.h>

#include "proto/error.h"
#include "proto/limits.h"

/* Each may do what those before it may. */
enum role {
    ROLE_READ,
    ROLE_SUBMIT, /* cancels and deletes only its own work */
    ROLE_ADMIN,
};

struct caller {
    char name[LIMIT_SUBMITTER_BYTES + 1];
    enum role role;
};

/* Starts zeroed. A daemon that starts with no token serves only its own machine. */
struct tokens {
    pthread_mutex_t lock;
    struct token *entries;
    size_t count;
};

/* Replaces the tokens with the file's, which has TOKEN or NAME ROLE TOKEN on each line. On failure
 * keeps the old ones, but for those that the file no longer mentions. */
bool tokens_load(const char *path, struct tokens *tokens, struct error *err);

void tokens_free(struct tokens *tokens);

/* authorization is the header, or NULL. Takes the same time whichever token matches. */
bool tokens_identify(struct tokens *tokens, const char *authorization, struct caller *out);
