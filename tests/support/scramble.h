/* Snippets of random bytes, measured through a daemon. Any failure aborts. */
#pragma once

#include "tests/support/http.h"

enum scramble_kind {
    SCRAMBLE_BYTES,        /* 1 to 32 bytes, most of which are refused before they run */
    SCRAMBLE_INSTRUCTIONS, /* random bytes that decode, so that most reach the sandbox */
};

/* Runs one batch, and counts its jobs in tally under "done" or their error's code. Prints each job
 * that ended as "internal". */
void scramble_run(struct http *http, enum scramble_kind kind, size_t count, unsigned *seed,
                  json_t *tally);

size_t scramble_count(const json_t *tally, const char *outcome);
