#include "daemon/http/reply.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/http/routes.h"
#include "daemon/store/text.h"

bool reply_with(struct request *request, unsigned status, const char *type,
                struct MHD_Response *response, struct error *err)
{
    if (!response)
        return error_out_of_memory(err);
    request->response = response;
    request->status = status;
    reply_header(request, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    reply_header(request, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");
    return true;
}

/* Takes over text, which counts as in flight until it is sent. */
static bool reply_text(struct request *request, unsigned status, const char *type, char *text,
                       size_t size, struct error *err)
{
    /* A call that has changed something must say so, whatever room there is. */
    if (request->route && !route_changes(request->route) &&
        !traffic_has_room(request->traffic, request->held_bytes, size, err)) {
        free(text);
        return false;
    }
    traffic_hold(request->traffic, &request->held_bytes, request->held_bytes + size);
    struct MHD_Response *const response =
        MHD_create_response_from_buffer_with_free_callback(size, text, free);
    if (!response)
        free(text);
    return reply_with(request, status, type, response, err);
}

static bool reply_dumped(struct request *request, unsigned status, const char *type, json_t *json,
                         struct error *err)
{
    char *const text = json_dumps(json, TEXT_MEASURED);

    json_decref(json);
    if (!text)
        return error_out_of_memory(err);
    const size_t length = strlen(text);
    text[length] = '\n';
    return reply_text(request, status, type, text, length + 1, err);
}

bool reply_json(struct request *request, unsigned status, json_t *json, struct error *err)
{
    if (request->origin.key[0] && !request->replied)
        request->replied = json_incref(json);
    return reply_dumped(request, status, TYPE_JSON, json, err);
}

bool reply_buffer(struct request *request, unsigned status, const char *type,
                  struct text_buffer *buffer, bool printed, struct error *err)
{
    char *const text = text_buffer_close(buffer);

    if (!text || !printed) {
        free(text);
        return text ? false : error_out_of_memory(err);
    }
    return reply_text(request, status, type, text, buffer->size, err);
}

void reply_problem(struct request *request, unsigned status, const struct error *problem)
{
    struct error ignored;
    json_t *const json =
        json_pack("{ss ss si ss ss* ss* so*}", "type", "about:blank", "title",
                  MHD_get_reason_phrase_for(status), "status", (int)status, "detail",
                  problem->message, "pointer", problem->pointer[0] ? problem->pointer : NULL,
                  "code", problem->code > ERROR_CANCELLED ? error_code_name(problem->code) : NULL,
                  "line", problem->line ? json_integer(problem->line) : NULL);

    reply_dumped(request, status, "application/problem+json", json, &ignored);
}

static unsigned status_of(enum error_code code)
{
    switch (code) {
    case ERROR_INVALID:
        return MHD_HTTP_BAD_REQUEST;
    case ERROR_UNAUTHORIZED:
        return MHD_HTTP_UNAUTHORIZED;
    case ERROR_FORBIDDEN:
        return MHD_HTTP_FORBIDDEN;
    case ERROR_NOT_FOUND:
        return MHD_HTTP_NOT_FOUND;
    case ERROR_TOO_LARGE:
        return MHD_HTTP_CONTENT_TOO_LARGE;
    case ERROR_CONFLICT:
        return MHD_HTTP_CONFLICT;
    case ERROR_QUOTA:
        return MHD_HTTP_TOO_MANY_REQUESTS;
    case ERROR_UNSUPPORTED:
        return MHD_HTTP_NOT_IMPLEMENTED;
    case ERROR_BUSY:
    case ERROR_STORAGE:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    case ERROR_INTERNAL:
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    default: /* the fault of a job's code */
        return MHD_HTTP_UNPROCESSABLE_CONTENT;
    }
}

void reply_error(struct request *request, const struct error *problem)
{
    reply_problem(request, status_of(problem->code), problem);
    if (request->status == MHD_HTTP_SERVICE_UNAVAILABLE || problem->code == ERROR_QUOTA)
        reply_header(request, MHD_HTTP_HEADER_RETRY_AFTER, "5");
    if (problem->code == ERROR_UNAUTHORIZED)
        reply_header(request, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
}

void reply_header(struct request *request, const char *name, const char *value)
{
    if (request->response)
        MHD_add_response_header(request->response, name, value);
}

unsigned reply_status_of_work(const struct wait_terms *terms, bool submitted, bool ended,
                              bool passed)
{
    if (terms->gate && !ended)
        return MHD_HTTP_GATEWAY_TIMEOUT;
    if (terms->gate || (terms->gate_if_ended && ended))
        return passed ? MHD_HTTP_OK : MHD_HTTP_UNPROCESSABLE_CONTENT;
    if (submitted && (!ended || terms->patience.seconds <= 0))
        return MHD_HTTP_ACCEPTED;
    return MHD_HTTP_OK;
}

void reply_location(struct request *request, const struct job_ref *ref)
{
    char id[JOB_ID_SIZE];
    char location[sizeof "/v1/comparisons/" + JOB_ID_SIZE];

    id_format(ref, id);
    snprintf(location, sizeof location, "/v1/%s/%s",
             id_is_comparison(ref)                   ? "comparisons"
             : ref->position == POSITION_WHOLE_BATCH ? "batches"
                                                     : "jobs",
             id);
    reply_header(request, MHD_HTTP_HEADER_LOCATION, location);
}
