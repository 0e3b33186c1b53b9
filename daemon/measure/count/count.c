#include "daemon/measure/count/count.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/measure/count/census.h"
#include "daemon/measure/count/execution.h"
#include "daemon/measure/count/placing.h"
#include "daemon/measure/function.h"

/* No page is mapped on demand here, so a snippet's own addresses are all free. */
#define SNIPPET_COPY_ADDRESS (SANDBOX_IMAGE_ADDRESS + (512 << 20))
/* A call has no such pages, but its buffers can fill that range with their contents. */
#define FUNCTION_COPY_ADDRESS (SANDBOX_END_ADDRESS + (1ULL << 30))

/* What to count, and how far that has come. */
struct counting {
    struct station *station;
    const struct run_control *control;
    struct count_program program;
    const struct snippet *snippet; /* and the index of its starting values; or */
    uint32_t start;
    const struct image *image; /* and the job with the arguments */
    const struct job *job;

    uint32_t roots[LIMIT_HIDDEN_TARGETS]; /* where branches led that the listing had missed */
    uint32_t root_count;
    bool must_repeat; /* with the root that was just added */
    struct listing listing;
    struct rewriting rewriting;
    struct census census;
    const struct listed *unrepeatable;
};

static bool run_counted(void *context, const struct once_request *plain, struct once_outcome *out,
                        struct error *err)
{
    struct counting *const counting = context;
    const struct execution_request request = {counting->station, counting->control, plain,
                                              &counting->listing, &counting->rewriting};
    struct execution execution;
    const bool ok = execution_count(&request, &execution, err) &&
                    census_add(&counting->census, execution.counters, err);

    counting->must_repeat = execution.missed && counting->root_count < LIMIT_HIDDEN_TARGETS;
    if (counting->must_repeat)
        counting->roots[counting->root_count++] = execution.missed_offset;
    if (ok && !counting->unrepeatable)
        counting->unrepeatable = census_find_unrepeatable(&counting->listing, execution.counters);
    *out = execution.counted;
    free(execution.counters);
    return ok;
}

static bool invoke_snippet(struct counting *counting, struct result *out, struct error *err)
{
    const struct once_request plain = {counting->snippet, .first_start = counting->start};
    struct once_outcome outcome;
    const bool ok = run_counted(counting, &plain, &outcome, err);

    if (ok)
        out->start = json_incref(outcome.start);
    once_free(&outcome);
    return ok;
}

static bool invoke_function(struct counting *counting, size_t set, struct result *out,
                            struct error *err)
{
    const struct job *const job = counting->job;
    const struct call call = {counting->image, counting->image->entry->address,
                              .arguments = &job->arg_sets[set]};
    json_t *const outputs = function_call_once(&call, &job->controls, run_counted, counting, err);

    if (!outputs) {
        char prefix[48];

        snprintf(prefix, sizeof prefix, "with arg_sets[%zu], ", set);
        if (job->arg_set_count > 1 && err->code != ERROR_CANCELLED)
            error_prefix(err, prefix);
        return false;
    }
    const bool ok =
        !json_object_update(json_array_get(counting->census.invocations, set), outputs) &&
        (set > 0 || !json_object_update(out->details, outputs));
    json_decref(outputs);
    return ok || error_out_of_memory(err);
}

static bool invoke_all(struct counting *counting, struct result *out, struct error *err)
{
    if (counting->snippet)
        return invoke_snippet(counting, out, err);
    for (size_t set = 0; set < counting->job->arg_set_count; set++)
        if (!invoke_function(counting, set, out, err))
            return false;
    return true;
}

static json_t *explain_unrepeatable(const struct counting *counting)
{
    json_t *const text = census_text(&counting->program, counting->unrepeatable->offset);
    json_t *const reason = json_sprintf("it executes `%s`, whose value differs from run to run, so "
                                        "the counts may differ too",
                                        text ? json_string_value(text) : "?");

    json_decref(text);
    return reason;
}

static bool fill_result(const struct counting *counting, struct result *out, struct error *err)
{
    json_t *const counts = census_to_json(&counting->census, err);

    if (!counts)
        return false;
    out->clock = station_clock(counting->station);
    out->cpu = station_cpu(counting->station);
    out->stable = !counting->unrepeatable;
    out->repetitions = json_array_size(counting->census.invocations);
    for (enum validation_counter i = 0; i < VALIDATION_COUNT; i++)
        snprintf(out->validation[i].unavailable, REASON_SIZE,
                 "mode count runs a rewritten copy of the code, and times nothing");

    struct measurement *const total = result_add_measurement(out, "instructions");
    if (json_object_set_new(out->details, "counts", counts) != 0 || !total ||
        (!out->stable &&
         json_object_set_new(out->details, "unstable", explain_unrepeatable(counting)) != 0))
        return error_out_of_memory(err);
    total->per_snippet = total->low = total->high = (double)counting->census.total;
    total->per_instruction = NAN;
    total->sample_count = 1;
    return true;
}

static bool count_once(struct counting *counting, struct result *out, struct error *err)
{
    const uint64_t address =
        counting->program.is_function ? FUNCTION_COPY_ADDRESS : SNIPPET_COPY_ADDRESS;

    counting->must_repeat = false;
    counting->unrepeatable = NULL;
    if (!listing_build(&counting->program, counting->roots, counting->root_count,
                       &counting->listing) ||
        !census_create(&counting->listing, &counting->census))
        return error_out_of_memory(err);
    if (counting->snippet && counting->listing.instruction_count > LIMIT_COUNTED_INSTRUCTIONS)
        return error_set(err, ERROR_LIMIT_EXCEEDED,
                         "the snippet's listing passes the limit of %d instructions; count a "
                         "smaller part of it",
                         LIMIT_COUNTED_INSTRUCTIONS);
    return rewrite_program(&counting->listing, address, &counting->rewriting, err) &&
           invoke_all(counting, out, err) && fill_result(counting, out, err);
}

static bool count_program(struct counting *counting, struct result *out, struct error *err)
{
    bool ok;

    out->details = json_object();
    do {
        ok = count_once(counting, out, err);
        census_free(&counting->census);
        rewrite_free(&counting->rewriting);
        listing_free(&counting->listing);
    } while (counting->must_repeat);
    return ok;
}

bool count_snippet(struct station *station, const struct snippet *snippet,
                   const struct run_control *control, struct result *out, struct error *err)
{
    const struct count_symbol whole = {"snippet", "snippet", 0, (uint32_t)snippet->code.size};
    struct placing placing;
    bool ok = placing_find(station, snippet, control, &placing, err);
    struct counting counting = {
        .station = station,
        .control = control,
        .program = {placing.code, snippet->code, placing.address, .symbols = &whole,
                    .symbol_count = 1},
        .snippet = snippet,
        .start = placing.start,
    };

    out->code = json_incref(placing.disassembly);
    ok = ok && count_program(&counting, out, err);
    placing_free(&placing);
    return ok;
}

/* Returns their number. out has room for one more than the image has functions. */
static uint32_t list_symbols(const struct image *image, struct count_symbol *out)
{
    const uint64_t start = image->segments[SEGMENT_CODE].address;
    uint32_t count = 0;

    if (image->functions[0].address > start)
        out[count++] = (struct count_symbol){".text", ".text", 0, 0};
    for (size_t i = 0; i < image->function_count; i++) {
        const struct image_function *const function = &image->functions[i];

        out[count++] = (struct count_symbol){function->name, function->plain_name,
                                             (uint32_t)(function->address - start), function->size};
    }
    return count;
}

bool count_function(struct station *station, const struct image *image, const struct job *job,
                    const struct run_control *control, struct result *out, struct error *err)
{
    const struct mapping *const code = &image->segments[SEGMENT_CODE];

    if (code->size > LIMIT_COUNTED_CODE_BYTES)
        return error_set(err, ERROR_LIMIT_EXCEEDED,
                         "the object has more than %d MiB of code, which is the limit for mode "
                         "count; compile the function in a smaller file",
                         LIMIT_COUNTED_CODE_BYTES >> 20);
    struct count_symbol *const symbols = calloc(image->function_count + 1, sizeof *symbols);
    if (!symbols)
        return error_out_of_memory(err);

    struct counting counting = {
        .station = station,
        .control = control,
        .program = {code->bytes, code->bytes, code->address,
                    .entry = (uint32_t)(image->entry->address - code->address), .is_function = true,
                    .symbols = symbols, .symbol_count = list_symbols(image, symbols)},
        .image = image,
        .job = job,
    };
    const bool ok = count_program(&counting, out, err);
    free(symbols);
    return ok;
}
