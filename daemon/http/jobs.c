/* /v1/jobs, and /v1/inspect, which takes the same body. */
#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/history/callgrind.h"
#include "daemon/history/series.h"
#include "daemon/http/batches.h"
#include "daemon/http/body.h"
#include "daemon/http/listing.h"
#include "daemon/http/reply.h"
#include "daemon/http/routes.h"
#include "proto/bulk_json.h"

/* The caller closes buffer either way. */
static bool print_job(const struct request *request, const struct job_ref *ref,
                      struct text_buffer *buffer, enum job_state *state, struct error *err)
{
    if (!text_buffer_open(buffer))
        return error_out_of_memory(err);
    const bool printed = store_print_job(request->store, ref, pool_state(request->pool, ref),
                                         DETAIL_WHOLE, buffer->out, state, err);
    fputc('\n', buffer->out);
    return printed;
}

static bool reply_callgrind(struct request *request, const struct job_ref *ref, struct error *err)
{
    struct text_buffer buffer;
    enum job_state state;
    bool printed = print_job(request, ref, &buffer, &state, err);
    char *const text = text_buffer_close(&buffer);
    json_t *const job = bulk_json_load_text(text, 0);

    free(text);
    printed = text_buffer_open(&buffer) && printed &&
              (job ? callgrind_write(job, buffer.out, err) : error_out_of_memory(err));
    json_decref(job);
    return reply_buffer(request, MHD_HTTP_OK, "text/plain; charset=utf-8", &buffer, printed, err);
}

static bool reply_job(struct request *request, const struct job_ref *ref,
                      const struct wait_terms *terms, bool submitted, struct error *err)
{
    struct text_buffer buffer;
    enum job_state state = STATE_QUEUED;
    const bool printed = print_job(request, ref, &buffer, &state, err);

    const bool ended = state >= STATE_DONE;
    struct wait_terms effective = *terms;
    effective.gate_if_ended = submitted && terms->patience.seconds > 0;
    if (!reply_buffer(request,
                      reply_status_of_work(&effective, submitted, ended, state == STATE_DONE),
                      TYPE_JSON, &buffer, printed, err))
        return false;
    reply_location(request, ref);
    return true;
}

/* Without its line breaks, a file's first comment would silently swallow the rest of its code. */
static bool lost_line_breaks(const char *text, size_t size)
{
    return !memchr(text, '\n', size) && !memchr(text, '\r', size) &&
           (memchr(text, '#', size) || memmem(text, size, "//", 2));
}

static json_t *read_upload(const struct request *request, const char *text, size_t size,
                           struct error *err)
{
    if (json_object_get(request->fields, "asm"))
        error_invalid(err, "/asm", "asm: the body is the assembly; leave asm out of the query");
    else if (memchr(text, '\0', size) ||
             json_object_set_new(request->fields, "asm", json_stringn(text, size)) != 0)
        error_invalid(err, "/asm", "asm: the body is not text in UTF-8; save it as UTF-8");
    else if (lost_line_breaks(text, size))
        error_invalid(err, "/asm",
                      "asm: the body has a comment but no line break; curl -d removes them, so use "
                      "--data-binary, or end a single line with one");
    else
        return json_incref(request->fields);
    return NULL;
}

static json_t *read_object(const struct request *request, struct error *err)
{
    if (json_object_get(request->fields, "object"))
        error_invalid(err, "/object", "object: the body is the object; leave it out of the query");
    else if (!job_check_object_size(request->body_size, err))
        error_locate(err, "/object");
    else if (json_object_set_new(request->fields, "object",
                                 hex_base64_json(request->body, request->body_size)) != 0)
        error_out_of_memory(err);
    else
        return json_incref(request->fields);
    return NULL;
}

static json_t *read_body(const struct request *request, struct error *err)
{
    size_t size = 0;
    const char *const text = request_text(request, &size);

    if (request_has_type(request, TYPE_OBJECT))
        return read_object(request, err);
    if (size >= SELFMAG && !memcmp(text, ELFMAG, SELFMAG)) {
        error_set(err, ERROR_INVALID,
                  "the body is an object; send it with Content-Type: " TYPE_OBJECT);
        return NULL;
    }
    return request->fields ? read_upload(request, text, size, err)
                           : body_parse_job(text, size, err);
}

static bool read_job(struct request *request, struct job *out, struct error *err)
{
    json_t *const json = read_body(request, err);
    const bool parsed = json && job_parse(json, out, err);

    /* The job goes to another thread, and jansson's reference counts order no memory. */
    json_decref(json);
    json_decref(request->fields);
    request->fields = NULL;
    request_drop_body(request);
    if (parsed && !job_check_encoding(out, err)) {
        job_free(out);
        return false;
    }
    return parsed;
}

/* Takes over the job's members. */
static bool submit(struct request *request, struct job *job, const struct wait_terms *terms,
                   struct error *err)
{
    struct placer placer = {.fleet = request->fleet};
    struct placement placement;
    struct job_ref ref;

    if (job->on.kind == ON_EACH_CPU)
        return batches_submit_job(request, job, terms, err);
    const bool placed = placer_place(&placer, job, &placement, err);
    placer_free(&placer);
    if (!placed)
        job_free(job);
    return placed &&
           pool_submit_job(request->pool, &request->origin, job, placement.targets[0],
                           &terms->patience, &ref, err) &&
           reply_job(request, &ref, terms, true, err);
}

bool jobs_submit(struct request *request, struct error *err)
{
    struct wait_terms terms;
    struct job job;

    return request_wait_terms(request, &terms, err) && read_job(request, &job, err) &&
           submit(request, &job, &terms, err);
}

bool jobs_inspect(struct request *request, struct error *err)
{
    struct job job;

    if (!read_job(request, &job, err))
        return false;
    json_t *const json = pool_inspect(request->pool, &job, err);
    job_free(&job);
    return json && reply_json(request, MHD_HTTP_OK, json, err);
}

static bool read_id(const struct request *request, struct job_ref *out, struct error *err)
{
    return id_parse_job(request->id, out) ||
           error_set(err, ERROR_NOT_FOUND, "there is no job %s", request->id);
}

bool jobs_show(struct request *request, struct error *err)
{
    static const char *const formats[] = {"json", "callgrind", NULL};
    const char *format = NULL;
    struct wait_terms terms;
    struct job_ref ref;

    if (!request_wait_terms(request, &terms, err) ||
        !request_choice(request, "format", formats, &format, err) || !read_id(request, &ref, err))
        return false;
    pool_wait(request->pool, &ref, &terms.patience);
    return format == formats[1] ? reply_callgrind(request, &ref, err)
                                : reply_job(request, &ref, &terms, false, err);
}

bool jobs_cancel(struct request *request, struct error *err)
{
    struct job_ref ref;

    return read_id(request, &ref, err) && request_cancel(request, &ref, err) &&
           reply_job(request, &ref, &(struct wait_terms){0}, false, err);
}

/* A replay runs where its original did, as nearly as that can still be. */
static bool place_replay(const struct request *request, json_t *json, struct error *err)
{
    json_t *const host = store_load_ended_host(request->store, request->id, err);
    const json_t *const cpu = json_object_get(json, "cpu");
    struct job job = {.cpu = json_is_number(cpu) ? (int32_t)json_number_value(cpu) : JOB_ANY_CPU};
    struct placer placer = {.fleet = request->fleet};
    struct placement placement;
    struct error ignored;

    if (!host)
        return false;
    json_t *const wish = placer_wish_like(&placer, host);
    if ((wish && !target_read_wish(wish, &job.on, &ignored)) ||
        !placer_place(&placer, &job, &placement, &ignored))
        json_object_del(json, "cpu");
    json_object_del(json, "on");
    if (wish && fleet_health(request->fleet).joined)
        json_object_set(json, "on", wish);
    json_decref(wish);
    json_decref(host);
    placer_free(&placer);
    return true;
}

/* The label keeps the replay out of its original's series and comparisons. */
static bool read_replay(const struct request *request, struct job *out, struct error *err)
{
    json_t *const json = store_load_ended_request(request->store, request->id, err);

    if (!json || !place_replay(request, json, err)) {
        json_decref(json);
        return false;
    }
    const bool ok = json_object_set_new(json, "labels",
                                        json_pack("{ss}", SERIES_REPLAY_LABEL, request->id)) == 0
                        ? job_parse(json, out, err) ||
                              error_set(err, ERROR_INVALID,
                                        "this daemon cannot run what is stored: %s", err->message)
                        : error_out_of_memory(err);
    json_decref(json);
    return ok;
}

bool jobs_replay(struct request *request, struct error *err)
{
    struct wait_terms terms;
    struct job job;

    return request_wait_terms(request, &terms, err) && read_replay(request, &job, err) &&
           submit(request, &job, &terms, err);
}

bool jobs_list(struct request *request, struct error *err)
{
    static const char *const states[] = {"queued", "running", NULL};
    struct listing listing = {.format = LISTING_JSON};
    const char *state = NULL;
    size_t limit = 0;
    int64_t cursor = 0;

    if (!request_choice(request, "state", states, &state, err))
        return error_set(err, ERROR_INVALID, "%s; /v1/results lists jobs that have ended",
                         err->message);
    if (!listing_read_paging(request, &limit, &cursor, err))
        return false;

    const struct queue_filter filter = {.queued = state != states[1],
                                        .running = state != states[0],
                                        .submitter = request_parameter(request, "submitter")};
    pool_list(request->pool, &filter, cursor, limit, &listing.page);
    return listing_reply(request, &listing, err);
}
