#include "daemon/code/summary.h"

#include <stdlib.h>

#include "daemon/code/frame.h"
#include "daemon/code/usage.h"
#include "daemon/measure/call.h"
#include "proto/limits.h"

/* Of a byte of code. A basic block starts at each byte that has both. */
enum { STARTS_INSTRUCTION = 1, IS_ENTERED = 2 };

struct survey {
    struct usage usage;
    uint8_t *marks;
    size_t size;
};

static void mark_entered(struct survey *survey, uint64_t offset)
{
    if (offset < survey->size)
        survey->marks[offset] |= IS_ENTERED;
}

static bool is_padding(const struct instruction *instruction)
{
    return instruction->valid && (instruction->info.mnemonic == ZYDIS_MNEMONIC_NOP ||
                                  instruction->info.mnemonic == ZYDIS_MNEMONIC_INT3);
}

/* Takes in the code that stands at start in the survey. With only_reachable, skips what the
 * decoding calls data. */
static bool scan(struct survey *survey, const struct decoding *decoding, size_t start,
                 bool only_reachable, struct frame *frame)
{
    struct instruction instruction = {0};
    const ZydisDecodedInstruction *const info = &instruction.info;
    bool ends_block = true, falls_through = true;
    int64_t target;

    *frame = (struct frame){.depths = calloc(decoding->code->size + 1, sizeof *frame->depths)};
    if (!frame->depths)
        return false;
    while (decode_next(decoding, &instruction)) {
        const size_t offset = start + instruction.offset;

        if (only_reachable ? !instruction.reachable
                           : !falls_through && is_padding(&instruction) && !survey->marks[offset])
            continue;
        usage_add(&survey->usage, &instruction);
        if (!instruction.valid)
            continue;
        frame_add(frame, &instruction, decoding->code->size, !falls_through);
        survey->marks[offset] |= STARTS_INSTRUCTION | (ends_block ? IS_ENTERED : 0);
        if (decode_direct_target(&instruction, &target))
            mark_entered(survey, start + (uint64_t)target);
        falls_through = decode_falls_through(info);
        ends_block = !falls_through || info->meta.category == ZYDIS_CATEGORY_COND_BR;
    }
    free(frame->depths);
    frame->depths = NULL;
    return true;
}

static json_int_t count_marks(const struct survey *survey, size_t start, size_t size, uint8_t marks)
{
    json_int_t count = 0;

    for (size_t i = start; i < start + size; i++)
        count += (survey->marks[i] & marks) == marks;
    return count;
}

static bool describe_frame(const struct frame *frame, json_t *object)
{
    return !json_object_set_new_nocheck(object, "stack_frame", json_integer(frame->size)) &&
           (!frame->dynamic || !json_object_set_new_nocheck(object, "dynamic_stack", json_true()));
}

static bool describe_survey(const struct survey *survey, json_t *summary)
{
    return usage_describe(&survey->usage, summary) &&
           !json_object_set_new_nocheck(
               summary, "basic_blocks",
               json_integer(count_marks(survey, 0, survey->size, STARTS_INSTRUCTION | IS_ENTERED)));
}

static json_t *kept_if(bool ok, json_t *json)
{
    if (ok)
        return json;
    json_decref(json);
    return NULL;
}

json_t *summary_of_snippet(const struct bytes *code)
{
    struct survey survey = {.marks = calloc(code->size + 1, 1), .size = code->size};
    json_t *const summary = json_object();
    struct decoding decoding;
    struct frame frame;

    /* Code that cannot be measured, such as a block that branches away, can still be described. */
    const bool whole = decode_code(code, &decoding, &(struct error){0});
    const bool ok = survey.marks && decoding.reachable &&
                    scan(&survey, &decoding, 0,
                         whole && decoding.has_data && !decoding.indirect_count, &frame) &&
                    describe_survey(&survey, summary) && describe_frame(&frame, summary);
    decode_free(&decoding);
    free(survey.marks);
    return kept_if(ok, summary);
}

/* Compiled code is instructions throughout. The caller frees the decoding. */
static struct decoding decode_straight(const struct bytes *code)
{
    return (struct decoding){code, .reachable = calloc(code->size + 1, sizeof(bool))};
}

static bool is_covered(const struct image *image, const struct image_function *function)
{
    return !function->provided && (function->reachable || !image->entry);
}

static bool scan_functions(struct survey *survey, const struct image *image, struct frame *frames)
{
    const uint64_t origin = image->segments[SEGMENT_CODE].address;
    bool ok = true;

    for (size_t i = 0; i < image->relocation_count; i++)
        if (image->relocations[i].kind != RELOCATION_RELATIVE)
            mark_entered(survey, image->relocations[i].target - origin);
    for (size_t i = 0; ok && i < image->function_count; i++) {
        const struct image_function *const function = &image->functions[i];

        if (!is_covered(image, function))
            continue;
        const struct bytes code = image_code(image, function);
        struct decoding decoding = decode_straight(&code);
        ok = decoding.reachable &&
             scan(survey, &decoding, function->address - origin, false, &frames[i]);
        decode_free(&decoding);
    }
    return ok;
}

static json_t *describe_function(const struct survey *survey, const struct image *image,
                                 const struct image_function *function, const struct frame *frame)
{
    const size_t start = function->address - image->segments[SEGMENT_CODE].address;

    if (function->provided)
        return json_pack("{ss sb}", "name", function->name, "provided", true);
    json_t *const json =
        json_pack("{ss sI sI sI}", "name", function->plain_name, "size", (json_int_t)function->size,
                  "instructions", count_marks(survey, start, function->size, STARTS_INSTRUCTION),
                  "basic_blocks",
                  count_marks(survey, start, function->size, STARTS_INSTRUCTION | IS_ENTERED));
    return kept_if(describe_frame(frame, json), json);
}

static json_t *list_functions(const struct survey *survey, const struct image *image,
                              const struct frame *frames, json_t *summary)
{
    json_t *const list = json_array();
    bool ok = true;

    for (size_t i = 0; ok && i < image->function_count; i++) {
        const struct image_function *const function = &image->functions[i];

        if (!function->reachable && !is_covered(image, function))
            continue;
        if (json_array_size(list) == LIMIT_LISTED_SYMBOLS)
            return kept_if(!json_object_set_new(summary, "truncated", json_true()), list);
        ok = !json_array_append_new(list, describe_function(survey, image, function, &frames[i]));
    }
    return kept_if(ok, list);
}

static json_t *describe_argument(const struct argument *argument, size_t index,
                                 const struct argument_place *place)
{
    const struct buffer *const buffer = &argument->buffer;
    const bool is_buffer = argument->kind == ARGUMENT_BUFFER, stacked = place->location == ON_STACK;
    const uint32_t size = is_buffer ? buffer->size : argument->kind == ARGUMENT_FLOAT ? 4 : 8;
    const ZydisRegister first =
        place->location == IN_GENERAL_REGISTER ? ZYDIS_REGISTER_RAX : ZYDIS_REGISTER_XMM0;

    return json_pack("{sI ss ss* sI ss* so* ss* so*}", "index", (json_int_t)index, "kind",
                     argument_kind_name(argument->kind), "access",
                     is_buffer ? argument_access_name(buffer->access) : NULL, "size",
                     (json_int_t)size, "register",
                     stacked ? NULL : ZydisRegisterGetString(first + place->index), "stack_offset",
                     stacked ? json_integer(place->index) : NULL, "contents",
                     is_buffer ? argument_contents_name(buffer->contents) : NULL, "address",
                     is_buffer ? hex_number_json(place->value) : NULL);
}

static json_t *list_arguments(const struct argument_list *arguments)
{
    struct argument_place places[LIMIT_ARGUMENTS];
    json_t *const list = json_array();
    bool ok = true;

    call_place_arguments(arguments, places);
    for (size_t i = 0; ok && i < arguments->count; i++)
        ok = !json_array_append_new(list, describe_argument(&arguments->items[i], i, &places[i]));
    return kept_if(ok, list);
}

json_t *summary_of_image(const struct image *image, const struct argument_list *arguments)
{
    const size_t size = image->segments[SEGMENT_CODE].size;
    struct survey survey = {.marks = calloc(size, 1), .size = size};
    struct frame *const frames = calloc(image->function_count + 1, sizeof *frames);
    json_t *const summary = json_pack("{ss*}", "symbol", image->entry ? image->entry->name : NULL);

    const bool ok =
        survey.marks && frames && scan_functions(&survey, image, frames) &&
        describe_survey(&survey, summary) &&
        (!image->entry || describe_frame(&frames[image->entry - image->functions], summary)) &&
        !json_object_set_new(summary, "arguments", list_arguments(arguments)) &&
        !json_object_set_new(summary, "functions",
                             list_functions(&survey, image, frames, summary)) &&
        !json_object_update(summary, image->description);
    free(frames);
    free(survey.marks);
    return kept_if(ok, summary);
}

/* The other function, or the undefined symbol, that a direct branch leads to; or NULL. */
static const char *callee_of(const struct image *image, const struct instruction *instruction)
{
    int64_t offset;

    if (!decode_direct_target(instruction, &offset))
        return NULL;
    const uint64_t target = image->entry->address + (uint64_t)offset;
    const struct image_function *const function = image_function_at(image, target);

    if (!function)
        return image_undefined_at(image, target);
    return function == image->entry ? NULL : function->plain_name;
}

json_t *summary_list_entry(const struct image *image)
{
    const struct bytes code = image_code(image, image->entry);
    struct decoding decoding = decode_straight(&code);
    json_t *const json = decoding.reachable ? decode_to_json(&decoding) : NULL;
    struct instruction instruction = {0};
    bool ok = true;
    json_t *line;
    size_t i;

    json_array_foreach (json_object_get(json, "instructions"), i, line) {
        decode_next(&decoding, &instruction);
        const char *const callee = callee_of(image, &instruction);
        ok &= !callee || !json_object_set_new(line, "target", json_string(callee));
    }
    decode_free(&decoding);
    return kept_if(ok, json);
}
