#include "daemon/pool/execute.h"

#include "daemon/measure/count/count.h"

bool execute_job(struct assembler *assembler, struct station *station,
                 struct trip_times *trip_times, const struct job *job,
                 const struct run_control *control, struct result *out, struct error *err)
{
    const struct counter_request counters = {
        .names = job->counters, .count = job->counter_count, .uops = job->mode == MODE_UOPS};
    struct snippet snippet = {0};

    if (job->source == SOURCE_INSTRUCTION) {
        struct encoding encoding;

        return instruction_read(assembler, job, &encoding, err) &&
               instruction_measure(station, trip_times, job, &encoding, control, out, err);
    }
    if (!source_build_snippet(assembler, job, &snippet, err))
        return false;
    const bool ok = job->mode == MODE_COUNT
                        ? count_snippet(station, &snippet, control, out, err)
                        : measure_snippet(station, &snippet, &counters, control, out, err);
    if (!out->code_hash[0])
        hex_hash(snippet.code.data, snippet.code.size, out->code_hash);
    snippet_free(&snippet);
    return ok;
}
