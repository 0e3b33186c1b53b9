/* A real nats-server on loopback, and daemons that join it. Any failure aborts. */
#pragma once

#include "tests/support/daemon.h"

struct broker {
    struct daemon process; /* for its pid and its scratch directory */
    int port;
    char url[DAEMON_PATH_SIZE];
};

/* Prepares, and launches with no configuration. */
void broker_start(struct broker *broker);

void broker_prepare(struct broker *broker);

/* On a free port the first time, and on the same one after that. config is the text of the server's
 * file, or NULL. */
void broker_launch(struct broker *broker, const char *config);

/* With SIGKILL. */
void broker_kill(struct broker *broker);

/* Kills it if it runs, and removes its directory. */
void broker_stop(struct broker *broker);

/* Launches a daemon that was prepared. cpus is a list, or "none". */
void lab_launch(struct daemon *daemon, const struct broker *broker, const char *hostname,
                const char *cpus);

/* Prepares and launches. */
void lab_join(struct daemon *daemon, const struct broker *broker, const char *hostname,
              const char *cpus);

/* Returns once the daemon lists the host as alive, or as down. The entry lasts until the
 * connection's next request. */
const json_t *lab_await_host(struct http *http, const char *hostname, bool alive);

/* Returns once this many jobs of the batch are done. */
void lab_await_done(struct http *http, const char *batch, double count);
