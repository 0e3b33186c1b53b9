/* Applies the relocations. No instruction is rewritten, so code that was compiled to go through the
 * GOT still does, as in a shared library; a call within the object needs no PLT. */
#include <stdlib.h>
#include <string.h>

#include "daemon/code/linker/program.h"
#include "proto/macros.h"

/* A field holds its target, plus the addend, less its base. */
enum target {
    TO_SYMBOL,
    TO_SIZE,
    TO_GOT,
    TO_SLOT,
    TO_THREAD_OFFSET_SLOT,
    TO_THREAD_INDEX_SLOT,
    TO_THREAD_POINTER_SLOT
};
enum base { FROM_ZERO, FROM_PLACE, FROM_GOT, FROM_THREAD_POINTER };

struct rule {
    const char *name;
    uint8_t size; /* 0 for a type that is not applied */
    enum target target;
    enum base base;
};

#define RULE(type, ...) [R_X86_64_##type] = {"R_X86_64_" #type, __VA_ARGS__}

/* There is one thread and one module, whose block is taken to start at the thread pointer. */
static const struct rule rules[] = {
    RULE(64, 8, TO_SYMBOL, FROM_ZERO),
    RULE(32, 4, TO_SYMBOL, FROM_ZERO),
    RULE(32S, 4, TO_SYMBOL, FROM_ZERO),
    RULE(16, 2, TO_SYMBOL, FROM_ZERO),
    RULE(8, 1, TO_SYMBOL, FROM_ZERO),
    RULE(PC64, 8, TO_SYMBOL, FROM_PLACE),
    RULE(PC32, 4, TO_SYMBOL, FROM_PLACE),
    RULE(PC16, 2, TO_SYMBOL, FROM_PLACE),
    RULE(PC8, 1, TO_SYMBOL, FROM_PLACE),
    RULE(PLT32, 4, TO_SYMBOL, FROM_PLACE),
    RULE(PLTOFF64, 8, TO_SYMBOL, FROM_GOT),
    RULE(GOTOFF64, 8, TO_SYMBOL, FROM_GOT),
    RULE(GOTPC32, 4, TO_GOT, FROM_PLACE),
    RULE(GOTPC64, 8, TO_GOT, FROM_PLACE),
    RULE(GOT32, 4, TO_SLOT, FROM_GOT),
    RULE(GOT64, 8, TO_SLOT, FROM_GOT),
    RULE(GOTPLT64, 8, TO_SLOT, FROM_GOT),
    RULE(GOTPCREL, 4, TO_SLOT, FROM_PLACE),
    RULE(GOTPCRELX, 4, TO_SLOT, FROM_PLACE),
    RULE(REX_GOTPCRELX, 4, TO_SLOT, FROM_PLACE),
    RULE(GOTPCREL64, 8, TO_SLOT, FROM_PLACE),
    RULE(SIZE32, 4, TO_SIZE, FROM_ZERO),
    RULE(SIZE64, 8, TO_SIZE, FROM_ZERO),
    RULE(TPOFF32, 4, TO_SYMBOL, FROM_THREAD_POINTER),
    RULE(TPOFF64, 8, TO_SYMBOL, FROM_THREAD_POINTER),
    RULE(DTPOFF32, 4, TO_SYMBOL, FROM_THREAD_POINTER),
    RULE(DTPOFF64, 8, TO_SYMBOL, FROM_THREAD_POINTER),
    RULE(GOTTPOFF, 4, TO_THREAD_OFFSET_SLOT, FROM_PLACE),
    RULE(TLSGD, 4, TO_THREAD_INDEX_SLOT, FROM_PLACE),
    RULE(TLSLD, 4, TO_THREAD_POINTER_SLOT, FROM_PLACE),
    RULE(GOTPC32_TLSDESC, .size = 0),
    RULE(TLSDESC_CALL, .size = 0),
    RULE(NONE, .size = 0),
};

enum { SLOT_BYTES = 8, INDEX_BYTES = 16 /* a module, then an offset */ };

static struct rule rule_for(uint32_t type)
{
    return type < COUNT_OF(rules) ? rules[type] : (struct rule){0};
}

const char *relocate_type_name(uint32_t type)
{
    return rule_for(type).name ? rule_for(type).name : format_text("type %u", type);
}

uint64_t relocate_got_bytes(const struct unit *unit)
{
    uint64_t size = 0;
    GElf_Rela entry;

    for (size_t i = 0; i < unit->section_count; i++)
        for (int k = 0; gelf_getrela(unit->sections[i].relocations, k, &entry); k++)
            if (rule_for((uint32_t)GELF_R_TYPE(entry.r_info)).target >= TO_SLOT)
                size += INDEX_BYTES;
    return size;
}

static uint64_t add_slot(struct program *program, uint64_t size, uint64_t last_value)
{
    program->free_slot += size;
    memcpy(place_bytes_at(program, program->free_slot - SLOT_BYTES), &last_value, SLOT_BYTES);
    return program->free_slot - size;
}

static uint64_t slot_of(struct program *program, struct symbol *symbol, enum slot_kind kind)
{
    const uint64_t base = kind == SLOT_ADDRESS ? 0 : program->header.thread_pointer;

    if (symbol->slots[kind])
        return symbol->slots[kind];
    symbol->slots[kind] = add_slot(program, kind == SLOT_THREAD_INDEX ? INDEX_BYTES : SLOT_BYTES,
                                   symbol->address - base);
    if (kind == SLOT_ADDRESS)
        program->references[program->reference_count++] = (struct reference){
            {symbol->slots[kind], symbol->address, RELOCATION_ABSOLUTE, SLOT_BYTES},
            symbol,
            .referent = symbol->address};
    return symbol->slots[kind];
}

static uint64_t target_of(struct program *program, enum target target, struct symbol *symbol)
{
    switch (target) {
    case TO_SIZE:
        return symbol->entry.st_size;
    case TO_GOT:
        return program->got_address;
    case TO_SLOT:
        return slot_of(program, symbol, SLOT_ADDRESS);
    case TO_THREAD_OFFSET_SLOT:
        return slot_of(program, symbol, SLOT_THREAD_OFFSET);
    case TO_THREAD_INDEX_SLOT:
        return slot_of(program, symbol, SLOT_THREAD_INDEX);
    case TO_THREAD_POINTER_SLOT:
        return add_slot(program, INDEX_BYTES, 0);
    default:
        return symbol->address;
    }
}

static bool fits(uint64_t value, uint32_t type, uint8_t size)
{
    const int64_t half = size < 8 ? INT64_C(1) << (8 * size - 1) : 0;
    const bool is_unsigned = type == R_X86_64_32 || type == R_X86_64_16 || type == R_X86_64_8;

    return !half || ((int64_t)value >= -half && (int64_t)value < (is_unsigned ? 2 : 1) * half);
}

static void apply(struct program *program, const struct section *section, const GElf_Rela *entry,
                  struct symbol *symbol)
{
    const uint32_t type = (uint32_t)GELF_R_TYPE(entry->r_info);
    const struct rule rule = rule_for(type);
    const uint64_t place = section->address + entry->r_offset;
    const uint64_t bases[] = {[FROM_PLACE] = place,
                              [FROM_GOT] = program->got_address,
                              [FROM_THREAD_POINTER] = program->header.thread_pointer};
    const uint64_t sum = target_of(program, rule.target, symbol) + (uint64_t)entry->r_addend;
    const uint64_t value = sum - bases[rule.base];
    const enum image_relocation_kind kind = rule.base != FROM_PLACE    ? RELOCATION_ABSOLUTE
                                            : section_is_code(section) ? RELOCATION_RELATIVE
                                                                       : RELOCATION_TABLE;
    /* An instruction counts from its end, which is mostly that of the field. */
    const uint64_t target = sum + (kind == RELOCATION_RELATIVE ? rule.size : 0);
    const bool by_section = symbol_is(symbol, STT_SECTION) && rule.target == TO_SYMBOL;
    const bool applies = rule.size && fits(value, type, rule.size);

    if (applies)
        memcpy(place_bytes_at(program, place), &value, rule.size);
    program->references[program->reference_count++] =
        (struct reference){{place, target, kind, rule.size},
                           symbol,
                           by_section ? target : symbol->address,
                           applies ? 0 : type};
}

static void relocate_section(struct program *program, const struct unit *unit,
                             const struct section *section)
{
    const uint64_t size = section->bytes ? section->header.sh_size : 0;
    GElf_Rela entry;

    for (int i = 0; gelf_getrela(section->relocations, i, &entry); i++) {
        const uint32_t type = (uint32_t)GELF_R_TYPE(entry.r_info);

        if (type == R_X86_64_NONE)
            continue;
        if (GELF_R_SYM(entry.r_info) >= unit->symbol_count || entry.r_offset > size ||
            rule_for(type).size > size - entry.r_offset)
            refuse("the object is damaged: a relocation of %.100s is out of bounds; compile it "
                   "again",
                   section->name);
        apply(program, section, &entry, &unit->symbols[GELF_R_SYM(entry.r_info)]);
    }
}

static int by_place(const void *a, const void *b)
{
    const uint64_t first = ((const struct reference *)a)->relocation.place;
    const uint64_t second = ((const struct reference *)b)->relocation.place;

    return (first > second) - (first < second);
}

void relocate_units(struct program *program)
{
    size_t most = 0;

    for (const struct unit *unit = program->units; unit < program->units + UNIT_COUNT; unit++) {
        most += unit->symbol_count; /* for their slots */
        for (size_t i = 0; i < unit->section_count; i++)
            if (unit->sections[i].relocations)
                most += unit->sections[i].relocations->d_size / sizeof(Elf64_Rela);
    }
    program->references = allocate(most, sizeof *program->references);
    for (const struct unit *unit = program->units; unit < program->units + UNIT_COUNT; unit++)
        for (size_t i = 0; i < unit->section_count; i++)
            relocate_section(program, unit, &unit->sections[i]);
    qsort(program->references, program->reference_count, sizeof *program->references, by_place);
}
