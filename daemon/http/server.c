#include "daemon/http/server.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/http/access.h"
#include "daemon/http/connection.h"
#include "daemon/http/idempotency.h"
#include "daemon/http/metrics.h"
#include "daemon/http/reply.h"
#include "daemon/http/routes.h"
#include "daemon/log.h"
#include "daemon/store/clock.h"
#include "daemon/typed_file.h"
#include "proto/macros.h"

enum { CONNECTION_MEMORY_BYTES = LIMIT_HEAD_BYTES + (4 << 10), FAREWELL_MS = 1000 };

#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

struct server {
    struct MHD_Daemon *daemon;
    struct tokens *tokens; /* NULL if there are none */
    char *tls_cert, *tls_key;
    struct traffic traffic;
    struct claims claims;
    struct reply_counts *reply_counts;
    struct store *store;
    struct pool *pool;
    struct fleet *fleet;
    atomic_uint requests; /* under way */
};

static bool check_body_size(const struct request *request, uint64_t size, struct error *err)
{
    const struct route *const route = request->route;

    if (size <= route->body_limit)
        return traffic_has_room(request->traffic, request->held_bytes, size, err);
    if (!route->body_limit)
        return error_set(err, ERROR_INVALID, "%s %s takes no body", route->method, route->path);
    return error_set(err, ERROR_TOO_LARGE, "the body is over %zu MiB; send less at a time",
                     route->body_limit >> 20);
}

/* The library decodes only chunks, and would wait for the end of any other transfer encoding. */
static bool check_transfer_encoding(const struct request *request, struct error *err)
{
    const char *const encoding = request_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING);

    return !encoding || !strcasecmp(encoding, "chunked") ||
           error_set(err, ERROR_INVALID, "Transfer-Encoding: give chunked, or a Content-Length");
}

static uint64_t announced_bytes(const struct request *request)
{
    const char *const length = request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);

    return length ? strtoull(length, NULL, 10) : 0;
}

/* All that can be checked before the body arrives. On failure the request may have its reply. */
static bool admit(const struct server *server, struct request *request, const char *method,
                  const char *path)
{
    char allowed[32];
    struct error err;

    request->route = routes_match(request, method, path, allowed);
    if (connection_head_bytes(request->connection) > LIMIT_HEAD_BYTES) {
        error_set(&err, ERROR_TOO_LARGE, "the URL and the headers take over %d KiB; send fewer",
                  LIMIT_HEAD_BYTES >> 10);
        reply_problem(request, MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE, &err);
        return false;
    }
    if (!access_check(server->tokens, request, &err)) {
        reply_error(request, &err);
        return false;
    }
    if (!request->route && allowed[0]) {
        error_set(&err, ERROR_INVALID, "%.80s takes %s, not %.20s", path, allowed, method);
        reply_problem(request, MHD_HTTP_METHOD_NOT_ALLOWED, &err);
        reply_header(request, MHD_HTTP_HEADER_ALLOW, allowed);
        return false;
    }
    if (!request->route)
        error_set(&err, ERROR_NOT_FOUND, "there is nothing at %.80s; /openapi.json lists the API",
                  path);
    else if (check_transfer_encoding(request, &err) &&
             check_body_size(request, announced_bytes(request), &err) &&
             request_read_query(request, &err))
        return true;
    reply_error(request, &err);
    return false;
}

/* A reply cannot be sent in the middle of an upload, so after a refusal the rest is dropped. */
static void append_body(struct request *request, const char *data, size_t size)
{
    const size_t needed = request->body_size + size;

    if (request->refusal.code || !check_body_size(request, needed, &request->refusal)) {
        request_drop_body(request);
        return;
    }
    if (needed > request->body_capacity) {
        const size_t capacity = MAX_OF(needed, 2 * request->body_capacity);
        char *const grown = realloc(request->body, capacity);
        if (!grown) {
            error_out_of_memory(&request->refusal);
            return;
        }
        request->body = grown;
        request->body_capacity = capacity;
    }
    memcpy(request->body + request->body_size, data, size);
    request->body_size = needed;
    traffic_hold(request->traffic, &request->held_bytes, needed);
}

static enum MHD_Result send_reply(const struct request *request)
{
    if (!request->response)
        return MHD_NO;
    metrics_count_reply(request);
    return MHD_queue_response(request->connection, request->status, request->response);
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **state)
{
    struct server *const server = context;
    struct request *request = *state;

    if (!request) {
        *state = request = malloc(sizeof *request);
        if (!request)
            return MHD_NO;
        *request = (struct request){.connection = connection,
                                    .store = server->store,
                                    .pool = server->pool,
                                    .fleet = server->fleet,
                                    .traffic = &server->traffic,
                                    .reply_counts = server->reply_counts,
                                    .lacks_chunks = !strcmp(version, MHD_HTTP_VERSION_1_0),
                                    .started_us = clock_now_us(CLOCK_MONOTONIC)};
        server->requests++;
        if (admit(server, request, method, path))
            return MHD_YES;
        request->body_unread =
            announced_bytes(request) || request_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING);
        return send_reply(request);
    }
    if (*upload_size) {
        append_body(request, upload, *upload_size);
        *upload_size = 0;
        request_expect_client(connection, true);
        /* A trickle would hold its bytes in flight for ever. */
        return clock_now_us(CLOCK_MONOTONIC) - request->started_us <
                       LIMIT_UPLOAD_SECONDS * US_PER_SECOND
                   ? MHD_YES
                   : MHD_NO;
    }

    struct error err = request->refusal;
    request_expect_client(connection, false);
    if (err.code || !idempotency_handle(&server->claims, request, &err))
        reply_error(request, &err);
    request_expect_client(connection, true);
    request_drop_body(request);
    /* The library sends a stream's last chunk even so, which would spoil the next reply. */
    if (!strcmp(method, MHD_HTTP_METHOD_HEAD))
        reply_header(request, MHD_HTTP_HEADER_CONNECTION, "close");
    return send_reply(request);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode reason)
{
    struct server *const server = context;
    struct request *const request = *state;

    if (!request)
        return;
    const bool drains = request->body_unread && reason == MHD_REQUEST_TERMINATED_COMPLETED_OK;
    if (request->lacks_chunks && request->response && reason != MHD_REQUEST_TERMINATED_COMPLETED_OK)
        connection_reset(connection);
    if (request->response)
        MHD_destroy_response(request->response);
    json_decref(request->query);
    json_decref(request->fields);
    json_decref(request->replied);
    traffic_hold(request->traffic, &request->held_bytes, 0);
    request->traffic->waiters -= request->waits;
    free(request->body);
    free(request);
    *state = NULL;
    server->requests--;
    if (drains)
        connection_drain(connection);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **peer,
                          enum MHD_ConnectionNotificationCode event)
{
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *peer = traffic_connect(context, connection_fd(connection));
    else
        traffic_disconnect(*peer);
}

static bool prepare_tls(struct server *server, struct listener *listener,
                        const struct server_settings *settings, struct error *err)
{
    return listener_use_tls(listener, err) &&
           (server->tls_cert = typed_file_read(settings->tls_cert, err)) &&
           (server->tls_key = typed_file_read(settings->tls_key, err));
}

static bool start_serving(struct server *server, const struct listener *listener, struct error *err)
{
    const struct MHD_OptionItem tls[] = {{MHD_OPTION_HTTPS_MEM_CERT, 0, server->tls_cert},
                                         {MHD_OPTION_HTTPS_MEM_KEY, 0, server->tls_key},
                                         {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
                                         {MHD_OPTION_END, 0, NULL}};

    // clang-format off
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
            (server->tls_cert ? MHD_USE_TLS : 0),
        0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, fcntl(listener->fd, F_DUPFD_CLOEXEC, 0), /* which it closes */
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, &server->traffic,
        /* traffic keeps the real limit, but those that it evicts take a moment to go. */
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)(server->traffic.max_connections + SOMAXCONN),
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)LIMIT_IDLE_SECONDS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY_BYTES,
        MHD_OPTION_ARRAY, server->tls_cert ? tls : &tls[COUNT_OF(tls) - 1],
        MHD_OPTION_END);
    // clang-format on
    if (!server->daemon && server->tls_cert)
        return error_set(err, ERROR_INVALID,
                         "cannot start TLS; give --tls-cert a PEM certificate, and --tls-key its "
                         "PEM key without a passphrase");
    return server->daemon || error_system(err, "start the HTTP server");
}

struct server *server_start(struct listener *listener, struct tokens *tokens,
                            const struct server_settings *settings, struct store *store,
                            struct pool *pool, struct fleet *fleet, struct error *err)
{
    struct server *const server = malloc(sizeof *server);

    if (!server) {
        error_out_of_memory(err);
        return NULL;
    }
    *server = (struct server){.tokens = tokens->count ? tokens : NULL,
                              .reply_counts = metrics_create(),
                              .store = store,
                              .pool = pool,
                              .fleet = fleet};
    traffic_init(&server->traffic, settings->max_connections,
                 (size_t)settings->max_in_flight_mib << 20);
    if (listener->public && !settings->tls_cert)
        LOG_WARNING(
            "tokens and code cross the network in the clear; give --tls-cert and --tls-key");
    if ((server->reply_counts || error_out_of_memory(err)) &&
        (!settings->tls_cert || prepare_tls(server, listener, settings, err)) &&
        start_serving(server, listener, err))
        return server;
    server_stop(server);
    return NULL;
}

bool server_answers(struct server *server, int timeout_ms)
{
    static const char request[] = "GET /healthz HTTP/1.0\r\n\r\n";
    const struct sockaddr peer = {.sa_family = AF_UNIX};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    send(ends[0], request, strlen(request), MSG_NOSIGNAL);
    /* The library closes its end either way. Under TLS it hangs up, which is an answer too. */
    const bool answered =
        MHD_add_connection(server->daemon, ends[1], &peer, sizeof peer) == MHD_YES
            ? poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, timeout_ms) > 0
            : errno == ENFILE;
    close(ends[0]);
    return answered;
}

void server_stop(struct server *server)
{
    if (!server)
        return;
    for (int waited_ms = 0; server->requests && waited_ms < FAREWELL_MS; waited_ms++)
        usleep(1000);
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    free(server->tls_cert);
    free(server->tls_key);
    free(server->reply_counts);
    free(server);
}
