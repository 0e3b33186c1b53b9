/* Without -ffunction-sections and -fdata-sections, one section holds many unrelated things. */
#include <stdlib.h>

#include "daemon/code/linker/program.h"
#include "daemon/measure/address_map.h"
#include "proto/macros.h"

static uint64_t end_of(const struct section *section)
{
    return section->address + section->header.sh_size;
}

static void add(struct program *program, struct piece piece)
{
    program->pieces[program->piece_count++] = piece;
}

/* A size of 0 reaches to the next piece. Each piece is followed by the start of a nameless one. */
static void add_symbol(struct program *program, const struct symbol *symbol, bool provided)
{
    const struct section *const section = symbol->section;
    const uint64_t size = symbol->entry.st_size;

    if (symbol->entry.st_shndx == SHN_COMMON && size)
        add(program, (struct piece){symbol->address, size, .symbol = symbol});
    if (!section || !section->loaded || symbol->missing ||
        symbol->entry.st_value >= section->header.sh_size ||
        !(section_is_code(section) ? names_is_function(symbol) : size > 0))
        return;
    const uint64_t room = end_of(section) - symbol->address;
    add(program,
        (struct piece){symbol->address, MIN_OF(size, room), section, symbol, .provided = provided});
    if (size && size < room)
        add(program, (struct piece){symbol->address + size, 0, section, .provided = provided});
}

/* Whatever code points at in nameless data starts something: a constant, a string or a table. */
static void add_referent(struct program *program, const struct reference *reference)
{
    const struct section *const section = reference->symbol->section;

    if (reference->relocation.place < program->header.segments[SEGMENT_CONSTANTS].address &&
        section && section->loaded && !section_is_code(section) &&
        address_within(reference->referent, section->address, section->header.sh_size))
        add(program, (struct piece){reference->referent, 0, .section = section});
}

/* Of those at one address, the first is kept. */
static int rank(const struct piece *piece, const struct program *program)
{
    if (!piece->symbol)
        return 3;
    return piece->symbol == program->entry ? 0 : 1 + symbol_is_local(piece->symbol);
}

static int by_address(const void *a, const void *b, void *program)
{
    const struct piece *const first = a, *const second = b;

    if (first->address != second->address)
        return first->address < second->address ? -1 : 1;
    return rank(first, program) - rank(second, program);
}

static void settle_sizes(struct program *program)
{
    struct piece *const pieces = program->pieces;
    size_t count = 0;

    for (size_t i = 0; i < program->piece_count; i++) {
        const struct piece *const last = count ? &pieces[count - 1] : NULL;

        if (!last || (pieces[i].address > last->address &&
                      (pieces[i].symbol || pieces[i].address >= last->address + last->size)))
            pieces[count++] = pieces[i];
    }
    for (struct piece *piece = pieces; piece < pieces + count; piece++) {
        if (!piece->size)
            piece->size = end_of(piece->section) - piece->address;
        if (piece + 1 < pieces + count)
            piece->size = MIN_OF(piece->size, piece[1].address - piece->address);
    }
    program->piece_count = count;
}

/* An entry is `target - table`, which as writes as `target + (place - table) - place`. */
static void resolve_table_entry(const struct program *program, struct reference *reference)
{
    struct image_relocation *const relocation = &reference->relocation;
    const struct piece *const table = pieces_at(program, relocation->place);
    const struct symbol *const symbol = reference->symbol;

    if (!table || !symbol->section)
        return;
    const uint64_t target = relocation->target - (relocation->place - table->address);
    if (symbol_is(symbol, STT_SECTION)
            ? address_within(target, symbol->section->address, symbol->section->header.sh_size + 1)
            : target == symbol->address)
        relocation->target = reference->referent = target;
}

void pieces_find(struct program *program)
{
    size_t most = program->reference_count;

    for (size_t i = 0; i < UNIT_COUNT; i++)
        most += program->units[i].section_count + 2 * program->units[i].symbol_count;
    program->pieces = allocate(most, sizeof *program->pieces);
    for (size_t i = 0; i < UNIT_COUNT; i++) {
        const struct unit *const unit = &program->units[i];

        for (const struct section *at = unit->sections; at < unit->sections + unit->section_count;
             at++)
            if (at->loaded && at->header.sh_size)
                add(program, (struct piece){at->address, 0, at, .provided = i == UNIT_PROVIDED});
        for (size_t k = 0; k < unit->symbol_count; k++)
            add_symbol(program, &unit->symbols[k], i == UNIT_PROVIDED);
    }
    for (size_t i = 0; i < program->reference_count; i++)
        add_referent(program, &program->references[i]);
    qsort_r(program->pieces, program->piece_count, sizeof *program->pieces, by_address, program);
    settle_sizes(program);

    for (size_t i = 0; i < program->reference_count; i++)
        if (program->references[i].relocation.kind == RELOCATION_TABLE)
            resolve_table_entry(program, &program->references[i]);
}

static int by_range(const void *key, const void *item)
{
    const uint64_t address = *(const uint64_t *)key;
    const struct piece *const piece = item;

    return address < piece->address ? -1 : address - piece->address >= piece->size;
}

struct piece *pieces_at(const struct program *program, uint64_t address)
{
    return bsearch(&address, program->pieces, program->piece_count, sizeof *program->pieces,
                   by_range);
}
