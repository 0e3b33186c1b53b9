#include "daemon/store/deletion.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/store/clock.h"
#include "proto/macros.h"

enum { PERIOD_MS = 3600 * 1000, DAY_SECONDS = 86400 };

struct retention {
    struct store *store;
    uint32_t days;
    int stop_fd;
    pthread_t thread;
};

static bool stops_within(const struct retention *retention, int ms)
{
    return poll(&(struct pollfd){.fd = retention->stop_fd, .events = POLLIN}, 1, ms) > 0;
}

static bool is_stopping(void *retention)
{
    return stops_within(retention, 0);
}

static void *expire_until_stopped(void *context)
{
    struct retention *const retention = context;

    do {
        const int64_t cutoff_s =
            clock_now_us(CLOCK_REALTIME) / US_PER_SECOND - (int64_t)retention->days * DAY_SECONDS;
        const struct result_filter old = {.until_us = MAX_OF(cutoff_s, 0) * US_PER_SECOND};
        struct deletion deletion = {.gave_up = is_stopping, .context = retention};
        struct error err;
        const bool ok = store_delete_results(retention->store, &old, &deletion, &err) &&
                        store_delete_reports(retention->store, old.until_us, &deletion, &err);

        if (!ok && !is_stopping(retention))
            LOG_FAILURE("cannot delete old results: %s", err.message);
        if (deletion.deleted)
            LOG("results deleted after %u days: %zu", retention->days, deletion.deleted);
    } while (!stops_within(retention, PERIOD_MS));
    return NULL;
}

struct retention *retention_start(struct store *store, uint32_t days, struct error *err)
{
    struct retention *const retention = malloc(sizeof *retention);

    if (!retention) {
        error_out_of_memory(err);
        return NULL;
    }
    *retention =
        (struct retention){.store = store, .days = days, .stop_fd = eventfd(0, EFD_CLOEXEC)};
    if (retention->stop_fd >= 0) {
        errno = pthread_create(&retention->thread, NULL, expire_until_stopped, retention);
        if (!errno)
            return retention;
        close(retention->stop_fd);
    }
    error_system(err, "start deleting old results");
    free(retention);
    return NULL;
}

void retention_stop(struct retention *retention)
{
    if (!retention)
        return;
    eventfd_write(retention->stop_fd, 1);
    pthread_join(retention->thread, NULL);
    close(retention->stop_fd);
    free(retention);
}
