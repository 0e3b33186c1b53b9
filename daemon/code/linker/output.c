/* Writes what linked.h describes. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/code/linker/program.h"
#include "proto/limits.h"
#include "proto/macros.h"

/* A name can be any bytes, of any length. */
static json_t *text_json(const char *text)
{
    const size_t length = strnlen(text, LIMIT_NAME_BYTES);
    json_t *const json = json_stringn(text, length);
    char plain[LIMIT_NAME_BYTES];

    if (json)
        return json;
    for (size_t i = 0; i < length; i++)
        plain[i] = (char)(text[i] & 0x80 ? '?' : text[i]);
    return json_stringn(plain, length);
}

static json_t *list_functions(const struct program *program, json_t **entry)
{
    json_t *const list = json_array();

    for (size_t i = 0; i < program->piece_count; i++) {
        const struct piece *const piece = &program->pieces[i];

        if (!section_is_code(piece->section) || !(piece->symbol || piece->reached))
            continue;
        const char *const name = piece->symbol
                                     ? piece->symbol->name
                                     : format_text("%.200s+0x%lx", piece->section->name,
                                                   piece->address - piece->section->address);
        if (piece->symbol && piece->symbol == program->entry)
            *entry = json_integer((json_int_t)json_array_size(list));
        json_array_append_new(list,
                              json_pack("[ooIIbb]", text_json(name), text_json(names_plain(name)),
                                        (json_int_t)piece->address, (json_int_t)piece->size,
                                        piece->provided, piece->reached));
    }
    return list;
}

static json_t *list_undefined(const struct unit *unit)
{
    json_t *const list = json_array();

    for (size_t i = 0; i < unit->symbol_count; i++)
        if (unit->symbols[i].missing && !symbol_is(&unit->symbols[i], STT_SECTION))
            json_array_append_new(list,
                                  json_pack("[oI]", text_json(names_plain(unit->symbols[i].name)),
                                            (json_int_t)unit->symbols[i].address));
    return list;
}

/* False, and notes that, once a list of the description is full. */
static bool has_room(json_t *description, const json_t *list)
{
    if (json_array_size(list) < LIMIT_LISTED_SYMBOLS)
        return true;
    json_object_set_new(description, "truncated", json_true());
    return false;
}

static json_t *describe_section(const struct section *section)
{
    static const char *const access[SEGMENT_COUNT] = {
        [SEGMENT_CODE] = "execute", [SEGMENT_CONSTANTS] = "read", [SEGMENT_DATA] = "read_write"};
    const json_int_t size = (json_int_t)section->header.sh_size;

    return json_pack("{so sI sI sI ss}", "name", text_json(section->name), "size", size,
                     "alignment", (json_int_t)MAX_OF(section->header.sh_addralign, 1), "zeroed",
                     section->bytes ? 0 : size, "access", access[section->segment]);
}

static const char *kind_of(const struct symbol *symbol)
{
    if (symbol->entry.st_shndx == SHN_UNDEF)
        return symbol->provided ? "provided" : "undefined";
    if (symbol->entry.st_shndx == SHN_COMMON)
        return "common";
    if (symbol_is(symbol, STT_TLS))
        return "thread_local";
    return names_is_function(symbol) || symbol_is(symbol, STT_GNU_IFUNC) ? "function"
           : symbol_is(symbol, STT_OBJECT)                               ? "data"
                                                                         : "label";
}

static json_t *describe_symbol(const struct symbol *symbol)
{
    const char *const plain = names_plain(symbol->name);
    const struct section *const section = symbol->section;

    return json_pack("{so so* ss ss so* so* sI}", "name", text_json(symbol->name), "demangled",
                     plain == symbol->name ? NULL : text_json(plain), "kind", kind_of(symbol),
                     "binding",
                     symbol_is_local(symbol)                           ? "local"
                     : GELF_ST_BIND(symbol->entry.st_info) == STB_WEAK ? "weak"
                                                                       : "global",
                     "section", section ? text_json(section->name) : NULL, "offset",
                     section ? json_integer((json_int_t)symbol->entry.st_value) : NULL, "size",
                     (json_int_t)symbol->entry.st_size);
}

static bool is_worth_listing(const struct symbol *symbol)
{
    return *symbol->name && !symbol_is(symbol, STT_SECTION) && !symbol_is(symbol, STT_FILE) &&
           strncmp(symbol->name, ".L", 2) != 0 && (!symbol->section || symbol->section->loaded);
}

static json_t *describe_relocation(const struct unit *unit, const struct section *section,
                                   const GElf_Rela *entry)
{
    const size_t index = GELF_R_SYM(entry->r_info);

    return json_pack("{so sI ss so sI}", "section", text_json(section->name), "offset",
                     (json_int_t)entry->r_offset, "type",
                     relocate_type_name((uint32_t)GELF_R_TYPE(entry->r_info)), "symbol",
                     text_json(index < unit->symbol_count ? unit->symbols[index].name : ""),
                     "addend", (json_int_t)entry->r_addend);
}

static json_t *describe(const struct unit *unit)
{
    json_t *const sections = json_array(), *const symbols = json_array();
    json_t *const relocations = json_array();
    json_t *const description = json_pack("{so so so}", "sections", sections, "symbols", symbols,
                                          "relocations", relocations);
    GElf_Rela entry;

    for (const struct section *at = unit->sections; at < unit->sections + unit->section_count;
         at++) {
        if (at->loaded && at->header.sh_size && has_room(description, sections))
            json_array_append_new(sections, describe_section(at));
        for (int i = 0;
             gelf_getrela(at->relocations, i, &entry) && has_room(description, relocations); i++)
            json_array_append_new(relocations, describe_relocation(unit, at, &entry));
    }
    for (size_t i = 0; i < unit->symbol_count; i++)
        if (is_worth_listing(&unit->symbols[i]) && has_room(description, symbols))
            json_array_append_new(symbols, describe_symbol(&unit->symbols[i]));
    return description;
}

/* To a file in memory, which takes it whole or not at all. */
static void write_all(int descriptor, const void *bytes, size_t size)
{
    if (write(descriptor, bytes, size) != (ssize_t)size)
        exit(EXIT_FAILURE);
}

void output_write(const struct program *program, int descriptor)
{
    const struct unit *const unit = &program->units[UNIT_OBJECT];
    struct linked_header header = program->header;
    json_t *entry = NULL;
    json_t *const functions = list_functions(program, &entry);
    json_t *const listing = json_pack("{so so* so so* so}", "functions", functions, "entry", entry,
                                      "undefined", list_undefined(unit), "problem",
                                      program->problem ? text_json(program->problem) : NULL,
                                      "description", describe(unit));
    const char *const text = json_dumps(listing, JSON_COMPACT);
    struct image_relocation *const relocations =
        allocate(program->reference_count, sizeof *relocations);

    if (!text)
        exit(EXIT_FAILURE);
    header.relocation_count = program->reference_count;
    for (size_t i = 0; i < program->reference_count; i++)
        relocations[i] = program->references[i].relocation;
    write_all(descriptor, &header, sizeof header);
    write_all(descriptor, relocations, program->reference_count * sizeof *relocations);
    for (size_t i = 0; i < SEGMENT_COUNT; i++)
        write_all(descriptor, program->bytes[i], header.segments[i].filled);
    write_all(descriptor, text, strlen(text));
}
