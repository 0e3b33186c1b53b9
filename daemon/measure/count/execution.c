#include "daemon/measure/count/execution.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/measure/call.h"
#include "daemon/measure/count/census.h"
#include "daemon/measure/fault.h"

static size_t counters_size(const struct listing *listing)
{
    return listing->counter_count * sizeof(uint64_t);
}

/* Runs the plain request's snippet with the copy mapped, and with its way in changed. */
static bool run_copy(const struct execution_request *request, struct execution *out,
                     struct error *err)
{
    const struct rewriting *const rewriting = request->rewriting;
    const struct once_request *const plain = request->plain;
    struct snippet snippet = *plain->snippet;
    struct address_range ranges[LIMIT_ARGUMENTS + 2] = {
        {rewriting->counters_address, counters_size(request->listing)}};
    struct once_request counted = {&snippet, ranges, 1 + plain->range_count,
                                   .first_start = request->plain_outcome->start_index,
                                   .fixed_start = true};
    struct call call;
    bool ok = true;

    for (size_t i = 0; i < plain->range_count; i++)
        ranges[1 + i] = plain->ranges[i];
    if (snippet.call) {
        call = *snippet.call;
        call.target = rewriting->entry;
        snippet.call = &call;
    } else {
        counted.stand_in =
            (struct stand_in){{rewriting->code_address, rewriting->code.size}, rewriting->entry};
    }
    snippet.mappings = NULL;
    snippet.mapping_count = 0;
    for (size_t i = 0; ok && i < plain->snippet->mapping_count; i++)
        ok = snippet_add_mapping(&snippet, &plain->snippet->mappings[i]);
    ok = ok &&
         snippet_add_mapping(&snippet, &(struct mapping){rewriting->counters_address,
                                                         rewriting->counters_size,
                                                         .access = MAPPING_WRITE}) &&
         snippet_add_mapping(&snippet,
                             &(struct mapping){rewriting->code_address, rewriting->code.size,
                                               MAPPING_EXECUTE, .bytes = rewriting->code});
    ok = ok ? once_run(request->station, &counted, request->control, &out->counted, err)
            : error_out_of_memory(err);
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

static bool explain_unknown_target(const struct execution_request *request, struct execution *out,
                                   struct error *err)
{
    const struct count_program *const program = request->listing->program;
    const uint64_t target = out->counted.fault.registers[RCX];

    out->missed = address_within(target, program->address, program->code.size);
    out->missed_offset = (uint32_t)(target - program->address);
    if (out->missed)
        return error_set(err, ERROR_UNSUPPORTED,
                         "the code cannot be counted: it branches into the middle of its own "
                         "instructions or data in more than %d places",
                         LIMIT_HIDDEN_TARGETS);
    return error_set(err, ERROR_UNSUPPORTED,
                     "the code cannot be counted: it branches to 0x%" PRIx64 ", outside itself",
                     target);
}

/* The plain run had no fault, so this is about counting. err holds what the fault would mean in
 * code that is not a copy. */
static bool explain_failure(const struct execution_request *request, struct execution *out,
                            struct error *err)
{
    const struct count_program *const program = request->listing->program;
    const struct fault *const fault = &out->counted.fault;
    struct instruction instruction;

    if (!fault->signal && err->code != ERROR_TIMEOUT)
        return false;
    if (!fault->signal || fault->signal == SIGALRM)
        return error_set(err, ERROR_TIMEOUT,
                         "the code ends within %" PRIu32 " ms, but not while it is counted, which "
                         "is several times slower; raise timeout_ms",
                         request->plain->snippet->controls.timeout_ms);
    if (fault->rip == request->rewriting->unknown_target)
        return explain_unknown_target(request, out, err);

    const struct listed *const original =
        rewrite_find_original(request->rewriting, request->listing, fault->rip);
    if (!original)
        return error_set(err, ERROR_UNSUPPORTED,
                         "the code cannot be counted: it does not run the same way twice (%s)",
                         sigdescr_np(fault->signal) ?: "a fault");
    decode_at(&program->code, original->offset, &instruction);
    const char *const refusal = listing_refusal(program, &instruction);
    if (refusal)
        error_set(err, ERROR_UNSUPPORTED, "%s, so the code cannot be counted", refusal);
    else
        error_set(err, ERROR_UNSUPPORTED,
                  "faulted (%s) in one run and not in another, so the code cannot be counted",
                  sigdescr_np(fault->signal) ?: "a fault");
    return blame(program, original->offset, err);
}

/* A snippet that names no vector register does not get a value in xmm0. */
static bool ended_alike(const struct execution_request *request, const struct once_outcome *counted)
{
    const struct once_outcome *const plain = request->plain_outcome;
    const struct final_state *const first = &plain->state, *const second = &counted->state;

    return !memcmp(&first->general, &second->general, sizeof first->general) &&
           (!request->listing->program->is_function ||
            !memcmp(first->xmm0, second->xmm0, sizeof first->xmm0)) &&
           !memcmp(plain->memory.data, counted->memory.data + counters_size(request->listing),
                   plain->memory.size);
}

bool execution_count(const struct execution_request *request, struct execution *out,
                     struct error *err)
{
    *out = (struct execution){0};
    if (!run_copy(request, out, err))
        return explain_failure(request, out, err);
    out->counters = (const uint64_t *)out->counted.memory.data;
    return ended_alike(request, &out->counted) ||
           census_find_unrepeatable(request->listing, out->counters) ||
           error_set(err, ERROR_UNSUPPORTED,
                     "the code cannot be counted: it left other registers or buffers than when it "
                     "ran uncounted, as when it reads the address of its last x87 instruction");
}
