#include "daemon/pool/decode_job.h"

#include <stdlib.h>

#include "daemon/code/forms/all_forms.h"

struct decode_job {
    const struct toolchain *tools;
    struct station *station;
    struct trip_times *trip_times;
    const struct job *job;
    const struct run_control *control;
    struct corpus corpus;
};

static bool run_in_mode(const struct decode_job *work, enum job_mode mode, struct result *out,
                        struct error *err)
{
    struct job job = *work->job;

    job.mode = mode;
    if (mode == MODE_COUNT)
        job.counter_count = 0;
    return execute_job(work->tools, work->station, work->trip_times, &job, work->control, out, err);
}

static bool run_instruction(struct decode_job *work, struct result *out, struct error *err)
{
    struct encoding encoding;
    const bool ok = run_in_mode(work, MODE_INVERSE_THROUGHPUT, out, err);

    out->form[0] = '\0';
    return ok && instruction_read(work->tools->assembler, work->job, &encoding, err) &&
           corpus_add(&work->corpus, &(struct bytes){encoding.bytes, encoding.decoded.length}, err);
}

static bool run_forms(struct decode_job *work, struct result *out, struct error *err)
{
    if (!all_forms_measure(work->station, work->trip_times, work->job, work->control, &work->corpus,
                           out, err))
        return false;
    hex_hash(work->corpus.code.data, work->corpus.code.size, out->code_hash);
    return true;
}

static bool run_as_written(struct decode_job *work, struct result *out, struct error *err)
{
    struct bytes code = {0};
    const bool ok =
        run_in_mode(work, MODE_CYCLES, out, err) &&
        hex_parse_bytes(json_string_value(json_object_get(out->code, "hex")), &code, err) &&
        (work->job->source == SOURCE_OBJECT ? corpus_add : corpus_add_snippet)(&work->corpus, &code,
                                                                               err);

    free(code.data);
    return ok;
}

/* 0 for code that runs, but that mode count cannot follow. */
static bool count_executed(const struct decode_job *work, uint64_t *out, struct error *err)
{
    struct result counted = {0};

    *out = work->corpus.count;
    if (!work->corpus.branches)
        return true;
    const bool ok = run_in_mode(work, MODE_COUNT, &counted, err);
    const json_t *const total =
        json_object_get(json_object_get(counted.details, "counts"), "total");
    *out = ok ? (uint64_t)json_integer_value(total) : 0;
    result_free(&counted);
    return ok || (err->code != ERROR_CANCELLED && err->code != ERROR_INTERNAL);
}

bool decode_job_execute(const struct toolchain *tools, struct station *station,
                        struct trip_times *trip_times, const struct job *job,
                        const struct run_control *control, struct result *out, struct error *err)
{
    struct decode_job work = {tools, station, trip_times, job, .control = control};
    struct decoder_time time = {0};
    uint64_t executed = 0;
    const bool ran = job->source == SOURCE_FORMS         ? run_forms(&work, out, err)
                     : job->source == SOURCE_INSTRUCTION ? run_instruction(&work, out, err)
                                                         : run_as_written(&work, out, err);
    const bool ok =
        ran && count_executed(&work, &executed, err) &&
        measure_decoder(station, &work.corpus.code, &job->controls, control, &time, err) &&
        (corpus_report(&work.corpus, executed, &time, out) || error_out_of_memory(err));

    free(time.cycles.samples);
    free(work.corpus.code.data);
    return ok;
}
