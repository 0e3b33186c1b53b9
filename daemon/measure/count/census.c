#include "daemon/measure/count/census.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proto/limits.h"

/* More than the longest timeout allows, and few enough that no sum of lanes overflows. */
#define MAX_RUN_INSTRUCTIONS (1ULL << 47)

struct totals {
    uint64_t instructions, active_lanes, available_lanes;
};

/* Steps through the instructions with their counts. */
struct cursor {
    const struct listing *listing;
    const uint64_t *counters;
    uint32_t next;
    const struct listed *instruction;
    bool leads;
    struct totals counted;
};

static bool advance(struct cursor *cursor, uint32_t end_offset)
{
    const struct listed *const instruction = &cursor->listing->instructions[cursor->next];

    if (cursor->next == cursor->listing->instruction_count || instruction->offset >= end_offset)
        return false;
    const uint64_t arrivals = cursor->counters[cursor->next++];
    const uint64_t count = arrivals + (instruction->leads ? 0 : cursor->counted.instructions);
    const uint64_t lanes = count * instruction->lanes;

    cursor->instruction = instruction;
    cursor->leads = instruction->leads || arrivals;
    cursor->counted = (struct totals){
        count, instruction->mask_counter ? cursor->counters[instruction->mask_counter] : lanes,
        lanes};
    return true;
}

static void add(struct totals *sum, const struct totals *part)
{
    sum->instructions += part->instructions;
    sum->active_lanes += part->active_lanes;
    sum->available_lanes += part->available_lanes;
}

static uint32_t symbol_end(const struct count_program *program, uint32_t index)
{
    return index + 1 < program->symbol_count ? program->symbols[index + 1].offset : UINT32_MAX;
}

static struct totals sum_up_to(struct cursor *cursor, uint32_t end_offset)
{
    struct totals sum = {0};

    while (advance(cursor, end_offset))
        add(&sum, &cursor->counted);
    return sum;
}

/* symbol may be NULL. */
static json_t *totals_json(const struct count_symbol *symbol, const struct totals *totals)
{
    const bool mangled = symbol && strcmp(symbol->name, symbol->plain_name) != 0;

    return json_pack("{ss* ss* sI sI sI}", "symbol", symbol ? symbol->name : NULL, "demangled",
                     mangled ? symbol->plain_name : NULL, "total", (json_int_t)totals->instructions,
                     "active_lanes", (json_int_t)totals->active_lanes, "available_lanes",
                     (json_int_t)totals->available_lanes);
}

/* The totals of all, and "functions" with those of each that ran. */
static json_t *summary_json(const struct listing *listing, const uint64_t *counters)
{
    const struct count_program *const program = listing->program;
    struct cursor cursor = {listing, .counters = counters};
    struct totals all = {0};
    json_t *const functions = json_array();
    int failed = 0;

    for (uint32_t i = 0; i < program->symbol_count; i++) {
        const struct totals own = sum_up_to(&cursor, symbol_end(program, i));

        add(&all, &own);
        if (own.instructions)
            failed |= json_array_append_new(functions, totals_json(&program->symbols[i], &own));
    }
    json_t *const summary = totals_json(NULL, &all);
    if (json_object_set_new(summary, "functions", functions) == 0 && !failed)
        return summary;
    json_decref(summary);
    return NULL;
}

bool census_create(const struct listing *listing, struct census *out)
{
    *out = (struct census){listing, calloc(listing->counter_count, sizeof *out->counters),
                           .invocations = json_array()};
    return out->counters && out->invocations;
}

void census_free(struct census *census)
{
    free(census->counters);
    json_decref(census->invocations);
    *census = (struct census){0};
}

uint64_t census_total(const struct listing *listing, const uint64_t *counters)
{
    struct cursor cursor = {listing, .counters = counters};
    uint64_t total = 0;

    while (advance(&cursor, UINT32_MAX)) {
        total += cursor.counted.instructions;
        if (counters[cursor.next - 1] > MAX_RUN_INSTRUCTIONS || total > MAX_RUN_INSTRUCTIONS ||
            cursor.counted.active_lanes > cursor.counted.available_lanes)
            return 0;
    }
    return total;
}

bool census_add(struct census *census, const uint64_t *counters, struct error *err)
{
    const struct listing *const listing = census->listing;
    const uint64_t total = census_total(listing, counters);

    if (!total)
        return error_set(err, ERROR_MEMORY_FAULT, "the code overwrote its counters");
    census->total += total;
    for (uint32_t i = 0; i < listing->counter_count; i++)
        census->counters[i] += counters[i];

    return json_array_append_new(census->invocations, summary_json(listing, counters)) == 0 ||
           error_out_of_memory(err);
}

const struct listed *census_find_unrepeatable(const struct listing *listing,
                                              const uint64_t *counters)
{
    struct cursor cursor = {listing, .counters = counters};

    while (advance(&cursor, UINT32_MAX))
        if (cursor.counted.instructions && cursor.instruction->is_unrepeatable)
            return cursor.instruction;
    return NULL;
}

json_t *census_text(const struct count_program *program, uint32_t offset)
{
    const struct count_symbol *const own = listing_symbol_at(program, offset);
    struct instruction instruction;
    char text[INSTRUCTION_TEXT_SIZE];
    int64_t target;

    decode_at(&program->shown, offset, &instruction);
    decode_format(&program->shown, &instruction, -(uint64_t)own->offset, text);
    if (!program->is_function || !decode_direct_target(&instruction, &target))
        return json_string(text);

    const char *const operand = strrchr(text, ' ');
    const int mnemonic_length = operand ? (int)(operand - text) : 0;
    if ((uint64_t)target >= program->code.size)
        return json_sprintf("%.*s (outside the object)", mnemonic_length, text);
    const struct count_symbol *const other = listing_symbol_at(program, (uint32_t)target);
    const uint32_t inside = (uint32_t)target - other->offset;
    if (!inside && (other != own || instruction.info.mnemonic == ZYDIS_MNEMONIC_CALL))
        return json_sprintf("%.*s %s", mnemonic_length, text, other->name);
    return other == own
               ? json_string(text)
               : json_sprintf("%.*s %s+0x%" PRIx32, mnemonic_length, text, other->name, inside);
}

struct lists {
    json_t *instructions, *blocks;
    size_t length; /* known beforehand, so that a refusal is quick */
    size_t name_bytes;
    int failed;
};

static json_t *lanes_json(const struct listed *instruction, uint64_t lanes)
{
    return instruction->lanes ? json_integer((json_int_t)lanes) : json_null();
}

static void list_instruction(struct lists *lists, const struct cursor *cursor, json_t *name,
                             uint32_t symbol_offset)
{
    const struct listed *const instruction = cursor->instruction;
    const json_int_t offset = instruction->offset - symbol_offset;
    const json_int_t count = (json_int_t)cursor->counted.instructions;

    if (cursor->leads)
        lists->failed |= json_array_append_new(
            lists->blocks,
            json_pack("{sI sO sI si sI}", "block", (json_int_t)json_array_size(lists->blocks),
                      "symbol", name, "offset", offset, "instructions", 0, "count", count));
    const size_t block = json_array_size(lists->blocks) - 1;
    json_t *const length = json_object_get(json_array_get(lists->blocks, block), "instructions");
    json_t *const text = census_text(cursor->listing->program, instruction->offset);

    lists->name_bytes += json_string_length(name) + json_string_length(text);
    lists->failed |= json_integer_set(length, json_integer_value(length) + 1);
    lists->failed |= json_array_append_new(
        lists->instructions,
        json_pack("{sO sI sI so sI so so}", "symbol", name, "offset", offset, "block",
                  (json_int_t)block, "text", text, "count", count, "active_lanes",
                  lanes_json(instruction, cursor->counted.active_lanes), "available_lanes",
                  lanes_json(instruction, cursor->counted.available_lanes)));
}

static bool is_too_long(const struct lists *lists)
{
    return lists->length > LIMIT_COUNTED_INSTRUCTIONS ||
           lists->name_bytes > LIMIT_COUNTED_TEXT_BYTES;
}

/* In a function that ran. */
static bool is_listed(const struct cursor *cursor, const struct count_symbol *symbol)
{
    return cursor->counted.instructions ||
           cursor->instruction->offset - symbol->offset < symbol->size;
}

static size_t listing_length(const struct census *census)
{
    const struct count_program *const program = census->listing->program;
    struct cursor cursor = {census->listing, .counters = census->counters};
    size_t length = 0;

    for (uint32_t i = 0; i < program->symbol_count; i++) {
        size_t own = 0;
        bool ran = false;

        while (advance(&cursor, symbol_end(program, i))) {
            own += is_listed(&cursor, &program->symbols[i]);
            ran |= cursor.counted.instructions != 0;
        }
        length += ran ? own : 0;
    }
    return length;
}

static void list_function(struct lists *lists, struct cursor *cursor, uint32_t index)
{
    const struct count_program *const program = cursor->listing->program;
    const struct count_symbol *const symbol = &program->symbols[index];
    json_t *const name = json_string(symbol->name);

    while (!is_too_long(lists) && advance(cursor, symbol_end(program, index)))
        if (is_listed(cursor, symbol))
            list_instruction(lists, cursor, name, symbol->offset);
    json_decref(name);
}

json_t *census_to_json(const struct census *census, struct error *err)
{
    const struct count_program *const program = census->listing->program;
    struct cursor cursor = {census->listing, .counters = census->counters};
    struct lists lists = {json_array(), .blocks = json_array(), .length = listing_length(census)};
    json_t *const counts = summary_json(census->listing, census->counters);

    for (uint32_t i = 0; i < program->symbol_count && !is_too_long(&lists); i++) {
        struct cursor first = cursor;

        if (sum_up_to(&cursor, symbol_end(program, i)).instructions)
            list_function(&lists, &first, i);
    }
    const bool too_long = is_too_long(&lists);
    lists.failed |= json_object_set(counts, "invocations", census->invocations);
    lists.failed |= json_object_set_new(counts, "blocks", lists.blocks);
    lists.failed |= json_object_set_new(counts, "instructions", lists.instructions);
    if (!too_long && !lists.failed)
        return counts;
    json_decref(counts);
    if (too_long)
        error_set(err, ERROR_LIMIT_EXCEEDED,
                  "%" PRIu64 " instructions were executed, but the listing of the code that ran "
                  "passes the limit of %d instructions or %d MiB; count a smaller part of it",
                  census->total, LIMIT_COUNTED_INSTRUCTIONS, LIMIT_COUNTED_TEXT_BYTES >> 20);
    else
        error_out_of_memory(err);
    return NULL;
}
