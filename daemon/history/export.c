#include "daemon/history/export_format.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/bulk_json.h"
#include "proto/macros.h"

static const struct export_format *const formats[] = {&csv_format,    &exegesis_format,
                                                      &gbench_format, &bmf_format,
                                                      &bmf1_format,   &github_action_format};

static bool start(struct exporter *exporter, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (!strcmp(formats[i]->name, exporter->options.format))
            exporter->format = formats[i];

    const struct export_format *const format = exporter->format;
    if (!format)
        return error_set(err, ERROR_INTERNAL, "no writer for %s", exporter->options.format);
    exporter->state = calloc(1, format->state_size + 1);
    exporter->job_stream = open_memstream(&exporter->job_text, &exporter->job_size);
    if (!exporter->state || !exporter->job_stream)
        return error_out_of_memory(err);
    if (format->order != EXPORT_AS_LISTED) {
        exporter->roster = roster_create((struct roster_rules){format->order == EXPORT_ALL_BY_NAME,
                                                               exporter->options.keep_unstable},
                                         err);
        if (!exporter->roster)
            return false;
    }
    return !format->begin || format->begin(exporter, err);
}

struct exporter *export_create(struct store *store, const struct export_options *options, FILE *out,
                               struct error *err)
{
    struct exporter *const exporter = malloc(sizeof *exporter);

    if (!exporter) {
        error_out_of_memory(err);
        return NULL;
    }
    *exporter = (struct exporter){.options = *options, .store = store, .out = out};
    if (start(exporter, err))
        return exporter;
    export_destroy(exporter);
    return NULL;
}

void export_destroy(struct exporter *exporter)
{
    if (!exporter)
        return;
    if (exporter->state && exporter->format->release)
        exporter->format->release(exporter);
    roster_destroy(exporter->roster);
    if (exporter->job_stream)
        fclose(exporter->job_stream);
    free(exporter->job_text);
    free(exporter->state);
    free(exporter);
}

const char *export_content_type(const struct exporter *exporter)
{
    return exporter->format->content_type;
}

static bool write_job(struct exporter *exporter, const struct job_ref *ref, struct error *err)
{
    enum job_state shown = STATE_DONE;

    rewind(exporter->job_stream);
    if (!store_print_job(exporter->store, ref, STATE_DONE, exporter->format->detail,
                         exporter->job_stream, &shown, err))
        return err->code == ERROR_NOT_FOUND; /* deleted since it was listed */

    json_t *const job = fflush(exporter->job_stream) == 0
                            ? bulk_json_load(exporter->job_text, exporter->job_size, 0, NULL)
                            : NULL;
    const bool ok = job ? exporter->format->write(exporter, job, err) : error_out_of_memory(err);
    json_decref(job);
    return ok;
}

bool export_add(struct exporter *exporter, const struct job_ref *ref, struct error *err)
{
    return exporter->roster ? roster_add(exporter->roster, exporter->store, ref, err)
                            : write_job(exporter, ref, err);
}

bool export_drain(struct exporter *exporter, bool *finished, struct error *err)
{
    if (exporter->roster && !roster_next(exporter->roster, &exporter->entry, err))
        return false;
    if (exporter->entry)
        return write_job(exporter, &exporter->entry->ref, err);
    *finished = true;
    return !exporter->format->end || exporter->format->end(exporter, err);
}

void export_count_left_out(const struct exporter *exporter, int64_t *failed, int64_t *unstable)
{
    *failed = *unstable = 0;
    if (exporter->roster)
        roster_count_faults(exporter->roster, failed, unstable);
}

static bool has_fault(const struct exporter *exporter, const json_t *job)
{
    const char *const clock = path_text(job, "result.clock");

    /* An import is not stable only because nobody has said that it is. */
    return !clock ||
           !(json_is_true(path_member(job, "result.stable")) || exporter->options.keep_unstable ||
             !strcmp(clock, result_clock_name(CLOCK_KIND_IMPORTED)));
}

json_t *export_fault(const struct exporter *exporter, const json_t *job)
{
    const char *const reason = path_text(job, "result.unstable");

    if (!has_fault(exporter, job))
        return NULL;
    if (path_member(job, "error"))
        return json_sprintf("%s: %s", path_text(job, "error.code"), path_text(job, "error.detail"));
    if (!path_member(job, "result"))
        return json_incref(path_member(job, "state"));
    return json_sprintf("unstable%s%s", reason ? ": " : "", reason ? reason : "");
}

const json_t *export_find(const json_t *job, const char *key)
{
    const json_t *measurement = NULL;
    size_t index = 0;

    json_array_foreach (path_member(job, "result.measurements"), index, measurement)
        if (!strcmp(path_text(measurement, "key"), key) &&
            isfinite(path_number(measurement, "per_snippet")))
            return measurement;
    return NULL;
}

bool export_key_is_cycles(const char *key)
{
    for (enum job_mode mode = MODE_CYCLES; mode <= MODE_INVERSE_THROUGHPUT; mode++)
        if (!strcmp(key, job_mode_name(mode)))
            return true;
    return false;
}

const json_t *export_next_value(const struct exporter *exporter, const json_t *job, size_t *index)
{
    const json_t *const measurements = path_member(job, "result.measurements");
    const char *const wanted = exporter->options.key;

    while (!has_fault(exporter, job) && *index < json_array_size(measurements)) {
        const json_t *const measurement = json_array_get(measurements, (*index)++);
        if (isfinite(path_number(measurement, "per_snippet")) &&
            (!wanted || !strcmp(wanted, path_text(measurement, "key"))))
            return measurement;
    }
    return NULL;
}
