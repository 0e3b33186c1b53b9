/* Who may call the API. */
#pragma once

#include "proto/error.h"
#include "proto/hex.h"

/* Only digests are kept. With none, the daemon serves only its own machine. */
struct tokens {
    char (*digests)[HASH_TEXT_SIZE];
    size_t count;
};

/* One token a line; blank lines and # comments are skipped. The caller frees out either way. */
bool tokens_load(const char *path, struct tokens *out, struct error *err);

void tokens_free(struct tokens *tokens);

/* authorization is the header, or NULL. Takes the same time whichever token matches. */
bool tokens_accept(const struct tokens *tokens, const char *authorization);

/* True for a Host header that can only mean this machine, whatever DNS says. */
bool guard_host_is_local(const char *host);

/* True unless a browser says that a page from elsewhere made the request. origin may be NULL. */
bool guard_origin_is_own(const char *origin, const char *host);
