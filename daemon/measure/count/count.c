#include "daemon/measure/count/count.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/measure/count/census.h"
#include "daemon/measure/count/execution.h"
#include "daemon/measure/count/placing.h"

/* No page is mapped on demand here, so a snippet's own addresses are all free. */
#define SNIPPET_COPY_ADDRESS (SANDBOX_IMAGE_ADDRESS + (512 << 20))

/* What to count, and how far that has come. */
struct counting {
    struct station *station;
    const struct run_control *control;
    struct count_program program;
    const struct snippet *snippet;
    uint32_t start;
    size_t invocation_count;

    uint32_t roots[LIMIT_HIDDEN_TARGETS]; /* where branches led that the listing had missed */
    uint32_t root_count;
    bool must_repeat; /* with the root that was just added */
    struct listing listing;
    struct rewriting rewriting;
    struct census census;
    const struct listed *unrepeatable;
};

static bool execute(struct counting *counting, const struct once_request *plain,
                    struct execution *out, struct error *err)
{
    const struct execution_request request = {counting->station, counting->control, *plain,
                                              &counting->listing, &counting->rewriting};

    if (!execution_count(&request, out, err)) {
        counting->must_repeat = out->missed && counting->root_count < LIMIT_HIDDEN_TARGETS;
        if (counting->must_repeat)
            counting->roots[counting->root_count++] = out->missed_offset;
        return false;
    }
    if (!counting->unrepeatable)
        counting->unrepeatable =
            census_find_unrepeatable(&counting->listing, execution_counters(out));
    return true;
}

static bool invoke_snippet(struct counting *counting, struct result *out, struct error *err)
{
    const struct once_request plain = {counting->snippet, .first_start = counting->start};
    struct execution execution;
    const bool ok = execute(counting, &plain, &execution, err) &&
                    census_add(&counting->census, execution_counters(&execution), NULL, err);

    if (ok)
        out->start = json_incref(execution.plain.start);
    execution_free(&execution);
    return ok;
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
    out->repetitions = counting->invocation_count;
    for (enum validation_counter i = 0; i < VALIDATION_COUNT; i++)
        snprintf(out->validation[i].unavailable, REASON_SIZE,
                 "mode count runs a rewritten copy of the code, and times nothing");

    struct measurement *const total = result_add_measurement(out, "instructions");
    if (!out->details)
        out->details = json_object();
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
        counting->program.is_function ? IMAGE_SPARE_ADDRESS : SNIPPET_COPY_ADDRESS;

    counting->must_repeat = false;
    counting->unrepeatable = NULL;
    if (!listing_build(&counting->program, counting->roots, counting->root_count,
                       &counting->listing) ||
        !census_create(&counting->listing, &counting->census))
        return error_out_of_memory(err);
    return rewrite_program(&counting->listing, address, &counting->rewriting, err) &&
           invoke_snippet(counting, out, err) && fill_result(counting, out, err);
}

static bool count_program(struct counting *counting, struct result *out, struct error *err)
{
    bool ok;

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
        .invocation_count = 1,
    };

    out->code = json_incref(placing.disassembly);
    ok = ok && count_program(&counting, out, err);
    placing_free(&placing);
    return ok;
}
