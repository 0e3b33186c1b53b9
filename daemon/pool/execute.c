#include "daemon/pool/execute.h"

#include <stdlib.h>

#include "daemon/code/forms/notation.h"
#include "daemon/code/summary.h"
#include "daemon/measure/count/count.h"
#include "daemon/measure/decode.h"
#include "daemon/measure/function.h"
#include "daemon/pool/decode_job.h"

static struct counter_request counters_of(const struct job *job)
{
    return (struct counter_request){
        .names = job->counters, .count = job->counter_count, .uops = job->mode == MODE_UOPS};
}

/* Takes over summary. */
static bool add_summary(struct result *result, json_t *summary, struct error *err)
{
    return !json_object_set_new(result->details, "summary", summary) || error_out_of_memory(err);
}

static bool execute_snippet(const struct toolchain *tools, struct station *station,
                            const struct job *job, const struct run_control *control,
                            struct result *out, struct error *err)
{
    const struct counter_request counters = counters_of(job);
    struct snippet snippet = {0};

    if (!source_build_snippet(tools->assembler, job, &snippet, err))
        return false;
    const bool ok = (job->mode == MODE_COUNT
                         ? count_snippet(station, &snippet, control, out, err)
                         : measure_snippet(station, &snippet, &counters, control, out, err)) &&
                    add_summary(out, summary_of_snippet(&snippet.code), err);
    if (!out->code_hash[0])
        hex_hash(snippet.code.data, snippet.code.size, out->code_hash);
    snippet_free(&snippet);
    return ok;
}

static bool execute_function(const struct toolchain *tools, struct station *station,
                             const struct job *job, const struct run_control *control,
                             struct result *out, struct error *err)
{
    const struct counter_request counters = counters_of(job);
    struct image image;
    bool ok = object_link(tools->linker, &job->object, job->symbol, &image, err);

    if (ok && image.problem.code) {
        *err = image.problem;
        ok = false;
    }
    ok = ok &&
         (job->mode == MODE_COUNT
              ? count_function(station, &image, job, control, out, err)
              : function_measure(station, &image, job, &counters, control, out, err)) &&
         add_summary(out, summary_of_image(&image, &job->arg_sets[0]), err);
    json_decref(out->code);
    out->code = ok ? summary_list_entry(&image) : NULL;
    hex_hash(job->object.data, job->object.size, out->code_hash);
    image_free(&image);
    return ok && (out->code || error_out_of_memory(err));
}

static struct bytes code_of(struct encoding *encoding)
{
    return (struct bytes){encoding->bytes, encoding->decoded.length};
}

static bool execute_instruction(const struct toolchain *tools, struct station *station,
                                struct trip_times *trip_times, const struct job *job,
                                const struct run_control *control, struct result *out,
                                struct error *err)
{
    struct encoding encoding;

    if (!instruction_read(tools->assembler, job, &encoding, err))
        return false;
    const struct bytes code = code_of(&encoding);
    const bool ok = instruction_measure(station, trip_times, job, &encoding, control, out, err) &&
                    add_summary(out, summary_of_snippet(&code), err);
    if (instruction_stands_for_form(job, &encoding))
        notation_print(&encoding, out->form);
    return ok;
}

static bool execute_as_given(const struct toolchain *tools, struct station *station,
                             struct trip_times *trip_times, const struct job *job,
                             const struct run_control *control, struct result *out,
                             struct error *err)
{
    if (job->mode == MODE_DECODE)
        return decode_job_execute(tools, station, trip_times, job, control, out, err);
    if (job->source == SOURCE_INSTRUCTION)
        return execute_instruction(tools, station, trip_times, job, control, out, err);
    if (job->source == SOURCE_OBJECT)
        return execute_function(tools, station, job, control, out, err);
    return execute_snippet(tools, station, job, control, out, err);
}

bool execute_job(const struct toolchain *tools, struct station *station,
                 struct trip_times *trip_times, const struct job *job,
                 const struct run_control *control, struct result *out, struct error *err)
{
    struct job function;

    if (job->source == SOURCE_OBJECT && !job_check_encoding(job, err))
        return error_set(err, ERROR_INVALID_OBJECT, "%s", err->message);
    const bool ok = source_find_function(tools->assembler, job, &function, err) &&
                    execute_as_given(tools, station, trip_times,
                                     function.object.data ? &function : job, control, out, err);

    free(function.object.data);
    return ok;
}

static json_t *inspect_code(const struct bytes *code)
{
    struct decoding decoding;
    struct error problem;
    const bool sound = decode_code(code, &decoding, &problem);
    json_t *const json = decoding.reachable
                             ? json_pack("{so so so*}", "summary", summary_of_snippet(code), "code",
                                         decode_to_json(&decoding), "problem",
                                         sound ? NULL : error_to_json(&problem))
                             : NULL;

    decode_free(&decoding);
    return json;
}

static json_t *inspect_image(const struct image *image, const struct job *job)
{
    return json_pack("{so so* so*}", "summary", summary_of_image(image, &job->arg_sets[0]), "code",
                     image->entry ? summary_list_entry(image) : NULL, "problem",
                     image->problem.code ? error_to_json(&image->problem) : NULL);
}

static json_t *inspect_as_given(const struct toolchain *tools, const struct job *job,
                                struct error *err)
{
    struct snippet snippet = {0};
    struct image image = {0};
    struct encoding encoding;
    json_t *json = NULL;

    error_out_of_memory(err); /* unless a step says otherwise */
    if (job->source == SOURCE_FORMS) {
        error_invalid(err, "/forms", "forms: only one piece of code can be inspected");
    } else if (job->source == SOURCE_OBJECT) {
        if (object_link(tools->linker, &job->object, job->symbol, &image, err))
            json = inspect_image(&image, job);
    } else if (job->source != SOURCE_INSTRUCTION) {
        if (source_build_snippet(tools->assembler, job, &snippet, err))
            json = inspect_code(&snippet.code);
    } else if (instruction_read(tools->assembler, job, &encoding, err)) {
        const struct bytes code = code_of(&encoding);
        json = inspect_code(&code);
    }
    image_free(&image);
    snippet_free(&snippet);
    return json;
}

json_t *execute_inspection(const struct toolchain *tools, const struct job *job, struct error *err)
{
    struct job function;
    json_t *const json = source_find_function(tools->assembler, job, &function, err)
                             ? inspect_as_given(tools, function.object.data ? &function : job, err)
                             : NULL;

    free(function.object.data);
    return json;
}
