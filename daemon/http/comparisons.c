/* /v1/compare and /v1/comparisons */
#include <stdlib.h>

#include "daemon/http/reply.h"
#include "daemon/http/routes.h"
#include "daemon/http/terms.h"
#include "proto/bulk_json.h"
#include "proto/comparison.h"

/* How the caller wants the reply. */
struct wishes {
    struct wait_terms wait;
    bool junit;
};

static bool read_wishes(struct request *request, struct wishes *out, struct error *err)
{
    static const char *const formats[] = {"json", "junit", NULL};
    const char *format = NULL;
    const bool ok = request_wait_terms(request, &out->wait, err) &&
                    request_choice(request, "format", formats, &format, err);

    out->junit = format == formats[1];
    return ok;
}

/* Reopens buffer, which holds JSON, with the same as JUnit. */
static bool convert_to_junit(struct text_buffer *buffer, struct error *err)
{
    char *const text = text_buffer_close(buffer);
    json_t *const json = bulk_json_load_text(text, 0);
    const bool ok = text_buffer_open(buffer) && json;

    if (ok)
        comparison_print_junit(buffer->out, json);
    json_decref(json);
    free(text);
    return ok || error_out_of_memory(err);
}

/* ref is NULL for a comparison of stored values. */
static bool reply_comparison(struct request *request, const struct comparison *comparison,
                             const struct job_ref *ref, const struct wishes *wishes, bool submitted,
                             struct error *err)
{
    const unsigned status = reply_status_of_work(&wishes->wait, submitted, !comparison->waiting,
                                                 compare_passed(comparison));
    struct text_buffer buffer;
    bool printed = text_buffer_open(&buffer);

    if (printed)
        compare_print(buffer.out, comparison, ref ? ref->submission : NULL,
                      ref && pool_state(request->pool, ref) != STATE_QUEUED);
    printed = printed && (!wishes->junit || convert_to_junit(&buffer, err));
    if (!reply_buffer(request, status, wishes->junit ? "application/xml" : TYPE_JSON, &buffer,
                      printed, err))
        return false;
    if (ref)
        reply_location(request, ref);
    return true;
}

static bool await_and_reply(struct request *request, const struct job_ref *ref,
                            const struct wishes *wishes, bool submitted, struct error *err)
{
    struct comparison comparison;

    pool_wait(request->pool, ref, &wishes->wait.patience);
    const bool ok = store_read_comparison(request->store, ref->submission, &comparison, err) &&
                    reply_comparison(request, &comparison, ref, wishes, submitted, err);
    comparison_free(&comparison);
    return ok;
}

static bool plan(const struct request *request, bool measures, struct comparison *out,
                 struct error *err)
{
    struct compare_terms terms;
    bool ok = terms_read(request, &terms, err);

    terms.measures = measures;
    ok = ok && compare_plan(request->store, &terms, out, err);
    terms_free(&terms);
    return ok;
}

bool comparisons_of_stored(struct request *request, struct error *err)
{
    struct comparison comparison = {0};
    struct wishes wishes;
    const bool ok = read_wishes(request, &wishes, err) && plan(request, false, &comparison, err) &&
                    reply_comparison(request, &comparison, NULL, &wishes, false, err);

    comparison_free(&comparison);
    return ok;
}

bool comparisons_submit(struct request *request, struct error *err)
{
    struct comparison comparison = {0};
    struct wishes wishes;
    struct job_ref ref;
    struct placer placer = {.fleet = request->fleet};
    const bool ok = read_wishes(request, &wishes, err) && terms_adopt_body(request, err) &&
                    plan(request, true, &comparison, err) &&
                    placer_place_pairs(&placer, &comparison, err) &&
                    pool_submit_comparison(request->pool, &request->origin, &comparison, &ref, err);

    placer_free(&placer);
    comparison_free(&comparison);
    return ok && await_and_reply(request, &ref, &wishes, true, err);
}

static bool read_id(const struct request *request, struct job_ref *out, struct error *err)
{
    return id_parse_comparison(request->id, out) ||
           error_set(err, ERROR_NOT_FOUND, "there is no comparison %s", request->id);
}

bool comparisons_show(struct request *request, struct error *err)
{
    struct wishes wishes;
    struct job_ref ref;

    return read_wishes(request, &wishes, err) && read_id(request, &ref, err) &&
           await_and_reply(request, &ref, &wishes, false, err);
}

bool comparisons_cancel(struct request *request, struct error *err)
{
    struct job_ref ref;

    return read_id(request, &ref, err) && request_cancel(request, &ref, err) &&
           await_and_reply(request, &ref, &(struct wishes){0}, false, err);
}
