#include "daemon/http/request.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/http/connection.h"
#include "daemon/http/routes.h"
#include "daemon/http/timestamp.h"
#include "proto/macros.h"

enum { CANCEL_SECONDS = 30 };

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *request_parameter(const struct request *request, const char *name)
{
    return json_string_value(json_object_get(request->query, name));
}

static bool refuse_unknown(const struct route *route, const char *name, struct error *err)
{
    error_set(err, ERROR_INVALID, "unknown query parameter \"%.80s\"; %s %s takes %s", name,
              route->method, route->path, route->parameters ? route->parameters[0] : "none");
    for (size_t i = 1; route->parameters && route->parameters[i]; i++)
        error_set(err, ERROR_INVALID, "%s, %s%s", err->message, route->parameters[i],
                  strchr(route->parameters[i], '.') ? "KEY" : "");
    if (route->upload_types[0])
        error_set(err, ERROR_INVALID, "%s, and a job's fields only with Content-Type: %s",
                  err->message, route->upload_types[0]);
    if (route->upload_types[1])
        error_set(err, ERROR_INVALID, "%s or %s", err->message, route->upload_types[1]);
    return false;
}

static bool add_parameter(struct request *request, const char *name, const char *value,
                          struct error *err)
{
    if (!route_has_parameter(request->route, name))
        return request->fields ? job_set_from_text(request->fields, name, value, err)
                               : refuse_unknown(request->route, name, err);
    if (json_object_get(request->query, name))
        return error_set(err, ERROR_INVALID, "%.80s: given twice; give it once", name);
    return json_object_set_new(request->query, name, json_string(value)) == 0 ||
           error_set(err, ERROR_INVALID, "%.80s: give text in UTF-8", name);
}

static enum MHD_Result visit_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                       size_t name_size, const char *value, size_t value_size)
{
    struct request *const request = context;

    (void)kind;
    if (strlen(name) != name_size || (value && strlen(value) != value_size))
        error_set(&request->refusal, ERROR_INVALID, "%.80s: a query cannot hold %%00", name);
    else if (name_size || value)
        add_parameter(request, name, value ? value : "", &request->refusal);
    return request->refusal.code ? MHD_NO : MHD_YES;
}

bool request_has_type(const struct request *request, const char *type)
{
    const char *const given = request_header(request, MHD_HTTP_HEADER_CONTENT_TYPE);

    return given && type && strcspn(given, "; \t") == strlen(type) &&
           !strncasecmp(given, type, strlen(type));
}

bool request_read_query(struct request *request, struct error *err)
{
    const bool upload = request_has_type(request, request->route->upload_types[0]) ||
                        request_has_type(request, request->route->upload_types[1]);

    request->query = json_object();
    request->fields = upload ? json_object() : NULL;
    if (!request->query || (upload && !request->fields))
        return error_out_of_memory(err);
    MHD_get_connection_values_n(request->connection, MHD_GET_ARGUMENT_KIND, visit_parameter,
                                request);
    *err = request->refusal;
    return !err->code;
}

bool request_integer(const struct request *request, const char *name, int64_t min, int64_t max,
                     int64_t *out, struct error *err)
{
    const char *const text = request_parameter(request, name);
    char *end = NULL;

    if (!text)
        return true;
    errno = 0;
    *out = strtoll(text, &end, 10);
    return (end != text && !*end && !errno && *out >= min && *out <= max) ||
           error_set(err, ERROR_INVALID, "%s: give a whole number from %" PRId64 " to %" PRId64,
                     name, min, max);
}

bool request_boolean(const struct request *request, const char *name, bool *out, struct error *err)
{
    const char *const text = request_parameter(request, name);

    if (!text)
        return true;
    *out = !*text || !strcasecmp(text, "true") || !strcmp(text, "1");
    return *out || !strcasecmp(text, "false") || !strcmp(text, "0") ||
           error_set(err, ERROR_INVALID, "%s: give true or false", name);
}

bool request_time(const struct request *request, const char *name, int64_t *out_us,
                  struct error *err)
{
    const char *const text = request_parameter(request, name);

    return !text || timestamp_parse(text, out_us) ||
           error_set(err, ERROR_INVALID,
                     "%s: give a time such as 2027-01-31 or 2027-01-31T09:30:00Z, or seconds "
                     "since 1970",
                     name);
}

bool request_choice(const struct request *request, const char *name, const char *const *choices,
                    const char **out, struct error *err)
{
    const char *const text = request_parameter(request, name);

    *out = NULL;
    for (size_t i = 0; text && choices[i]; i++)
        if (!strcasecmp(text, choices[i]))
            *out = choices[i];
    if (!text || *out)
        return true;
    error_set(err, ERROR_INVALID, "%s: give one of %s", name, choices[0]);
    while (*++choices)
        error_set(err, ERROR_INVALID, "%s, %s", err->message, *choices);
    return false;
}

static bool client_hung_up(void *connection)
{
    return connection_hung_up(connection);
}

struct patience request_patience(struct MHD_Connection *connection, double seconds)
{
    return (struct patience){.seconds = seconds, .gave_up = client_hung_up, .context = connection};
}

bool request_refuse_foreign(const struct request *request, struct error *err)
{
    return error_set(
        err, ERROR_FORBIDDEN,
        "%s did not submit this; use its submitter's token, or one with the role admin",
        request->owner);
}

bool request_cancel(const struct request *request, const struct job_ref *ref, struct error *err)
{
    const struct patience patience = request_patience(request->connection, CANCEL_SECONDS);

    if (request->owner && pool_is_foreign(request->pool, ref, request->owner))
        return request_refuse_foreign(request, err);
    return pool_cancel(request->pool, ref, err) &&
           (pool_wait(request->pool, ref, &patience) ||
            error_set(err, ERROR_BUSY, "the cancel is not on disk yet; ask again"));
}

void request_expect_client(struct MHD_Connection *connection, bool expect)
{
    traffic_expect(
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context,
        expect);
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              expect ? (unsigned)LIMIT_IDLE_SECONDS : 0U);
}

/* RFC 7240: the first one counts, in whichever header; one that is not understood is ignored. */
static enum MHD_Result find_preferred_wait(void *context, enum MHD_ValueKind kind, const char *name,
                                           const char *prefer)
{
    double *const out = context;

    (void)kind;
    for (; prefer && !strcasecmp(name, MHD_HTTP_HEADER_PREFER); prefer = strchr(prefer, ',')) {
        prefer += strspn(prefer, ", \t");
        if (strcspn(prefer, "= \t") != strlen("wait") ||
            strncasecmp(prefer, "wait", strlen("wait")) != 0)
            continue;
        prefer += strlen("wait");
        const double seconds = strtod(prefer + strspn(prefer, "= \t\""), NULL);
        *out = seconds > 0 ? MIN_OF(seconds, LIMIT_WAIT_SECONDS) : 0;
        return MHD_NO;
    }
    return MHD_YES;
}

static double preferred_wait(const struct request *request)
{
    double seconds = 0;

    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, find_preferred_wait, &seconds);
    return seconds;
}

bool request_begin_waiting(struct request *request, struct error *err)
{
    request->waits = request->waits || traffic_add_waiter(request->traffic, err);
    return request->waits;
}

bool request_wait_terms(struct request *request, struct wait_terms *out, struct error *err)
{
    const char *const text = request_parameter(request, "wait");
    char *end = NULL;
    const double seconds = text ? strtod(text, &end) : preferred_wait(request);

    if (text && (end == text || *end || !(seconds >= 0 && seconds <= LIMIT_WAIT_SECONDS)))
        return error_set(err, ERROR_INVALID, "wait: give a number of seconds from 0 to %d",
                         LIMIT_WAIT_SECONDS);
    *out = (struct wait_terms){.patience = request_patience(request->connection, seconds)};
    return request_boolean(request, "gate", &out->gate, err) &&
           (seconds <= 0 || request_begin_waiting(request, err));
}

const char *request_text(const struct request *request, size_t *size)
{
    static const char mark[] = "\xef\xbb\xbf";
    const size_t skipped =
        request->body_size >= strlen(mark) && !memcmp(request->body, mark, strlen(mark))
            ? strlen(mark)
            : 0;

    *size = request->body_size - skipped;
    return request->body ? request->body + skipped : "";
}

void request_drop_body(struct request *request)
{
    traffic_hold(request->traffic, &request->held_bytes, request->held_bytes - request->body_size);
    free(request->body);
    request->body = NULL;
    request->body_size = request->body_capacity = 0;
}

bool request_tolerance(const struct request *request, double *out, struct error *err)
{
    const char *const text = request_parameter(request, "tolerance");
    char *end = NULL;

    if (!text)
        return true;
    *out = strtod(text, &end);
    return (!*end && *out >= 0.0001 && *out <= 1) ||
           error_set(err, ERROR_INVALID,
                     "tolerance: give a fraction from 0.0001 to 1: 0.02 is 2%%");
}

bool request_words(const struct request *request, const char *name, struct word_list *out,
                   struct error *err)
{
    const char *const text = request_parameter(request, name);

    *out = (struct word_list){0};
    if (!text)
        return true;
    const size_t size = strlen(text) + 1, most = size / 2;
    out->items = malloc(most * sizeof *out->items + size);
    if (!out->items)
        return error_out_of_memory(err);
    char *rest = memcpy(out->items + most, text, size);
    for (const char *word; (word = strsep(&rest, ", \t\r\n"));)
        if (*word)
            out->items[out->count++] = word;
    return out->count <= LIMIT_SWEEP_NAMES ||
           error_set(err, ERROR_INVALID, "%s: give at most %d words", name, LIMIT_SWEEP_NAMES);
}
