#include "daemon/code/object.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/code/linked.h"
#include "daemon/measure/address_map.h"
#include "daemon/sandbox/tool.h"
#include "proto/bulk_json.h"
#include "proto/limits.h"
#include "proto/macros.h"

EMBED_FILE(linker_program, BUILD_DIR "/linker/linker");

enum { LINKER_SECONDS = 10 };

struct linker {
    struct tool *tool;
    struct error absent; /* why tool is NULL; hex jobs still run */
};

struct linker *linker_create(struct error *err)
{
    static const char *const argv[] = {"snipbench-link", NULL};
    const struct tool_spec spec = {
        .argv = argv,
        .embedded = {(uint8_t *)linker_program, (size_t)(linker_program_end - linker_program)},
        .limits = {.memory_bytes = 3ULL * LIMIT_MEMORY_BYTES,
                   .file_bytes = 2ULL * LIMIT_MEMORY_BYTES,
                   .cpu_seconds = LINKER_SECONDS,
                   .open_files = 1},
        .wall_ms = 3 * LINKER_SECONDS * 1000,
    };
    struct linker *const linker = malloc(sizeof *linker);

    if (linker)
        linker->tool = tool_create(&spec, &linker->absent);
    else
        error_out_of_memory(err);
    return linker;
}

void linker_destroy(struct linker *linker)
{
    if (linker)
        tool_destroy(linker->tool);
    free(linker);
}

/* The next size bytes of rest; NULL if it has fewer. */
static uint8_t *take(struct bytes *rest, uint64_t size)
{
    if (size > rest->size)
        return NULL;
    *rest = (struct bytes){rest->data + size, rest->size - size};
    return rest->data - size;
}

static bool read_relocations(struct bytes *rest, uint64_t count, struct image *out)
{
    const size_t size = count * sizeof *out->relocations;
    const uint8_t *const items = count <= rest->size ? take(rest, size) : NULL;

    if (!items || !(out->relocations = malloc(size + 1)))
        return false;
    memcpy(out->relocations, items, size);
    out->relocation_count = count;
    for (size_t i = 0; i < count; i++) {
        const struct image_relocation *const item = &out->relocations[i];

        if (item->kind > RELOCATION_TABLE || item->size > sizeof(uint64_t) ||
            (i && item->place < item[-1].place))
            return false;
    }
    return true;
}

static bool read_segments(struct bytes *rest, const struct linked_header *header, struct image *out)
{
    static const enum mapping_access access[SEGMENT_COUNT] = {[SEGMENT_CODE] = MAPPING_EXECUTE,
                                                              [SEGMENT_CONSTANTS] = MAPPING_READ,
                                                              [SEGMENT_DATA] = MAPPING_WRITE};
    uint64_t free_address = IMAGE_ADDRESS;

    for (size_t i = 0; i < SEGMENT_COUNT; i++) {
        const struct linked_segment *const segment = &header->segments[i];
        uint8_t *const bytes = take(rest, segment->filled);

        if (!bytes || segment->address < free_address || segment->address > IMAGE_END_ADDRESS ||
            !segment->size || segment->size > IMAGE_END_ADDRESS - segment->address ||
            segment->filled > segment->size ||
            (i != SEGMENT_DATA && segment->filled < segment->size))
            return false;
        out->segments[i] = (struct mapping){segment->address, segment->size, access[i],
                                            .bytes = {bytes, segment->filled}};
        free_address = ROUND_UP(segment->address + segment->size, PAGE_BYTES) + PAGE_BYTES;
    }
    out->thread_pointer = header->thread_pointer;
    return address_within(out->thread_pointer, out->segments[SEGMENT_DATA].address,
                          out->segments[SEGMENT_DATA].size);
}

static bool read_functions(json_t *list, struct image *out)
{
    const struct mapping *const code = &out->segments[SEGMENT_CODE];
    const json_int_t end = (json_int_t)code->address + (json_int_t)code->size;
    json_int_t free_address = (json_int_t)code->address;

    out->functions = calloc(json_array_size(list) + 1, sizeof *out->functions);
    for (size_t i = 0; out->functions && i < json_array_size(list); i++) {
        struct image_function *const function = &out->functions[out->function_count++];
        json_int_t address, size;
        int provided, reachable;

        if (json_unpack(json_array_get(list, i), "[ssIIbb]", &function->name, &function->plain_name,
                        &address, &size, &provided, &reachable) ||
            address < free_address || address > end || size <= 0 || size > end - address)
            return false;
        function->address = (uint64_t)address;
        function->size = (uint32_t)size;
        function->provided = provided;
        function->reachable = reachable;
        free_address = address + size;
    }
    return out->functions != NULL;
}

static int by_undefined_address(const void *a, const void *b)
{
    const struct image_undefined *const first = a, *const second = b;

    return (first->address > second->address) - (first->address < second->address);
}

static bool read_undefined(json_t *list, struct image *out)
{
    out->undefined = calloc(json_array_size(list) + 1, sizeof *out->undefined);
    for (size_t i = 0; out->undefined && i < json_array_size(list); i++) {
        struct image_undefined *const undefined = &out->undefined[out->undefined_count++];
        json_int_t address;

        if (json_unpack(json_array_get(list, i), "[sI]", &undefined->name, &address))
            return false;
        undefined->address = (uint64_t)address;
    }
    /* The addresses wrap round if there are very many. */
    if (out->undefined)
        qsort(out->undefined, out->undefined_count, sizeof *out->undefined, by_undefined_address);
    return out->undefined != NULL;
}

static bool read_listing(const struct bytes *text, struct image *out)
{
    json_t *functions, *undefined, *sections, *symbols, *relocations, *truncated = NULL;
    const char *problem = NULL;
    json_int_t entry = -1;

    out->listing = bulk_json_load((const char *)text->data, text->size, 0, NULL);
    if (json_unpack(out->listing, "{so so s?I s?s s{so so so s?o !}}", "functions", &functions,
                    "undefined", &undefined, "entry", &entry, "problem", &problem, "description",
                    "sections", &sections, "symbols", &symbols, "relocations", &relocations,
                    "truncated", &truncated) ||
        !read_functions(functions, out) || !read_undefined(undefined, out))
        return false;
    out->description = json_object_get(out->listing, "description");
    if ((uint64_t)entry < out->function_count)
        out->entry = &out->functions[entry];
    if (problem)
        error_set(&out->problem, ERROR_INVALID_OBJECT, "%s", problem);
    return out->entry || problem;
}

bool object_read_linked(struct image *image)
{
    struct bytes rest = image->storage;
    struct linked_header header;
    const uint8_t *const first = take(&rest, sizeof header);

    if (!first)
        return false;
    memcpy(&header, first, sizeof header);
    return read_relocations(&rest, header.relocation_count, image) &&
           read_segments(&rest, &header, image) && read_listing(&rest, image);
}

static const char *after(const char *text, const char *mark)
{
    return strncmp(text, mark, strlen(mark)) ? NULL : text + strlen(mark);
}

static bool explain_refusal(const struct tool_result *result, struct error *err)
{
    const char *const message = (const char *)result->messages.data;

    if (after(message, LINKED_INVALID))
        return error_set(err, ERROR_INVALID_OBJECT, "%s", after(message, LINKED_INVALID));
    if (after(message, LINKED_TOO_LARGE))
        return error_set(err, ERROR_LIMIT_EXCEEDED, "%s", after(message, LINKED_TOO_LARGE));
    if (result->end == TOOL_OUT_OF_TIME || result->end == TOOL_OUTPUT_TOO_LARGE)
        return error_set(err, ERROR_LIMIT_EXCEEDED,
                         "the object is too large or too tangled to link in %d s; split it",
                         LINKER_SECONDS);
    if (*message)
        return error_set(err, ERROR_INTERNAL, "the linker failed: %s", message);
    return error_set(err, ERROR_INVALID_OBJECT, "the object is damaged; compile it again");
}

bool object_link(struct linker *linker, const struct bytes *object, const char *symbol,
                 struct image *out, struct error *err)
{
    const size_t name_size = (symbol ? strlen(symbol) : 0) + 1;
    struct tool_result result;

    *out = (struct image){0};
    if (!linker->tool)
        return error_set(err, linker->absent.code, "only hex can be measured here: %s",
                         linker->absent.message);
    uint8_t *const input = malloc(name_size + object->size);
    if (!input)
        return error_out_of_memory(err);
    memcpy(input, symbol ? symbol : "", name_size);
    memcpy(input + name_size, object->data, object->size);
    bool ok = tool_run(linker->tool, input, name_size + object->size, &result, err);
    free(input);
    if (!ok)
        return false;

    out->storage = result.output;
    result.output = (struct bytes){0};
    ok = (result.end == TOOL_SUCCEEDED && object_read_linked(out)) || explain_refusal(&result, err);
    tool_result_free(&result);
    return ok;
}
