#include "daemon/http/traffic.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "daemon/log.h"
#include "proto/limits.h"

struct peer {
    struct traffic *traffic;
    int fd;
    bool expected, evicted;
    TAILQ_ENTRY(peer) link;
};

static size_t three_quarters(size_t count)
{
    return count - count / 4;
}

void traffic_init(struct traffic *traffic, size_t max_connections, size_t max_bytes)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && three_quarters(files.rlim_cur) < max_connections) {
        max_connections = three_quarters(files.rlim_cur);
        LOG("the limit of open files allows only %zu connections; raise `ulimit -Hn`",
            max_connections);
    }
    *traffic = (struct traffic){.max_connections = max_connections,
                                .max_waiters = three_quarters(max_connections),
                                .max_bytes = max_bytes,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .expected = TAILQ_HEAD_INITIALIZER(traffic->expected)};
}

static void set_expected(struct peer *peer, bool expected)
{
    if (peer->expected)
        TAILQ_REMOVE(&peer->traffic->expected, peer, link);
    peer->expected = expected && !peer->evicted;
    if (peer->expected)
        TAILQ_INSERT_TAIL(&peer->traffic->expected, peer, link);
}

static void evict(struct peer *peer)
{
    set_expected(peer, false);
    peer->evicted = true;
    peer->traffic->connections--;
    peer->traffic->evictions++;
    shutdown(peer->fd, SHUT_RDWR);
}

struct peer *traffic_connect(struct traffic *traffic, int fd)
{
    struct peer *const peer = malloc(sizeof *peer);

    if (!peer)
        return NULL;
    *peer = (struct peer){.traffic = traffic, .fd = fd};
    pthread_mutex_lock(&traffic->lock);
    set_expected(peer, true);
    if (++traffic->connections > traffic->max_connections)
        evict(TAILQ_FIRST(&traffic->expected));
    pthread_mutex_unlock(&traffic->lock);
    return peer;
}

void traffic_disconnect(struct peer *peer)
{
    if (!peer)
        return;
    pthread_mutex_lock(&peer->traffic->lock);
    set_expected(peer, false);
    peer->traffic->connections -= !peer->evicted;
    pthread_mutex_unlock(&peer->traffic->lock);
    free(peer);
}

void traffic_expect(struct peer *peer, bool expect)
{
    if (!peer)
        return;
    pthread_mutex_lock(&peer->traffic->lock);
    set_expected(peer, expect);
    pthread_mutex_unlock(&peer->traffic->lock);
}

bool traffic_add_waiter(struct traffic *traffic, struct error *err)
{
    if (++traffic->waiters <= traffic->max_waiters)
        return true;
    traffic->waiters--;
    return error_set(err, ERROR_BUSY,
                     "%zu clients are waiting, which is the limit; ask without waiting, or try "
                     "again later",
                     traffic->max_waiters);
}

bool traffic_has_room(const struct traffic *traffic, size_t held, size_t wanted, struct error *err)
{
    if (wanted <= LIMIT_UNCOUNTED_BYTES || traffic->bytes - held + wanted <= traffic->max_bytes)
        return true;
    if (wanted > traffic->max_bytes)
        return error_set(err, ERROR_TOO_LARGE,
                         "this is over the %zu MiB that may be in flight; send less at a time, or "
                         "raise --max-in-flight-mib",
                         traffic->max_bytes >> 20);
    return error_set(err, ERROR_BUSY,
                     "other transfers fill the %zu MiB that may be in flight; try again later",
                     traffic->max_bytes >> 20);
}

void traffic_hold(struct traffic *traffic, size_t *held, size_t wanted)
{
    traffic->bytes += wanted - *held;
    *held = wanted;
}
