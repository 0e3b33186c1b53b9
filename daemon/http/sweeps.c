/* /v1/sweeps */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/code/forms/enumerate.h"
#include "daemon/http/batches.h"
#include "daemon/http/body.h"
#include "daemon/http/routes.h"
#include "daemon/store/text.h"
#include "proto/macros.h"
#include "proto/spelling.h"

struct sweep {
    json_t *body;
    struct form_filter filter;
    bool decodes;
    struct form_list forms;
    struct batch batch;
    int32_t cpu;
    struct placer placer;
    struct placement placement;
};

/* The other fields are those of each job. */
static bool read_defaults(struct sweep *sweep, struct error *err)
{
    static const char *const per_job[] = {"instruction", "asm", "hex", "object", "forms", "name"};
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
    const char *const mode = json_string_value(json_object_get(defaults, "mode"));
    sweep->decodes = mode && !strcasecmp(mode, job_mode_name(MODE_DECODE));
    json_t *const sample =
        sweep->decodes ? json_pack("{s{}}", "forms") : json_pack("{ss}", "instruction", "nop");
    const bool ok = (!json_object_update(sample, defaults) || error_out_of_memory(err)) &&
                    job_parse(sample, &job, err);
    json_decref(sample);
    if (!ok)
        return false;
    sweep->cpu = job.cpu;
    const bool placed = placer_place_by_model(&sweep->placer, &job, &sweep->placement, err);
    job_free(&job);
    return placed;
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
            return error_locate_member(err, "", name);
        }
    }
    return true;
}

static bool read_sweep(const struct request *request, struct sweep *sweep, struct error *err)
{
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
        !form_filter_read(sweep->body, "", &sweep->filter, err) || !read_defaults(sweep, err))
        return false;
    return enumerate_forms(&sweep->filter, &sweep->forms, err) &&
           (sweep->forms.count ||
            error_invalid(err, "/extensions",
                          "extensions: no form has one of these and, if any are given, one of the "
                          "mnemonics; leave out one of the lists"));
}

static int by_name(const void *a, const void *b)
{
    return strcasecmp(*(const char *const *)a, *(const char *const *)b);
}

/* Sorts names, and prints each once. */
static void print_names(FILE *out, const char **names, size_t count, int (*fold)(int letter))
{
    qsort(names, count, sizeof *names, by_name);
    for (size_t i = 0; i < count; i++) {
        if (i && !by_name(&names[i - 1], &names[i]))
            continue;
        fputc(i ? ',' : ' ', out);
        for (const char *letter = names[i]; *letter; letter++)
            fputc(fold((unsigned char)*letter), out);
    }
}

/* Takes over text, which may be NULL. */
static bool add_job(struct sweep *sweep, char *text, const char *target, struct error *err)
{
    if (!text)
        return error_out_of_memory(err);
    if (body_add_entry(&sweep->batch,
                       &(struct batch_entry){text, (uint32_t)strlen(text), sweep->cpu, target},
                       err))
        return true;
    free(text);
    return false;
}

/* The one job of a sweep in mode decode. Its name depends on the filter alone. */
static char *corpus_job(const struct sweep *sweep)
{
    const struct form_filter *const filter = &sweep->filter;
    char hash[HASH_TEXT_SIZE];
    struct text_buffer buffer;

    if (text_buffer_open(&buffer)) {
        fputs("corpus", buffer.out);
        print_names(buffer.out, filter->mnemonics, filter->mnemonic_count, tolower);
        print_names(buffer.out, filter->extensions, filter->extension_count, toupper);
    }
    char *const name = text_buffer_close(&buffer);
    if (!name)
        return NULL;
    if (buffer.size > LIMIT_NAME_BYTES) {
        hex_hash(name, buffer.size, hash);
        snprintf(name, buffer.size, "corpus %s", hash);
    }
    json_t *const job = json_pack("{ss s{sO* sO*}}", "name", name, "forms", "mnemonics",
                                  json_object_get(sweep->body, "mnemonics"), "extensions",
                                  json_object_get(sweep->body, "extensions"));
    char *const text = json_dumps(job, TEXT_EXACT);
    json_decref(job);
    free(name);
    return text;
}

static bool add_skipped(struct sweep *sweep, const struct form *form, const char *target,
                        struct error *err)
{
    json_t *const json = form_skip_to_json(form);

    if (target && form->skip == SKIP_MISSING_EXTENSION)
        json_object_set_new(
            json, "detail",
            json_sprintf("%s lacks %s",
                         target_name(target, TARGET_CPU) ?: target_name(target, TARGET_HOST),
                         form->missing_extension));
    return !json_array_append_new(sweep->batch.skipped, json) || error_out_of_memory(err);
}

/* A form that no CPU would run is listed as skipped only for the first target. */
static bool add_forms(struct sweep *sweep, const char *target, bool first, struct error *err)
{
    json_t *const extensions = target ? placer_extensions(&sweep->placer, target) : NULL;
    bool ok = extensions || !target || error_out_of_memory(err);

    for (size_t i = 0; ok && i < sweep->forms.count; i++) {
        struct form form = sweep->forms.items[i];
        char *job = NULL;

        if (extensions)
            form_fit(&form, extensions);
        if (form.skip == SKIP_MISSING_EXTENSION || (form.skip && first))
            ok = add_skipped(sweep, &form, target, err);
        else if (!form.skip && !sweep->decodes)
            ok = add_job(sweep,
                         asprintf(&job, "{\"instruction\":\"%s\"}", form.text) > 0 ? job : NULL,
                         target, err);
    }
    json_decref(extensions);
    return ok && (!sweep->decodes || add_job(sweep, corpus_job(sweep), target, err));
}

static bool make_batch(struct sweep *sweep, struct error *err)
{
    bool ok = (sweep->batch.skipped = json_array()) || error_out_of_memory(err);

    for (size_t i = 0; ok && i < sweep->placement.count; i++)
        ok = add_forms(sweep, sweep->placement.targets[i], i == 0, err);
    return ok;
}

static bool queue_sweep(const struct request *request, struct job_ref *ref, struct error *err)
{
    struct sweep sweep = {.placer.fleet = request->fleet};
    const bool ok = read_sweep(request, &sweep, err) && make_batch(&sweep, err) &&
                    pool_submit_batch(request->pool, &request->origin, &sweep.batch, ref, err);

    for (uint32_t i = 0; i < sweep.batch.count; i++)
        free((char *)sweep.batch.entries[i].text);
    json_decref(sweep.batch.skipped);
    body_free_batch(&sweep.batch);
    placer_free(&sweep.placer);
    free(sweep.forms.items);
    form_filter_free(&sweep.filter);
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
