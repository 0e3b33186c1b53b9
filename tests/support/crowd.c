#include "tests/support/crowd.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/figure.h"
#include "tests/support/require.h"
#include "tests/support/wire.h"

#define WAIT_FOR_JOB "GET /v1/jobs/%s?wait=600 HTTP/1.0\r\n\r\n"

enum { STEP_US = 2000, PROBE_US = 2000, LARGE_BYTES = 1 << 20, ONE_READER_IN = 25 };

static const char slow_request[] =
    "POST /v1/inspect HTTP/1.0\r\nContent-Length: 13\r\n\r\n{\"hex\": \"90\"}";

struct slow_client {
    int fd;
    size_t sent; /* of slow_request */
    bool reads;  /* it has asked for a large reply instead, and takes it bit by bit */
};

struct crowd {
    const struct daemon *daemon;
    struct id endless, large, batch;
    struct slow_client *slow;
    size_t count, hang_ups;
    atomic_bool stopping;
};

static void hang_up(struct crowd *crowd)
{
    const size_t turn = crowd->hang_ups++;
    const struct linger reset = {.l_onoff = turn % 2 != 0};
    int fd = -1;

    switch (turn % 5) {
    case 0:
        fd = wire_open(crowd->daemon, WAIT_FOR_JOB, crowd->endless.text);
        break;
    case 1:
        fd = wire_open(crowd->daemon, "GET /v1/batches/%s/results HTTP/1.0\r\n\r\n",
                       crowd->batch.text);
        break;
    case 2:
        fd = wire_open(crowd->daemon, "GET /openapi.json HTTP/1.0\r\n\r\n");
        break;
    default:
        fd = wire_open(crowd->daemon, "%.*s", (int)(turn % strlen(slow_request)), slow_request);
    }
    usleep(STEP_US);
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    close(fd);
}

static void *keep_stirring(void *context)
{
    struct crowd *const crowd = context;
    char scrap[64];

    for (size_t turn = 0; !crowd->stopping; turn++) {
        struct slow_client *const client = &crowd->slow[turn % crowd->count];
        if (client->reads)
            recv(client->fd, scrap, sizeof scrap, MSG_DONTWAIT);
        else if (client->sent + 1 < strlen(slow_request))
            wire_send(client->fd, &slow_request[client->sent++], 1);
        hang_up(crowd);
    }
    return NULL;
}

static struct slow_client open_slow(const struct crowd *crowd, size_t index)
{
    struct slow_client client = {.reads = index % ONE_READER_IN == 0,
                                 .sent = index % strlen(slow_request)};

    if (!client.reads) {
        client.fd = wire_open(crowd->daemon, "%.*s", (int)client.sent, slow_request);
        return client;
    }
    client.fd = wire_open(crowd->daemon, "GET /v1/jobs/%s HTTP/1.0\r\n\r\n", crowd->large.text);
    REQUIRE(wire_status(client.fd) == 200, "the large job was refused");
    return client;
}

static bool finish_slow(const struct slow_client *client)
{
    char scrap[4096];
    size_t received = 0;

    if (!client->reads) {
        wire_send(client->fd, slow_request + client->sent, strlen(slow_request) - client->sent);
        return wire_status(client->fd) == 200;
    }
    for (ssize_t size = 0; (size = recv(client->fd, scrap, sizeof scrap, 0)) > 0;)
        received += (size_t)size;
    return received > LARGE_BYTES;
}

static void submit_work(struct crowd *crowd)
{
    struct http *const http = crowd->daemon->http;
    char *large = NULL;

    REQUIRE(asprintf(&large, "{\"asm\": \"nop%*s\"}", 2 * LARGE_BYTES, "") > 0, "out of memory");
    crowd->large = api_submit(http, "/v1/jobs", large);
    api_await_state(http, crowd->large.text, "done");
    crowd->endless = api_occupy_worker(http);
    crowd->batch = api_submit(http, "/v1/batches", "{\"jobs\": [{\"hex\": \"90\"}]}");
    free(large);
}

static void probe(const struct daemon *daemon, size_t count, struct crowd_report *report)
{
    double *const times_ms = calloc(count, sizeof *times_ms);

    REQUIRE(times_ms, "out of memory");
    for (size_t i = 0; i < count; i++) {
        const double start = figure_now_seconds();
        const int fd = wire_open(daemon, "GET /healthz HTTP/1.0\r\n\r\n");
        REQUIRE(wire_status(fd) == 200, "/healthz was refused");
        times_ms[i] = (figure_now_seconds() - start) * 1000;
        close(fd);
        usleep(PROBE_US);
    }
    report->median_ms = figure_median(times_ms, count);
    report->slowest_ms = times_ms[count - 1];
    free(times_ms);
}

static void raise_limit_of_files(void)
{
    struct rlimit files;

    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
}

struct crowd_report crowd_run(const struct daemon *daemon, size_t clients, size_t probes)
{
    struct crowd crowd = {daemon, .slow = calloc(clients, sizeof *crowd.slow), .count = clients};
    int *const waiters = calloc(clients, sizeof *waiters);
    struct crowd_report report = {0};
    pthread_t stirrer;

    REQUIRE(waiters && crowd.slow, "out of memory");
    raise_limit_of_files();
    submit_work(&crowd);
    for (size_t i = 0; i < clients; i++) {
        waiters[i] = wire_open(daemon, WAIT_FOR_JOB, crowd.endless.text);
        crowd.slow[i] = open_slow(&crowd, i);
    }
    wire_await_metric(daemon->http, "snipbench_http_waiters", (double)clients);

    REQUIRE(pthread_create(&stirrer, NULL, keep_stirring, &crowd) == 0, "cannot start a thread");
    probe(daemon, probes, &report);
    crowd.stopping = true;
    pthread_join(stirrer, NULL);
    report.hang_ups = crowd.hang_ups;

    /* Those that hung up go while their job still runs. */
    wire_await_metric(daemon->http, "snipbench_http_waiters", (double)clients);
    http_delete(daemon->http, "/v1/jobs/%s", crowd.endless.text);
    for (size_t i = 0; i < clients; i++) {
        report.waiters_answered += wire_status(waiters[i]) == 200;
        report.slow_answered += finish_slow(&crowd.slow[i]);
        close(waiters[i]);
        close(crowd.slow[i].fd);
    }
    wire_await_metric(daemon->http, "snipbench_http_connections", 1);
    free(waiters);
    free(crowd.slow);
    return report;
}
