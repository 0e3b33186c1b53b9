#include "daemon/measure/count/execution.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/measure/call.h"
#include "daemon/measure/count/census.h"
#include "daemon/measure/fault.h"
#include "proto/macros.h"

/* Running a longer call twice would nearly double the job's time. */
#define MOST_INSTRUCTIONS_TO_CHECK 20000000

static bool add_mappings(struct snippet *snippet, const struct mapping *mappings, size_t count)
{
    bool ok = true;

    for (size_t i = 0; ok && i < count; i++)
        ok = snippet_add_mapping(snippet, &mappings[i]);
    return ok;
}

/* Runs the plain request's snippet with the copy mapped, and with its way in changed. A call gets
 * there through a jump, so that no stray pointer of a likely size leads to the counters. */
static bool run_copy(const struct execution_request *request, uint32_t start, struct execution *out,
                     struct error *err)
{
    const struct rewriting *const rewriting = request->rewriting;
    const struct once_request *const plain = request->plain;
    const size_t counters_size = request->listing->counter_count * sizeof *out->counters;
    uint8_t jump[6 + sizeof rewriting->entry] = {0xff, 0x25}; /* jmp [rip], and the address */
    const struct mapping added[] = {
        {rewriting->counters_address, rewriting->counters_size, .access = MAPPING_WRITE},
        {rewriting->code_address, rewriting->code.size, MAPPING_EXECUTE, .bytes = rewriting->code},
        {IMAGE_SPARE_ADDRESS, sizeof jump, MAPPING_EXECUTE, .bytes = {jump, sizeof jump}},
    };
    struct snippet snippet = *plain->snippet;
    struct address_range ranges[LIMIT_ARGUMENTS + 2];
    struct once_request counted = {&snippet, ranges, plain->range_count + 1, start,
                                   .fixed_start = true};
    struct call call;

    for (size_t i = 0; i < plain->range_count; i++)
        ranges[i] = plain->ranges[i];
    ranges[plain->range_count] = (struct address_range){rewriting->counters_address, counters_size};
    if (snippet.call) {
        memcpy(jump + 6, &rewriting->entry, sizeof rewriting->entry);
        call = *snippet.call;
        call.target = IMAGE_SPARE_ADDRESS;
        snippet.call = &call;
    } else {
        counted.stand_in =
            (struct stand_in){{rewriting->code_address, rewriting->code.size}, rewriting->entry};
    }
    snippet.mappings = NULL;
    snippet.mapping_count = 0;
    out->counters = malloc(counters_size);
    const bool ok =
        out->counters &&
                add_mappings(&snippet, plain->snippet->mappings, plain->snippet->mapping_count) &&
                add_mappings(&snippet, added, COUNT_OF(added) - !snippet.call)
            ? once_run(request->station, &counted, request->control, &out->counted, err)
            : error_out_of_memory(err);
    if (ok && out->counters) {
        out->counted.memory.size -= counters_size;
        memcpy(out->counters, out->counted.memory.data + out->counted.memory.size, counters_size);
    }
    free(snippet.mappings);
    return ok;
}

/* Starts err's message with the instruction and its place. Returns false. */
static bool blame(const struct count_program *program, uint32_t offset, struct error *err)
{
    const struct count_symbol *const symbol = listing_symbol_at(program, offset);
    const struct bytes code = {program->shown.data + symbol->offset,
                               program->shown.size - symbol->offset};

    decode_blame(&code, offset - symbol->offset, err);
    if (program->is_function)
        fault_name_function(err, symbol->name, symbol->plain_name);
    return false;
}

static bool explain_timeout(const struct execution_request *request, const struct listed *original,
                            struct error *err)
{
    error_set(err, ERROR_TIMEOUT,
              "%sthe counted run, which is slower than a plain one, did not end within %" PRIu32
              " ms",
              original ? "was running when the time was up: " : "",
              request->plain->snippet->controls.timeout_ms);
    return original && blame(request->listing->program, original->offset, err);
}

/* For a fault that the original does not have. */
static bool explain_fault(const struct execution_request *request, const struct fault *fault,
                          const struct listed *original, struct error *err)
{
    const struct count_program *const program = request->listing->program;
    struct instruction instruction;

    if (fault->rip == request->rewriting->unknown_target)
        return error_set(err, ERROR_UNSUPPORTED,
                         "the code cannot be counted: it branches to 0x%" PRIx64 ", outside itself",
                         fault->registers[RCX]);
    if (!original)
        return error_set(err, ERROR_UNSUPPORTED,
                         "the code cannot be counted: it faulted in one run and not in another");
    decode_at(&program->code, original->offset, &instruction);
    error_set(err, ERROR_UNSUPPORTED, "%s, so the code cannot be counted",
              listing_refusal(program, &instruction) ?: "faulted in one run and not in another");
    return blame(program, original->offset, err);
}

static bool run_original(const struct execution_request *request, struct once_outcome *plain,
                         struct error *err)
{
    const bool has_run = plain->start != NULL;

    return has_run || once_run(request->station, request->plain, request->control, plain, err);
}

/* err holds what the fault would mean in code that is not a copy. */
static bool explain_failure(const struct execution_request *request, struct once_outcome *plain,
                            struct execution *out, struct error *err)
{
    const struct count_program *const program = request->listing->program;
    const struct fault *const fault = &out->counted.fault;
    const struct listed *const original =
        rewrite_find_original(request->rewriting, request->listing, fault->rip);

    if (fault->signal == SIGALRM || err->code == ERROR_TIMEOUT)
        return explain_timeout(request, original, err);
    if (!fault->signal)
        return false;
    out->missed = fault->rip == request->rewriting->unknown_target &&
                  address_within(fault->registers[RCX], program->address, program->code.size);
    out->missed_offset = (uint32_t)(fault->registers[RCX] - program->address);
    if (out->missed)
        return error_set(err, ERROR_UNSUPPORTED,
                         "the code cannot be counted: it branches into the middle of its own "
                         "instructions or data in more than %d places",
                         LIMIT_HIDDEN_TARGETS);
    return run_original(request, plain, err) && explain_fault(request, fault, original, err);
}

/* A snippet that names no vector register does not get a value in xmm0. */
static bool ended_alike(const struct once_outcome *plain, const struct once_outcome *counted,
                        bool is_function)
{
    const struct final_state *const first = &plain->state, *const second = &counted->state;

    return !memcmp(&first->general, &second->general, sizeof first->general) &&
           (!is_function || !memcmp(first->xmm0, second->xmm0, sizeof first->xmm0)) &&
           (!plain->memory.size ||
            !memcmp(plain->memory.data, counted->memory.data, plain->memory.size));
}

static bool count_and_check(const struct execution_request *request, struct once_outcome *plain,
                            struct execution *out, struct error *err)
{
    const struct listing *const listing = request->listing;
    const bool is_function = listing->program->is_function;

    /* Only running a snippet tells which starting values suit it. */
    if (!is_function && !run_original(request, plain, err))
        return false;
    if (!run_copy(request, plain->start_index, out, err))
        return explain_failure(request, plain, out, err);
    if (census_find_unrepeatable(listing, out->counters) ||
        (is_function && census_total(listing, out->counters) > MOST_INSTRUCTIONS_TO_CHECK))
        return true;
    return run_original(request, plain, err) &&
           (ended_alike(plain, &out->counted, is_function) ||
            error_set(err, ERROR_UNSUPPORTED,
                      "the code cannot be counted: it left other registers or buffers than when it "
                      "ran uncounted, as when it reads the address of its last x87 instruction"));
}

bool execution_count(const struct execution_request *request, struct execution *out,
                     struct error *err)
{
    struct once_outcome plain = {0};

    *out = (struct execution){0};
    const bool ok = count_and_check(request, &plain, out, err);
    once_free(&plain);
    return ok;
}
