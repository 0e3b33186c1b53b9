#include "daemon/measure/describe.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"

static bool put_number(struct register_set *set, enum register_class class, int index,
                       uint64_t number)
{
    struct register_value value = {class, (uint8_t)index, sizeof number, {0}};

    memcpy(value.bytes, &number, sizeof number);
    return registers_put(set, &value);
}

static json_t *registers_json(const struct analysis *analysis, const struct general_state *state)
{
    struct register_set set = {0};
    bool ok = true;

    for (int i = 0; i < GENERAL_COUNT; i++)
        ok &= put_number(&set, REGISTER_GENERAL, i, state->registers[i]);
    ok &= put_number(&set, REGISTER_FLAGS, 0, state->flags);
    for (int i = FS_BASE; i <= GS_BASE; i++)
        ok &= put_number(&set, REGISTER_SEGMENT_BASE, i - FS_BASE, state->registers[i]);
    for (size_t i = 0; i < analysis->fpu_registers.count; i++)
        ok &= registers_put(&set, &analysis->fpu_registers.items[i]);

    json_t *const json = ok ? registers_to_json(&set) : NULL;
    registers_free(&set);
    return json;
}

/* Takes over list and fill. */
static json_t *append_range(json_t *list, uint64_t address, uint64_t size, json_t *fill)
{
    if (json_array_append_new(list, json_pack("{so sI so}", "address", hex_number_json(address),
                                              "size", (json_int_t)size, "fill", fill)) == 0)
        return list;
    json_decref(list);
    return NULL;
}

static int by_number(const void *a, const void *b)
{
    const uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

    return (first > second) - (first < second);
}

static json_t *pages_json(const struct start *start, uint64_t *pages, uint32_t count)
{
    static const char *const fill_names[FILL_COUNT] = {
        [FILL_POINTERS] = "pointers", [FILL_FLOATS] = "ones", [FILL_ZEROES] = "zeroes"};
    json_t *list = json_array();

    qsort(pages, count, sizeof *pages, by_number);
    for (uint32_t first = 0, end; first < count; first = end) {
        const enum page_fill fill = address_fill(pages[first], start->fill);

        end = first + 1;
        while (end < count && pages[end] == pages[end - 1] + PAGE_BYTES &&
               address_fill(pages[end], start->fill) == fill)
            end++;
        list = append_range(list, pages[first], (uint64_t)(end - first) * PAGE_BYTES,
                            json_string(fill_names[fill]));
    }
    return list;
}

static json_t *slots_json(const struct start *start, const uint64_t *sorted_pages, uint32_t count)
{
    json_t *list = json_array();

    for (uint32_t i = 0; i < start->slot_count; i++) {
        const struct slot *const slot = &start->slots[i];
        const uint64_t page = ROUND_DOWN(slot->address, PAGE_BYTES);

        if (bsearch(&page, sorted_pages, count, sizeof page, by_number))
            list = append_range(list, slot->address, slot->size,
                                hex_bytes_json(slot->pattern, slot->pattern_size));
    }
    return list;
}

json_t *describe_start(const struct analysis *analysis, const struct findings *findings)
{
    const struct start *const start = &analysis->starts[findings->report.start];
    const uint32_t page_count = findings->report.page_count;
    json_t *const pages = pages_json(start, findings->pages, page_count);

    return json_pack("{so so so}", "registers", registers_json(analysis, &start->state), "pages",
                     pages, "values", slots_json(start, findings->pages, page_count));
}

json_t *describe_method(const struct plan *plan, const struct report *report)
{
    const struct shape *const shape = &report->shape;

    return json_pack("{ss sI sI sI ss so sI sI}", "repetition", plan->looped ? "loop" : "duplicate",
                     "unroll", (json_int_t)shape->short_copies, "loops", (json_int_t)shape->loops,
                     "passes", (json_int_t)shape->passes, "aggregate",
                     plan->aggregate == AGGREGATE_MIN    ? "min"
                     : plan->aggregate == AGGREGATE_MEAN ? "mean"
                                                         : "median",
                     "code_address", hex_number_json(plan->code_address), "alignment_offset",
                     (json_int_t)plan->alignment_offset, "counter_passes",
                     (json_int_t)report->counter_passes);
}

struct listing {
    FILE *text;
    const struct plan *plan;
    uint8_t *code;
};

static const char *control_field(const struct plan *plan, uint64_t address)
{
    static const char *const names[] = {"loops_left", "saved_rcx",  "snippet_rsp", "begin_timing",
                                        "end_timing", "begin_init", "end_init",    "stand_in"};
    _Static_assert(COUNT_OF(names) == sizeof(struct harness_control) / 8, "one name a field");
    const uint64_t index = (address - layout_control_address(plan)) / 8;

    return index < COUNT_OF(names) ? names[index] : NULL;
}

static void list_range(const struct listing *listing, uint32_t from, uint32_t to)
{
    const struct bytes code = {listing->code, to};
    const uint64_t origin = listing->plan->code_address;
    struct instruction instruction;

    for (uint32_t count = 0; from < to; from += instruction.length, count++) {
        char text[INSTRUCTION_TEXT_SIZE];

        if (count == LIMIT_LISTED_INSTRUCTIONS) {
            fprintf(listing->text, "    # %" PRIu32 " more bytes\n", to - from);
            return;
        }
        decode_at(&code, from, &instruction);
        decode_format(&code, &instruction, origin, text);
        const uint64_t target =
            origin + from + instruction.length + (uint64_t)instruction.info.raw.disp.value;
        const char *const field = instruction.valid ? control_field(listing->plan, target) : NULL;
        fprintf(listing->text, "    %" PRIx64 "  %s%s%s\n", origin + from, text,
                field ? "  # " : "", field ? field : "");
    }
}

static void list_body(const struct listing *listing, const char *name, const struct body *body)
{
    const uint32_t size = body->copies ? (body->tail - body->start) / body->copies : 0;

    fprintf(listing->text, "%s:\n", name);
    list_range(listing, body->entry, body->end);
    list_range(listing, body->start, body->start + size);
    if (body->copies > 2)
        fprintf(listing->text, "    # %" PRIu32 " more copies, then the last:\n", body->copies - 2);
    if (body->copies > 1)
        list_range(listing, body->tail - size, body->tail);
    list_range(listing, body->tail, body->tail_end);
}

json_t *describe_harness(const struct plan *plan, const struct report *report)
{
    char *text = NULL;
    size_t size = 0;
    const struct listing listing = {open_memstream(&text, &size), plan,
                                    malloc(plan->code_capacity)};
    json_t *json = NULL;
    struct layout layout;

    if (listing.text && listing.code) {
        layout_write(plan, &report->shape, listing.code, &layout);
        fprintf(listing.text,
                "# begin_timing reads the clock and loads the registers; end_timing waits for all\n"
                "# stores and reads it again. loops_left starts at %" PRIu32 ".\n",
                report->shape.loops);
        if (plan->init.bytes.count)
            list_body(&listing, "init", &layout.bodies[BODY_INIT]);
        list_body(&listing, "short_pass", &layout.bodies[BODY_SHORT]);
        list_body(&listing, "long_pass", &layout.bodies[BODY_LONG]);
    }
    if (listing.text && fclose(listing.text) == 0 && listing.code)
        json = json_stringn(text, size);
    free(listing.code);
    free(text);
    return json;
}
