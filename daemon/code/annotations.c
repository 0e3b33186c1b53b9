#include "daemon/code/annotations.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"
#include "proto/spelling.h"

#define PREFIX "LLVM-EXEGESIS"

enum { MOST_ARGUMENTS = 3, LONGEST_NAME = 40, RDI = 7, NOT_MAPPED = -1 };

struct definition {
    char *name;
    struct memory_region region;
    int32_t first_map; /* index in the snippet's regions, or NOT_MAPPED */
};

struct state {
    struct snippet *snippet;
    /* What the job's own fields gave. Its registers and regions come first in the snippet. */
    size_t own_registers, own_regions;
    uint64_t own_code_address;
    struct definition *definitions;
    size_t definition_count;
};

static bool parse_decimal(const char *word, uint64_t *out, struct error *err)
{
    struct number number;

    if (!strncasecmp(word, "0x", 2))
        return number_parse_hex(word, &number, err) && number_to_address(&number, out, err);
    errno = 0;
    *out = strtoull(word, NULL, 10);
    if (errno || word[strspn(word, "0123456789")])
        return error_set(err, ERROR_INVALID, "\"%.40s\" is not a decimal number; hex needs 0x here",
                         word);
    return true;
}

/* From the digits given: 80 fills a vector with ones, 080 does not. */
static void extend_sign(struct number *number, size_t size)
{
    const size_t top = number->digits - 1;

    if (number->digits >= 2 * size || !(number->magnitude[top / 2] >> top % 2 * 4 & 8))
        return;
    for (size_t digit = number->digits; digit < 2 * size; digit++)
        number->magnitude[digit / 2] |= (uint8_t)(0xf << digit % 2 * 4);
}

static bool define_register(struct state *state, char *const *words, struct error *err)
{
    struct register_set *const set = &state->snippet->registers;
    struct register_value value;
    struct number number;

    if (!register_lookup(words[0], &value, err) || !number_parse_hex(words[1], &number, err))
        return false;
    if (value.class == REGISTER_VECTOR || value.class == REGISTER_MMX)
        extend_sign(&number, value.size);
    if (!register_assign(words[0], &number, &value, err))
        return false;
    const struct register_value *const old = registers_find(set, value.class, value.index);

    if (old && !memcmp(old->bytes, value.bytes, sizeof value.bytes))
        return true;
    if (old && old < set->items + state->own_registers)
        return error_set(err, ERROR_INVALID,
                         "the job's registers give %s another value; remove one of the two",
                         words[0]);
    return registers_add(set, &value, err);
}

static bool mark_live(struct state *state, char *const *words, struct error *err)
{
    struct register_value value;

    if (!register_lookup(words[0], &value, err))
        return false;
    if (value.class == REGISTER_GENERAL && value.index == RDI)
        state->snippet->scratch_in_rdi = true;
    return true;
}

static struct definition *find_definition(const struct state *state, const char *name)
{
    for (size_t i = 0; i < state->definition_count; i++)
        if (!strcmp(state->definitions[i].name, name))
            return &state->definitions[i];
    return NULL;
}

/* A number of any length, as little-endian bytes. */
static bool parse_pattern(const char *word, struct bytes *out, struct error *err)
{
    const char *const digits = strncasecmp(word, "0x", 2) ? word : word + 2;

    if (!*digits || digits[strspn(digits, "0123456789abcdefABCDEF")])
        return error_set(err, ERROR_INVALID, "\"%.40s\" is not a hex number", word);
    if (!hex_parse_bytes(digits, out, err))
        return false;
    for (size_t low = 0, high = out->size - 1; low < high; low++, high--) {
        const uint8_t byte = out->data[low];

        out->data[low] = out->data[high];
        out->data[high] = byte;
    }
    return true;
}

static bool define_memory(struct state *state, char *const *words, struct error *err)
{
    if (find_definition(state, words[0]))
        return error_set(err, ERROR_INVALID, "\"%.40s\" is already defined; choose another name",
                         words[0]);
    if (state->definition_count == LIMIT_MEMORY_REGIONS)
        return error_set(err, ERROR_TOO_LARGE, "a job has at most %d definitions",
                         LIMIT_MEMORY_REGIONS);
    struct definition *const all =
        reallocarray(state->definitions, state->definition_count + 1, sizeof *all);
    if (!all)
        return error_out_of_memory(err);
    state->definitions = all;
    struct definition *const definition = &all[state->definition_count++];
    struct memory_region *const region = &definition->region;

    *definition = (struct definition){.name = strdup(words[0]), .first_map = NOT_MAPPED};
    if (!definition->name)
        return error_out_of_memory(err);
    if (!parse_decimal(words[1], &region->size, err) ||
        !parse_pattern(words[2], &region->fill, err))
        return false;
    if (region->fill.size > region->size)
        return error_set(err, ERROR_INVALID, "the value's %zu bytes do not fit in a size of %lu",
                         region->fill.size, region->size);
    return true;
}

static bool map_memory(struct state *state, char *const *words, struct error *err)
{
    struct memory_map *const map = &state->snippet->memory;
    struct definition *const definition = find_definition(state, words[0]);
    if (!definition)
        return error_set(err, ERROR_INVALID, "no MEM-DEF above this line defines \"%.40s\"",
                         words[0]);
    struct memory_region region = definition->region;

    if (!parse_decimal(words[1], &region.address, err))
        return false;
    if (region.address % MEMORY_PAGE_BYTES)
        return error_set(
            err, ERROR_INVALID,
            "%lu is not a multiple of 4096; the address is decimal unless it starts with 0x",
            region.address);
    if (definition->first_map == NOT_MAPPED)
        definition->first_map = (int32_t)map->count;
    region.backing = (uint32_t)definition->first_map;
    state->snippet->fixed_memory = true;
    if (memory_map_add(map, &region, err))
        return true;
    return state->own_regions &&
           error_set(err, err->code, "%s (the job's own memory counts too)", err->message);
}

static bool fix_code_address(struct state *state, char *const *words, struct error *err)
{
    uint64_t *const fixed = &state->snippet->controls.code_address;
    struct number number;
    uint64_t address;

    if (!number_parse_hex(words[0], &number, err) || !number_to_address(&number, &address, err) ||
        !memory_check_code_address(address, err))
        return false;
    if (*fixed && *fixed != address)
        return error_set(err, ERROR_INVALID, "%s puts the code at 0x%lx; remove one of the two",
                         state->own_code_address ? "the job's code_address" : "an earlier line",
                         *fixed);
    *fixed = address;
    return true;
}

/* Our loop takes no register, so there is nothing to move. */
static bool check_loop_register(struct state *state, char *const *words, struct error *err)
{
    struct register_value value;

    (void)state;
    if (!register_lookup(words[0], &value, err) || value.class != REGISTER_GENERAL)
        return error_set(err, ERROR_INVALID, "\"%.24s\" is not a general register such as R8",
                         words[0]);
    return true;
}

static const struct annotation {
    const char *name;
    size_t argument_count;
    const char *example;
    bool (*apply)(struct state *state, char *const *words, struct error *err);
} annotations[] = {
    {PREFIX "-DEFREG", 2, "RAX 1f", define_register},
    {PREFIX "-LIVEIN", 1, "RDI", mark_live},
    {PREFIX "-MEM-DEF", 3, "table 4096 a5", define_memory},
    {PREFIX "-MEM-MAP", 2, "table 196608", map_memory},
    {PREFIX "-SNIPPET-ADDRESS", 1, "4000000", fix_code_address},
    {PREFIX "-LOOP-REGISTER", 1, "R8", check_loop_register},
};

/* Sets out to NULL for an ordinary comment. Fails for a misspelt annotation. */
static bool recognise(const struct text_piece *comment, const struct annotation **out,
                      struct error *err)
{
    const size_t length = strcspn(comment->text, " \t");
    char word[LONGEST_NAME + 1] = "";
    struct spelling search = {.typed = word};

    *out = NULL;
    if (length < strlen(PREFIX))
        return true;
    for (size_t i = 0; i < MIN_OF(length, LONGEST_NAME); i++)
        word[i] = (char)(comment->text[i] == '_' ? '-' : comment->text[i]);
    for (size_t i = 0; i < COUNT_OF(annotations); i++) {
        if (!strcasecmp(word, annotations[i].name)) {
            *out = &annotations[i];
            return true;
        }
    }
    if (!strcasestr(word, "llvm") && !strcasestr(word, "exegesis"))
        return true;
    for (size_t i = 0; i < COUNT_OF(annotations); i++)
        spelling_offer(&search, annotations[i].name);
    if (search.nearest && search.distance <= 2)
        return text_error(err, comment->line, "unknown annotation %s; did you mean %s?", word,
                          search.nearest);
    if (!strncmp(word, PREFIX, strlen(PREFIX)))
        return text_error(err, comment->line,
                          "unknown annotation %s; after " PREFIX "- comes DEFREG, LIVEIN, MEM-DEF, "
                          "MEM-MAP, SNIPPET-ADDRESS or LOOP-REGISTER",
                          word);
    return true;
}

static bool apply(struct state *state, const struct annotation *annotation,
                  const struct text_piece *comment, struct error *err)
{
    const char *const arguments = comment->text + strlen(annotation->name);
    char *const copy = strndup(arguments, strcspn(arguments, "#"));
    char *words[MOST_ARGUMENTS + 1], *rest = copy;
    size_t count = 0;

    if (!copy)
        return error_out_of_memory(err);
    while (count < COUNT_OF(words) && (words[count] = strtok_r(rest, " \t", &rest)))
        count++;
    const bool ok =
        count == annotation->argument_count
            ? annotation->apply(state, words, err)
            : error_set(err, ERROR_INVALID, "expected %zu value%s, as in \"%s\"",
                        annotation->argument_count, annotation->argument_count == 1 ? "" : "s",
                        annotation->example);

    free(copy);
    if (ok || err->code == ERROR_INTERNAL)
        return ok;
    const bool too_large = err->code == ERROR_TOO_LARGE;

    text_error(err, comment->line, "%s: %s", annotation->name, err->message);
    if (too_large)
        err->code = ERROR_LIMIT_EXCEEDED;
    return false;
}

bool annotations_apply(const struct text *text, struct snippet *snippet, struct error *err)
{
    struct state state = {.snippet = snippet,
                          .own_registers = snippet->registers.count,
                          .own_regions = snippet->memory.count,
                          .own_code_address = snippet->controls.code_address};
    bool ok = true;

    for (size_t i = 0; ok && i < text->comments.count; i++) {
        const struct text_piece *const comment = &text->comments.items[i];
        const struct annotation *annotation;

        ok = recognise(comment, &annotation, err) &&
             (!annotation || apply(&state, annotation, comment, err));
    }
    for (size_t i = 0; i < state.definition_count; i++) {
        free(state.definitions[i].name);
        free(state.definitions[i].region.fill.data);
    }
    free(state.definitions);
    return ok;
}

bool annotations_refuse(const struct text *text, const char *cure, struct error *err)
{
    for (size_t i = 0; i < text->comments.count; i++) {
        const struct annotation *annotation;

        if (!recognise(&text->comments.items[i], &annotation, err))
            return false;
        if (annotation)
            return text_error(err, text->comments.items[i].line, "%s has no effect here; %s",
                              annotation->name, cure);
    }
    return true;
}
