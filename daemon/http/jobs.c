/* /v1/jobs */
#include <stdlib.h>
#include <string.h>

#include "daemon/history/callgrind.h"
#include "daemon/http/body.h"
#include "daemon/http/listing.h"
#include "daemon/http/reply.h"
#include "daemon/http/routes.h"

/* Closes a stream from open_memstream, and frees its text unless all went well. */
static bool finish_text(FILE *out, char **text, bool printed, struct error *err)
{
    const bool whole = !ferror(out);

    if (fclose(out) == 0 && whole && printed)
        return true;
    free(*text);
    return printed && error_out_of_memory(err);
}

/* The caller frees *text, unless this fails. */
static bool print_job(const struct request *request, const struct job_ref *ref, char **text,
                      size_t *size, enum job_state *state, struct error *err)
{
    FILE *const out = open_memstream(text, size);

    if (!out)
        return error_out_of_memory(err);
    const bool printed = store_print_job(request->store, ref, pool_state(request->pool, ref),
                                         DETAIL_WHOLE, out, state, err);
    fputc('\n', out);
    return finish_text(out, text, printed, err);
}

static bool reply_callgrind(struct request *request, const struct job_ref *ref, struct error *err)
{
    char *text = NULL;
    size_t size = 0;
    enum job_state state;

    if (!print_job(request, ref, &text, &size, &state, err))
        return false;
    json_t *const job = json_loadb(text, size, 0, NULL);
    free(text);
    FILE *const out = job ? open_memstream(&text, &size) : NULL;
    const bool ok = out ? finish_text(out, &text, callgrind_write(job, out, err), err)
                        : error_out_of_memory(err);
    json_decref(job);
    return ok && reply_text(request, MHD_HTTP_OK, "text/plain; charset=utf-8", text, size, err);
}

static bool reply_job(struct request *request, const struct job_ref *ref,
                      const struct wait_terms *terms, bool submitted, struct error *err)
{
    char *text = NULL;
    size_t size = 0;
    enum job_state state = STATE_QUEUED;

    if (!print_job(request, ref, &text, &size, &state, err))
        return false;

    /* A job that is posted and waited for is its own gate, so that curl --fail stops a build. */
    const bool ended = state >= STATE_DONE;
    struct wait_terms effective = *terms;
    effective.gate |= submitted && ended && terms->patience.seconds > 0;
    if (!reply_text(request,
                    reply_status_of_work(&effective, submitted, ended, state == STATE_DONE),
                    TYPE_JSON, text, size, err))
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

static bool read_job(struct request *request, struct job *out, struct error *err)
{
    size_t size = 0;
    const char *const text = request_text(request, &size);
    json_t *const json =
        request->fields ? read_upload(request, text, size, err) : body_parse_job(text, size, err);
    const bool parsed = json && job_parse(json, out, err);

    json_decref(json);
    request_drop_body(request);
    if (parsed && !job_check_hex(out, err)) {
        job_free(out);
        return false;
    }
    return parsed;
}

bool jobs_submit(struct request *request, struct error *err)
{
    struct wait_terms terms;
    struct job job;
    struct job_ref ref;

    return request_wait_terms(request, &terms, err) && read_job(request, &job, err) &&
           pool_submit_job(request->pool, &request->origin, &job, &terms.patience, &ref, err) &&
           reply_job(request, &ref, &terms, true, err);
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
