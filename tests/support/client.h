/* Runs the real snipbench against a test's daemon. Any failure to do so aborts. */
#pragma once

#include "tests/support/daemon.h"

struct client_setup {
    const char *input;              /* standard input; NULL for none */
    const char *const *environment; /* "NAME=value" lines, then NULL; may be NULL */
    const char *error_path;         /* where standard error goes; NULL to capture it */
    const char *program;            /* NULL for the client */
};

/* Valid until the next run. */
struct client_output {
    int status;
    char *out, *err;
    json_t *lines; /* those lines of out that are JSON */
};

/* Runs in the daemon's scratch directory, with SNIPBENCH_URL set to the daemon's. */
pid_t client_start(const struct daemon *daemon, const struct client_setup *setup,
                   const char *const *args);

/* Requires an exit, not a death by signal. */
const struct client_output *client_finish(const struct daemon *daemon, pid_t pid);

/* Both steps; requires the exit status. setup may be NULL. */
const struct client_output *client_expect(const struct daemon *daemon, int status,
                                          const struct client_setup *setup,
                                          const char *const *args);

#define ck_assert_contains(text, part)                                                             \
    ck_assert_msg(strstr(text, part), "no \"%s\" in:\n%.2000s", part, text)
