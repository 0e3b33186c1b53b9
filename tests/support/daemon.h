/* A real snipbenchd on a scratch database and a free port. Any failure aborts, with the daemon's
 * log. The daemon dies with the thread that started it. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "tests/support/http.h"

/* ARGS("--cpus", "1") */
#define ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

enum { DAEMON_PATH_SIZE = 128 };

struct daemon {
    pid_t pid;
    char directory[DAEMON_PATH_SIZE / 2]; /* scratch; tests may keep their own files in it */
    char database[DAEMON_PATH_SIZE];
    char url[DAEMON_PATH_SIZE]; /* "http://127.0.0.1:41234" or "unix:PATH" */
    void (*before_exec)(void);  /* if set after daemon_prepare, runs in the new process */
    struct http *http;          /* a kept-alive connection */
};

/* daemon_prepare, then daemon_launch. */
void daemon_start(struct daemon *daemon, const char *const *args);

/* Requires a clean exit on SIGTERM, so a sanitizer's report fails the test; then daemon_discard. */
void daemon_stop(struct daemon *daemon);

/* Makes the scratch directory alone. */
void daemon_prepare(struct daemon *daemon);

/* Starts a daemon on the directory's database, and waits until it listens. args may be NULL;
 * they follow the default --listen and --db, and so override them. */
void daemon_launch(struct daemon *daemon, const char *const *args);

/* As daemon_launch, for a daemon that should exit by itself. Returns its exit status. */
int daemon_run_to_exit(struct daemon *daemon, const char *const *args);

/* Ends the daemon and keeps its directory. Requires a clean exit, unless the signal is SIGKILL. */
void daemon_signal(struct daemon *daemon, int signal_number);

/* As if this thread of it had crashed. */
void daemon_abort(struct daemon *daemon, pid_t thread);

/* Starts a daemon as daemon_launch does, and kills it without waiting for it to listen. */
void daemon_kill_while_starting(struct daemon *daemon, const char *const *args, unsigned after_us);

/* Removes the scratch directory. */
void daemon_discard(struct daemon *daemon);

/* What the last daemon printed. The caller frees it. */
char *daemon_log(const struct daemon *daemon);

/* Returns once the log holds this text. */
void daemon_await_log(const struct daemon *daemon, const char *text);

/* A file of the scratch directory; empty if it is missing. The caller frees it. */
char *daemon_read_file(const struct daemon *daemon, const char *name);

/* Writes a file in the scratch directory. */
void daemon_write_file(const struct daemon *daemon, const char *name, const char *text,
                       char path[DAEMON_PATH_SIZE]);

/* Processes below the daemon, at any depth, zombies included. */
size_t daemon_count_descendants(const struct daemon *daemon);

/* Of the daemon and all processes below it, in steps of a clock tick. */
double daemon_cpu_seconds(const struct daemon *daemon);

/* The most memory that the daemon has had resident. */
size_t daemon_peak_rss_bytes(const struct daemon *daemon);

/* What could grow in a daemon that runs for months. */
struct footprint {
    long processes, threads, descriptors, sockets, heap_kib, runner_kib;
};

struct footprint daemon_footprint(const struct daemon *daemon);

/* One of its living runners; 0 if there is none. */
pid_t daemon_runner(const struct daemon *daemon);
