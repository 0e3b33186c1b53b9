#include "daemon/measure/function.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/measure/bypass.h"
#include "daemon/measure/consensus.h"
#include "proto/macros.h"

/* A buffer's changes are restored in about this many stretches at most. */
enum { MAX_STRETCHES = 64 };

/* A buffer that the function may write. */
struct output {
    size_t index; /* among the arguments */
    const struct buffer *buffer;
    struct address_range range;
    size_t offset; /* in the memory that is read back */
    bool changed, restored;
};

struct study {
    struct station *station;
    const struct job_controls *controls;
    const struct run_control *control;
    struct call call;
    once_runner *run; /* NULL for once_run */
    void *run_context;

    struct output outputs[LIMIT_ARGUMENTS];
    size_t output_count, output_bytes;
    uint8_t *before; /* the outputs before the first call, laid out as they are read back */
    struct once_outcome first;
    bool has_random, changed_globals;
};

static bool find_outputs(struct study *study)
{
    const struct argument_list *const arguments = study->call.arguments;
    struct argument_place places[LIMIT_ARGUMENTS];

    call_place_arguments(arguments, places);
    for (size_t i = 0; i < arguments->count; i++) {
        const struct buffer *const buffer = &arguments->items[i].buffer;

        study->has_random |= buffer->contents == CONTENTS_RANDOM;
        if (arguments->items[i].kind != ARGUMENT_BUFFER || buffer->access == BUFFER_READ)
            continue;
        study->outputs[study->output_count++] = (struct output){
            i, buffer, {places[i].value, buffer->size}, .offset = study->output_bytes};
        study->output_bytes += buffer->size;
    }
    study->before = malloc(study->output_bytes + 1);
    for (size_t i = 0; study->before && i < study->output_count; i++) {
        const struct output *const output = &study->outputs[i];
        const struct mapping mapping = call_buffer_mapping(output->buffer, output->range.address);

        mapping_write(&mapping, output->range, 0, study->before + output->offset);
    }
    return study->before != NULL;
}

/* Reads back the outputs, then the object's data. */
static bool run_once(const struct study *study, const struct snippet *snippet,
                     struct once_outcome *out, struct error *err)
{
    const struct mapping *const data = &study->call.image->segments[SEGMENT_DATA];
    struct address_range ranges[LIMIT_ARGUMENTS + 1];
    const struct once_request request = {snippet, ranges, .range_count = study->output_count + 1};

    for (size_t i = 0; i < study->output_count; i++)
        ranges[i] = study->outputs[i].range;
    ranges[study->output_count] = (struct address_range){data->address, data->size};
    return study->run ? study->run(study->run_context, &request, out, err)
                      : once_run(study->station, &request, study->control, out, err);
}

static bool is_the_functions_fault(const struct error *err)
{
    return err->code != ERROR_CANCELLED && err->code != ERROR_INTERNAL;
}

static bool call_first(struct study *study, struct error *err)
{
    const struct mapping *const data = &study->call.image->segments[SEGMENT_DATA];
    struct snippet snippet;
    const bool ok = call_build_snippet(&study->call, study->controls, &snippet, err) &&
                    run_once(study, &snippet, &study->first, err);

    snippet_free(&snippet);
    if (!ok)
        return false;
    const uint8_t *const after = study->first.memory.data, *const globals =
                                                               after + study->output_bytes;
    study->changed_globals =
        memcmp(globals, data->bytes.data, data->bytes.size) != 0 ||
        !sodium_is_zero(globals + data->bytes.size, data->size - data->bytes.size);
    study->call.keeps_saved = call_kept_saved(&study->call, &study->first.state.general);
    /* All eight are in use after MMX code. */
    study->call.x87_results = (uint8_t)(__builtin_popcount(study->first.state.x87_tags) % 8);
    for (struct output *output = study->outputs; output < study->outputs + study->output_count;
         output++) {
        output->changed =
            memcmp(after + output->offset, study->before + output->offset, output->range.size) != 0;
        /* Another input may change what the first left alone. */
        output->restored = output->changed || study->has_random;
    }
    return true;
}

/* Whether each byte came out the same from both calls, or was left alone by both. */
static bool ignored_old_contents(const struct study *study, const uint8_t *other_before,
                                 const struct once_outcome *other)
{
    const uint8_t *const after = study->first.memory.data, *const other_after = other->memory.data;

    for (size_t i = 0; i < study->output_bytes; i++)
        if (after[i] != other_after[i] &&
            (after[i] != study->before[i] || other_after[i] != other_before[i]))
            return false;
    return study->first.state.general.registers[RAX] == other->state.general.registers[RAX];
}

static bool changes_only_write_buffers(const struct study *study)
{
    bool any = false;

    for (size_t i = 0; i < study->output_count; i++) {
        if (study->outputs[i].changed && study->outputs[i].buffer->access != BUFFER_WRITE)
            return false;
        any |= study->outputs[i].changed;
    }
    return any && !study->has_random;
}

static void scramble(const struct study *study, struct snippet *snippet, uint8_t *contents)
{
    memcpy(contents, study->before, study->output_bytes);
    for (const struct output *output = study->outputs;
         output < study->outputs + study->output_count; output++) {
        const struct mapping noise = {.random = {.seed = output->index, .bytes = 1, .count = 256}};
        struct mapping *mapping = snippet->mappings;

        if (!output->changed)
            continue;
        while (mapping->address != output->range.address)
            mapping++;
        mapping_write(&noise, output->range, 0, contents + output->offset);
        mapping->bytes = (struct bytes){contents + output->offset, output->range.size};
    }
}

/* A function cannot tell whether a buffer that it only writes was restored, so its calls can run
 * back to back. The job's word for that is checked by a call on other contents, which may fault. */
static bool spare_write_buffers(struct study *study, struct error *err)
{
    if (!changes_only_write_buffers(study))
        return true;
    uint8_t *const contents = malloc(study->output_bytes + 1);
    struct snippet snippet = {0};
    struct once_outcome other = {0};
    bool ok = contents ? call_build_snippet(&study->call, study->controls, &snippet, err)
                       : error_out_of_memory(err);

    if (ok && contents) {
        scramble(study, &snippet, contents);
        if (!run_once(study, &snippet, &other, err))
            ok = is_the_functions_fault(err);
        else if (ignored_old_contents(study, contents, &other))
            for (size_t i = 0; i < study->output_count; i++)
                study->outputs[i].restored = false;
    }
    once_free(&other);
    snippet_free(&snippet);
    free(contents);
    return ok;
}

/* Many functions have such instructions only for large sizes, so a call shows whether one runs. */
static bool find_bypass(struct study *study, struct error *err)
{
    struct image image = *study->call.image;
    struct bytes *const code = &image.segments[SEGMENT_CODE].bytes;
    struct call call = study->call;
    struct snippet snippet = {0};
    struct once_outcome outcome = {0};
    bool ok = bypass_plant_breakpoints(study->call.image, code) || error_out_of_memory(err);

    call.image = &image;
    if (ok && code->data &&
        !(call_build_snippet(&call, study->controls, &snippet, err) &&
          run_once(study, &snippet, &outcome, err))) {
        study->call.bypasses_caches = err->code == ERROR_TRAP;
        ok = is_the_functions_fault(err);
    }
    once_free(&outcome);
    snippet_free(&snippet);
    free(code->data);
    return ok;
}

/* Restoring all of a large buffer for a few changes would be slow, and would empty the caches. */
static bool restore_changes(const struct study *study, const struct output *output,
                            struct snippet *snippet)
{
    const uint8_t *const before = study->before + output->offset;
    const uint8_t *const after = study->first.memory.data + output->offset;
    const uint64_t size = output->range.size, gap = size / MAX_STRETCHES;
    uint64_t start = 0, end = 0;
    bool ok = true;

    for (uint64_t at = 0; at < size; at += LINE_BYTES) {
        const uint64_t length = MIN_OF(size - at, LINE_BYTES);

        if (!memcmp(before + at, after + at, length))
            continue;
        if (end && at - end > gap)
            ok &= snippet_add_refill(
                snippet, (struct address_range){output->range.address + start, end - start});
        if (!end || at - end > gap)
            start = at;
        end = at + length;
    }
    return ok && snippet_add_refill(
                     snippet, (struct address_range){output->range.address + start, end - start});
}

static bool add_refills(const struct study *study, struct snippet *snippet)
{
    const bool calls_are_alike = !study->has_random && !study->changed_globals;
    bool ok = true;

    for (const struct mapping *mapping = snippet->mappings;
         mapping < snippet->mappings + snippet->mapping_count; mapping++)
        if (mapping->random.bytes && mapping->access == MAPPING_READ)
            ok &= snippet_add_refill(snippet,
                                     (struct address_range){mapping->address, mapping->size});
    for (const struct output *output = study->outputs;
         output < study->outputs + study->output_count; output++)
        if (output->restored)
            ok &= calls_are_alike ? restore_changes(study, output, snippet)
                                  : snippet_add_refill(snippet, output->range);
    return ok;
}

/* Most significant digit first, as a job's registers are given. */
static json_t *wide_number_json(const uint8_t *bytes, size_t size)
{
    char text[2 * sizeof((struct final_state *)0)->xmm0 + 1];

    for (size_t i = 0; i < size; i++)
        sodium_bin2hex(text + 2 * i, 3, &bytes[size - 1 - i], 1);
    return json_sprintf("0x%s", text);
}

static json_t *describe_outputs(const struct study *study)
{
    const struct final_state *const state = &study->first.state;
    json_t *const buffers = json_array();

    for (const struct output *output = study->outputs;
         output < study->outputs + study->output_count; output++) {
        char digest[HASH_TEXT_SIZE];

        hex_hash(study->first.memory.data + output->offset, output->range.size, digest);
        if (json_array_append_new(buffers,
                                  json_pack("{sI ss sb sb}", "index", (json_int_t)output->index,
                                            "digest", digest, "changed", output->changed,
                                            "restored", output->restored))) {
            json_decref(buffers);
            return NULL;
        }
    }
    return json_pack("{s{so so so so*} so ss}", "returned", "rax",
                     hex_number_json(state->general.registers[RAX]), "rdx",
                     hex_number_json(state->general.registers[RDX]), "xmm0",
                     wide_number_json(state->xmm0, sizeof state->xmm0), "st0",
                     study->call.x87_results ? wide_number_json(state->st0, sizeof state->st0)
                                             : NULL,
                     "buffers", buffers, "input", study->has_random ? "random" : "fixed");
}

static json_t *describe_calls(const struct study *study, bool back_to_back)
{
    return json_pack("{ss sb}", "calls", back_to_back ? "back_to_back" : "one_at_a_time",
                     "changed_globals", study->changed_globals);
}

static bool time_calls(const struct study *study, const struct counter_request *counters,
                       struct result *out, struct error *err)
{
    struct snippet snippet;
    bool ok = call_build_snippet(&study->call, study->controls, &snippet, err) &&
              (add_refills(study, &snippet) || error_out_of_memory(err));

    if (ok && !consensus_measure(study->station, &snippet, counters, study->control, out, err)) {
        ok = false;
        if (err->symbol[0] && err->code != ERROR_TIMEOUT)
            error_prefix(err, "after a first call that ended well, ");
    }
    ok = ok &&
         ((!json_object_update_new(out->details, describe_outputs(study)) &&
           !json_object_update_new(out->details, describe_calls(study, !snippet.refill_count))) ||
          error_out_of_memory(err));
    snippet_free(&snippet);
    return ok;
}

json_t *function_call_once(const struct call *call, const struct job_controls *controls,
                           once_runner *run, void *context, struct error *err)
{
    struct study study = {.controls = controls, .call = *call, .run = run, .run_context = context};
    const bool ok = (find_outputs(&study) || error_out_of_memory(err)) && call_first(&study, err);

    for (size_t i = 0; i < study.output_count; i++)
        study.outputs[i].restored = false;
    json_t *const outputs = ok ? describe_outputs(&study) : NULL;
    if (ok && !outputs)
        error_out_of_memory(err);
    once_free(&study.first);
    free(study.before);
    return outputs;
}

bool function_measure(struct station *station, const struct image *image, const struct job *job,
                      const struct counter_request *counters, const struct run_control *control,
                      struct result *out, struct error *err)
{
    struct study study = {station, &job->controls, control,
                          .call = {image, image->entry->address, .arguments = &job->arg_sets[0]}};
    const bool ok = (find_outputs(&study) || error_out_of_memory(err)) && call_first(&study, err) &&
                    spare_write_buffers(&study, err) && find_bypass(&study, err) &&
                    time_calls(&study, counters, out, err);

    once_free(&study.first);
    free(study.before);
    return ok;
}
