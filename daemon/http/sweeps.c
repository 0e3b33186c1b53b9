/* /v1/sweeps */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/code/forms/enumerate.h"
#include "daemon/http/batches.h"
#include "daemon/http/body.h"
#include "daemon/http/routes.h"
#include "proto/macros.h"
#include "proto/spelling.h"

struct sweep {
    json_t *body;
    const char **mnemonics, **extensions; /* their strings belong to body */
    struct form_list forms;
    struct batch batch;
};

static bool read_names(const json_t *body, const char *field, const char ***out, size_t *count,
                       struct error *err)
{
    const json_t *const list = json_object_get(body, field);
    bool ok = !list || json_is_null(list) || json_array_size(list);

    *count = json_array_size(list);
    if (*count > LIMIT_SWEEP_NAMES) {
        error_set(err, ERROR_INVALID, "give at most %d names", LIMIT_SWEEP_NAMES);
        return error_locate(err, "/%s", field);
    }
    if (!(*out = calloc(*count + 1, sizeof **out)))
        return error_out_of_memory(err);
    for (size_t i = 0; ok && i < *count; i++)
        ok = ((*out)[i] = json_string_value(json_array_get(list, i))) != NULL;
    if (ok)
        return true;
    error_set(err, ERROR_INVALID, "give a list of one or more strings, in [ ], or leave it out");
    return error_locate(err, "/%s", field);
}

/* The other fields are those of each job. Gives the jobs' cpu. */
static bool read_defaults(const struct request *request, struct sweep *sweep, int32_t *cpu,
                          struct error *err)
{
    static const char *const per_job[] = {"instruction", "asm", "hex", "object", "name"};
    struct job job;

    for (size_t i = 0; i < COUNT_OF(per_job); i++) {
        if (!json_object_get(sweep->body, per_job[i]))
            continue;
        error_set(err, ERROR_INVALID,
                  "a sweep's jobs are its forms, and are named after them; narrow it with "
                  "\"mnemonics\" or \"extensions\", and tell it from others with \"labels\"");
        return error_locate(err, "/%s", per_job[i]);
    }
    json_t *const defaults = sweep->batch.defaults = json_copy(sweep->body);
    json_object_del(defaults, "mnemonics");
    json_object_del(defaults, "extensions");
    json_t *const sample = json_pack("{ss}", "instruction", "nop");
    const bool ok = (!json_object_update(sample, defaults) || error_out_of_memory(err)) &&
                    job_parse(sample, &job, err);
    json_decref(sample);
    if (!ok)
        return false;
    *cpu = job.cpu;
    job_free(&job);
    return pool_check_cpu(request->pool, *cpu, err);
}

static bool check_spelling(const json_t *body, struct error *err)
{
    static const char *const lists[] = {"mnemonics", "extensions"};
    const char *name;
    const json_t *value;

    json_object_foreach ((json_t *)body, name, value) {
        struct spelling search = {.typed = name};

        for (size_t i = 0; i < COUNT_OF(lists); i++)
            spelling_offer(&search, lists[i]);
        if (search.nearest && strcmp(search.nearest, name) != 0) {
            error_set(err, ERROR_INVALID, "unknown field; did you mean \"%s\"?", search.nearest);
            return error_locate(err, "/%s", name);
        }
    }
    return true;
}

static bool read_sweep(const struct request *request, struct sweep *sweep, int32_t *cpu,
                       struct error *err)
{
    struct form_filter filter;
    size_t size = 0;
    const char *const text = request_text(request, &size);
    size_t blanks = 0;

    while (blanks < size && isspace((unsigned char)text[blanks]))
        blanks++;
    if (blanks < size && text[blanks] != '{')
        return error_invalid(err, "",
                             "a sweep is a JSON object such as {\"mnemonics\": [\"imul\"]}");
    sweep->body = blanks < size ? body_parse_job(text, size, err) : body_parse_job("{}", 2, err);
    if (!sweep->body)
        return false;
    if (!check_spelling(sweep->body, err) ||
        !read_names(sweep->body, "mnemonics", &sweep->mnemonics, &filter.mnemonic_count, err) ||
        !read_names(sweep->body, "extensions", &sweep->extensions, &filter.extension_count, err) ||
        !read_defaults(request, sweep, cpu, err))
        return false;
    filter.mnemonics = sweep->mnemonics;
    filter.extensions = sweep->extensions;
    return enumerate_forms(&filter, &sweep->forms, err) &&
           (sweep->forms.count ||
            error_invalid(err, "/extensions",
                          "extensions: no form has one of these and, if any are given, one of the "
                          "mnemonics; leave out one of the lists"));
}

static bool make_batch(struct sweep *sweep, int32_t cpu)
{
    struct batch *const batch = &sweep->batch;
    bool ok = (batch->entries = calloc(sweep->forms.count + 1, sizeof *batch->entries)) &&
              (batch->skipped = json_array());

    for (size_t i = 0; ok && i < sweep->forms.count; i++) {
        const struct form *const form = &sweep->forms.items[i];
        char *job;

        if (form->skip) {
            ok = !json_array_append_new(batch->skipped, form_skip_to_json(form));
            continue;
        }
        const int size = asprintf(&job, "{\"instruction\":\"%s\"}", form->text);
        ok = size > 0;
        if (ok)
            batch->entries[batch->count++] = (struct batch_entry){job, (uint32_t)size, cpu};
    }
    return ok;
}

static bool queue_sweep(const struct request *request, struct job_ref *ref, struct error *err)
{
    struct sweep sweep = {0};
    int32_t cpu = JOB_ANY_CPU;
    const bool ok = read_sweep(request, &sweep, &cpu, err) &&
                    (make_batch(&sweep, cpu) || error_out_of_memory(err)) &&
                    pool_submit_batch(request->pool, &request->origin, &sweep.batch, ref, err);

    for (uint32_t i = 0; i < sweep.batch.count; i++)
        free((char *)sweep.batch.entries[i].text);
    json_decref(sweep.batch.skipped);
    body_free_batch(&sweep.batch);
    free(sweep.forms.items);
    free(sweep.extensions);
    free(sweep.mnemonics);
    json_decref(sweep.body);
    return ok;
}

static bool reply_sweep(struct request *request, const struct job_ref *ref,
                        const struct wait_terms *terms, bool submitted, struct error *err)
{
    json_t *const skipped = store_read_skipped(request->store, ref->submission, err);

    if (!skipped)
        return false;
    pool_wait(request->pool, ref, &terms->patience);
    const bool ok = batches_reply(request, ref, terms, submitted, skipped, err);
    json_decref(skipped);
    return ok;
}

bool sweeps_submit(struct request *request, struct error *err)
{
    struct wait_terms terms;
    struct job_ref ref;

    return request_wait_terms(request, &terms, err) && queue_sweep(request, &ref, err) &&
           reply_sweep(request, &ref, &terms, true, err);
}

bool sweeps_show(struct request *request, struct error *err)
{
    struct wait_terms terms;
    struct job_ref ref;

    return request_wait_terms(request, &terms, err) &&
           (id_parse_batch(request->id, &ref) ||
            error_set(err, ERROR_NOT_FOUND, "there is no sweep %s", request->id)) &&
           reply_sweep(request, &ref, &terms, false, err);
}
