#include "daemon/notifier.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

#include "daemon/log.h"
#include "daemon/store/clock.h"
#include "proto/macros.h"

enum { LONGEST_INTERVAL_US = 5000000, SHORTEST_STALL_US = 1000000, ROUNDS_PER_WATCHDOG = 4 };

struct notifier {
    const char *url;
    struct server *server;
    struct pool *pool;
    struct store *store;
    int64_t interval_us;
    pthread_t thread;
    sem_t stop;
};

/* NULL if all is well. A deadlock on one of their locks holds this thread too, with the same
 * effect. */
static const char *find_stuck_part(const struct notifier *notifier)
{
    if (!server_answers(notifier->server, (int)(notifier->interval_us / 1000)))
        return "the HTTP server";
    if (store_stall_us(notifier->store) > MAX_OF(notifier->interval_us, SHORTEST_STALL_US))
        return "a write to the database";
    return pool_is_overdue(notifier->pool) ? "a worker" : NULL;
}

static void report_running(const struct notifier *notifier, const char *news)
{
    const struct pool_load load = pool_read_load(notifier->pool);

    sd_notifyf(0, "%s\nSTATUS=Listening on %s; %zu running, %zu queued", news, notifier->url,
               load.running, load.queued);
}

static bool await_stop(struct notifier *notifier)
{
    const struct timespec due =
        clock_timespec(clock_now_us(CLOCK_MONOTONIC) + notifier->interval_us);

    return sem_clockwait(&notifier->stop, CLOCK_MONOTONIC, &due) == 0;
}

static void *watch(void *context)
{
    struct notifier *const notifier = context;
    const char *reported = NULL;

    while (!await_stop(notifier)) {
        const char *const stuck = find_stuck_part(notifier);

        if (stuck)
            sd_notifyf(0, "STATUS=Waiting for %s", stuck);
        else
            report_running(notifier, "WATCHDOG=1");
        if (stuck && stuck != reported)
            LOG_FAILURE("%s is overdue; the watchdog is not fed until it goes on", stuck);
        else if (reported && !stuck)
            LOG("%s has gone on", reported);
        reported = stuck;
    }
    return NULL;
}

bool notifier_start(const char *url, struct server *server, struct pool *pool, struct store *store,
                    struct notifier **out, struct error *err)
{
    uint64_t watchdog_us = 0;

    *out = NULL;
    if (!getenv("NOTIFY_SOCKET"))
        return true;
    struct notifier *const notifier = malloc(sizeof *notifier);
    if (!notifier)
        return error_out_of_memory(err);
    *notifier = (struct notifier){url, server, pool, store, .interval_us = LONGEST_INTERVAL_US};
    if (sd_watchdog_enabled(0, &watchdog_us) > 0)
        notifier->interval_us =
            (int64_t)MIN_OF(watchdog_us / ROUNDS_PER_WATCHDOG, LONGEST_INTERVAL_US);
    sem_init(&notifier->stop, 0, 0);
    report_running(notifier, "READY=1");
    errno = pthread_create(&notifier->thread, NULL, watch, notifier);
    if (errno) {
        error_system(err, "start a thread");
        free(notifier);
        return false;
    }
    pthread_setname_np(notifier->thread, "notifier");
    *out = notifier;
    return true;
}

void notifier_stop(struct notifier *notifier)
{
    if (!notifier)
        return;
    sem_post(&notifier->stop);
    pthread_join(notifier->thread, NULL);
    sd_notify(0, "STOPPING=1\nSTATUS=Stopping");
    free(notifier);
}
