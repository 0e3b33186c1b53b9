/* A request's way through the server and its handlers: path, query, headers and body. An input is
 * "METHOD /path?query", a header on each line, an empty line and the body.
 *
 * This file stands in for libmicrohttpd. The pool has been stopped, so it refuses what was parsed.
 */
#include <microhttpd.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "daemon/http/server.h"
#include "tests/fuzz/support/tool.h"

enum { MOST_HEADERS = 8 };

struct MHD_Connection {
    char *query; /* NULL if there is none */
    char *headers[MOST_HEADERS];
    size_t header_count;
    bool answered;
};

struct MHD_Response {
    char *text;
    size_t size;
    bool is_json;
    MHD_ContentReaderCallback read; /* NULL if the text was given whole */
    MHD_ContentReaderFreeCallback release;
    void *context;
};

static MHD_AccessHandlerCallback on_request;
static MHD_RequestCompletedCallback on_completed;
static void *server;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
struct MHD_Daemon *MHD_start_daemon(unsigned flags, uint16_t port, MHD_AcceptPolicyCallback policy,
                                    void *policy_context, MHD_AccessHandlerCallback handler,
                                    void *context, ...)
{
    va_list options;

    (void)flags, (void)port, (void)policy, (void)policy_context;
    va_start(options, context);
    EXPECT(va_arg(options, int) == MHD_OPTION_LISTEN_SOCKET && va_arg(options, int) < 0 &&
               va_arg(options, int) == MHD_OPTION_NOTIFY_COMPLETED,
           "the server's options have changed");
    on_completed = va_arg(options, MHD_RequestCompletedCallback);
    va_end(options);
    on_request = handler;
    return server = context;
}

const char *MHD_lookup_connection_value(struct MHD_Connection *connection, enum MHD_ValueKind kind,
                                        const char *name)
{
    const size_t length = strlen(name);

    (void)kind;
    for (size_t i = 0; i < connection->header_count; i++) {
        const char *const line = connection->headers[i];

        if (!strncasecmp(line, name, length) && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " ");
    }
    return NULL;
}

int MHD_get_connection_values(struct MHD_Connection *connection, enum MHD_ValueKind kind,
                              MHD_KeyValueIterator visit, void *context)
{
    enum MHD_Result goes_on = visit ? MHD_YES : MHD_NO;

    for (size_t i = 0; goes_on && i < connection->header_count; i++) {
        char *value = strdup(connection->headers[i]);
        char *const name = strsep(&value, ":");

        goes_on = visit(context, kind, name, value);
        free(name);
    }
    return (int)connection->header_count;
}

int MHD_get_connection_values_n(struct MHD_Connection *connection, enum MHD_ValueKind kind,
                                MHD_KeyValueIteratorN visit, void *context)
{
    char *const query = connection->query ? strdup(connection->query) : NULL, *rest = query;

    for (char *value; (value = strsep(&rest, "&"));) {
        char *const name = strsep(&value, "=");

        if (visit(context, kind, name, MHD_http_unescape(name), value,
                  value ? MHD_http_unescape(value) : 0) == MHD_NO)
            break;
    }
    free(query);
    return 0;
}

const union MHD_ConnectionInfo *MHD_get_connection_info(struct MHD_Connection *connection,
                                                        enum MHD_ConnectionInfoType type, ...)
{
    static const union MHD_ConnectionInfo nothing, no_socket = {.connect_fd = -1};

    (void)connection;
    return type == MHD_CONNECTION_INFO_CONNECTION_FD ? &no_socket : &nothing;
}

enum MHD_Result MHD_set_connection_option(struct MHD_Connection *connection,
                                          enum MHD_CONNECTION_OPTION option, ...)
{
    (void)connection, (void)option;
    return MHD_YES;
}

struct MHD_Response *MHD_create_response_from_buffer(size_t size, void *text,
                                                     enum MHD_ResponseMemoryMode mode)
{
    (void)size, (void)text, (void)mode;
    return calloc(1, sizeof(struct MHD_Response));
}

struct MHD_Response *
MHD_create_response_from_buffer_with_free_callback(size_t size, void *text,
                                                   MHD_ContentReaderFreeCallback release)
{
    struct MHD_Response *const response = calloc(1, sizeof *response);

    EXPECT(release == free, "the text is not freed as it is here");
    *response = (struct MHD_Response){.text = text, .size = size};
    return response;
}

struct MHD_Response *MHD_create_response_from_callback(uint64_t size, size_t block_size,
                                                       MHD_ContentReaderCallback read,
                                                       void *context,
                                                       MHD_ContentReaderFreeCallback release)
{
    struct MHD_Response *const response = calloc(1, sizeof *response);

    (void)size, (void)block_size;
    *response = (struct MHD_Response){.read = read, .release = release, .context = context};
    return response;
}

static void drain(struct MHD_Response *response)
{
    FILE *const out = open_memstream(&response->text, &response->size);
    char block[256];

    for (ssize_t got;
         (got = response->read(response->context, ftell(out), block, sizeof block)) >= 0;)
        fwrite(block, 1, got, out);
    fclose(out);
}

enum MHD_Result MHD_add_response_header(struct MHD_Response *response, const char *name,
                                        const char *value)
{
    EXPECT(!strpbrk(value, "\r\n"), "%s: %s", name, value);
    if (!strcmp(name, MHD_HTTP_HEADER_CONTENT_TYPE))
        response->is_json = strstr(value, "/json") || strstr(value, "+json");
    return MHD_YES;
}

enum MHD_Result MHD_queue_response(struct MHD_Connection *connection, unsigned status,
                                   struct MHD_Response *response)
{
    if (response->read)
        drain(response);
    json_t *const json = json_loadb(response->text, response->size, 0, NULL);

    connection->answered = true;
    EXPECT(status != MHD_HTTP_INTERNAL_SERVER_ERROR &&
               (json || !response->is_json || !response->text),
           "%u: %.*s", status, (int)response->size, response->text);
    EXPECT(status < MHD_HTTP_BAD_REQUEST || status == MHD_HTTP_UNPROCESSABLE_CONTENT ||
               json_string_length(json_object_get(json, "detail")),
           "%u: %.*s", status, (int)response->size, response->text);
    json_decref(json);
    return MHD_YES;
}

void MHD_destroy_response(struct MHD_Response *response)
{
    if (response->release)
        response->release(response->context);
    free(response->text);
    free(response);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static struct tool_result answer_nothing(const char *const *argv, struct input input)
{
    (void)argv;
    return tool_result_of(TOOL_SUCCEEDED, (struct input){input.at, 0}, "");
}

void fuzz_prepare(void)
{
    static struct tokens no_tokens;
    static struct worker_cpu worker;
    static const struct topology topology = {&worker, 1};
    const struct server_settings settings = {.max_connections = 100, .max_in_flight_mib = 1};
    struct error err;
    struct store *const store = store_open(fuzz_database(), &err);
    struct pool *const pool =
        store ? pool_create(store, &topology, &(struct pool_settings){.limits = {100, 100}}, &err)
              : NULL;
    struct fleet *const fleet =
        pool ? fleet_start(&(struct fleet_settings){0}, store, pool, &err) : NULL;

    EXPECT(fleet, "%s", err.message);
    pool_stop(pool);
    tool_answer = answer_nothing;
    EXPECT(
        server_start(&(struct listener){.fd = -1}, &no_tokens, &settings, store, pool, fleet, &err),
        "%s", err.message);
}

static void serve(struct MHD_Connection *connection, const char *method, const char *path,
                  struct input body)
{
    void *state = NULL;
    size_t size = 0;

    on_request(server, connection, path, method, "HTTP/1.1", NULL, &size, &state);
    size = body.size;
    if (!connection->answered && size)
        on_request(server, connection, path, method, "HTTP/1.1", (const char *)body.at, &size,
                   &state);
    if (!connection->answered)
        on_request(server, connection, path, method, "HTTP/1.1", NULL, &size, &state);
    EXPECT(connection->answered, "no reply");
    on_completed(server, connection, &state, MHD_REQUEST_TERMINATED_COMPLETED_OK);
}

/* The first two parse nothing. Instrumented, listing all forms would count as a hang. */
static bool is_slow(const char *path, const char *body)
{
    return !strcmp(path, "/v1/backup") || !strcmp(path, "/v1/host/checks") ||
           (!strcmp(path, "/v1/sweeps") && !strstr(body, "{\"mnemonics\": [\""));
}

void fuzz_one(struct input *input)
{
    char *const method = fuzz_text(input, ' ');
    struct MHD_Connection connection = {.query = fuzz_text(input, '\n')};
    char *const path = strsep(&connection.query, "?");

    while (input->size && *input->at != '\n' && connection.header_count < MOST_HEADERS)
        connection.headers[connection.header_count++] = fuzz_text(input, '\n');
    fuzz_byte(input);
    if (!is_slow(path, (const char *)input->at))
        serve(&connection, method, path, *input);
    while (connection.header_count)
        free(connection.headers[--connection.header_count]);
    free(path);
    free(method);
}
