/* Lays the sections out in three segments, and resolves the symbols. */
#include <string.h>

#include "daemon/code/linker/program.h"
#include "daemon/measure/address_map.h"
#include "proto/limits.h"
#include "proto/macros.h"

/* The thread's control block, at the FS base: its own address, and the stack protector's value. */
enum { CONTROL_BLOCK_BYTES = 64, CANARY_OFFSET = 0x28, INT3 = 0xcc };
#define CANARY 0x5bd1e9955bd1e900ULL

enum kind { KIND_PLAIN, KIND_ZEROES, KIND_THREAD };

static uint64_t reserve(uint64_t *cursor, uint64_t size, uint64_t alignment)
{
    if (alignment & (alignment - 1))
        refuse("the object is damaged: an alignment is no power of two; compile it again");
    const bool fits = size <= LIMIT_MEMORY_BYTES && alignment <= LIMIT_MEMORY_BYTES;
    const uint64_t address = fits ? ROUND_UP(*cursor, MAX_OF(alignment, 1)) : 0;

    /* Half of the room beyond the limit is for what we add. */
    if (!fits || address + size > (IMAGE_ADDRESS + LIMIT_MEMORY_BYTES + IMAGE_END_ADDRESS) / 2)
        refuse_size("the object's code and data take", LIMIT_MEMORY_BYTES >> 20);
    *cursor = address + size;
    return address;
}

static enum kind kind_of(const struct section *section)
{
    if (section->header.sh_flags & SHF_TLS)
        return KIND_THREAD;
    return section->segment == SEGMENT_DATA && !section->bytes ? KIND_ZEROES : KIND_PLAIN;
}

static void place_sections(struct program *program, enum image_segment segment, enum kind kind,
                           uint64_t *cursor)
{
    for (struct unit *unit = program->units; unit < program->units + UNIT_COUNT; unit++) {
        for (size_t i = 0; i < unit->section_count; i++) {
            struct section *const section = &unit->sections[i];

            if (section->loaded && section->segment == segment && kind_of(section) == kind)
                section->address =
                    reserve(cursor, section->header.sh_size, section->header.sh_addralign);
        }
    }
}

static void place_zeroes(struct program *program, uint64_t *cursor)
{
    const struct unit *const unit = &program->units[UNIT_OBJECT];

    place_sections(program, SEGMENT_DATA, KIND_ZEROES, cursor);
    for (struct symbol *symbol = unit->symbols; symbol < unit->symbols + unit->symbol_count;
         symbol++)
        if (symbol->entry.st_shndx == SHN_COMMON)
            symbol->address = reserve(cursor, symbol->entry.st_size, symbol->entry.st_value);
}

static void place_segment(struct program *program, enum image_segment index, uint64_t *cursor)
{
    struct linked_segment *const segment = &program->header.segments[index];

    segment->address = *cursor;
    place_sections(program, index, KIND_PLAIN, cursor);
    if (index == SEGMENT_CONSTANTS) {
        const uint64_t size = relocate_got_bytes(&program->units[UNIT_OBJECT]) +
                              relocate_got_bytes(&program->units[UNIT_PROVIDED]);
        program->got_address = program->free_slot = reserve(cursor, size + 8, 8);
    } else if (index == SEGMENT_DATA) {
        place_sections(program, index, KIND_THREAD, cursor);
        program->header.thread_pointer = reserve(cursor, CONTROL_BLOCK_BYTES, LINE_BYTES);
    }
    segment->filled = *cursor - segment->address;
    if (index == SEGMENT_DATA)
        place_zeroes(program, cursor);
    segment->size = *cursor - segment->address;
    *cursor = ROUND_UP(*cursor, PAGE_BYTES) + PAGE_BYTES;

    program->bytes[index] = allocate(segment->filled, 1);
    if (index == SEGMENT_CODE)
        memset(program->bytes[index], INT3, segment->filled);
}

uint8_t *place_bytes_at(const struct program *program, uint64_t address)
{
    enum image_segment index = SEGMENT_DATA;

    while (address < program->header.segments[index].address)
        index--;
    return program->bytes[index] + (address - program->header.segments[index].address);
}

/* Prefers "memcpy.plt" to "memcpy". */
static const struct symbol *find_provided(const struct program *program, const char *name)
{
    const struct unit *const unit = &program->units[UNIT_PROVIDED];
    const size_t length = strnlen(name, LIMIT_NAME_BYTES);
    const struct symbol *found = NULL;

    for (const struct symbol *ours = unit->symbols; ours < unit->symbols + unit->symbol_count;
         ours++) {
        if (!ours->section || symbol_is_local(ours) || strncmp(ours->name, name, length) != 0)
            continue;
        if (!strcmp(ours->name + length, ".plt") || (!found && !ours->name[length]))
            found = ours;
    }
    return found;
}

static void resolve(const struct program *program, struct symbol *symbol, uint64_t *missing_count)
{
    const bool undefined = symbol->entry.st_shndx == SHN_UNDEF && *symbol->name;
    const struct symbol *const ours = undefined ? find_provided(program, symbol->name) : NULL;
    const uint64_t room = (IMAGE_SPARE_ADDRESS - IMAGE_UNDEFINED_ADDRESS) / IMAGE_UNDEFINED_STEP;

    symbol->provided = ours != NULL;
    if (ours) {
        symbol->address = ours->section->address + ours->entry.st_value;
    } else if (undefined && !strcmp(symbol->name, "_GLOBAL_OFFSET_TABLE_")) {
        symbol->address = program->got_address;
        symbol->provided = true;
    } else if (symbol->entry.st_shndx == SHN_ABS) {
        symbol->address = symbol->entry.st_value;
    } else if (symbol->section && symbol->section->loaded && !symbol_is(symbol, STT_GNU_IFUNC)) {
        symbol->address = symbol->section->address + symbol->entry.st_value;
    } else if (symbol->section || (undefined && GELF_ST_BIND(symbol->entry.st_info) != STB_WEAK)) {
        symbol->address =
            IMAGE_UNDEFINED_ADDRESS + (*missing_count)++ % room * IMAGE_UNDEFINED_STEP;
        symbol->missing = true;
    }
}

void place_units(struct program *program)
{
    uint64_t cursor = IMAGE_ADDRESS, missing_count = 0;

    for (enum image_segment index = 0; index < SEGMENT_COUNT; index++)
        place_segment(program, index, &cursor);
    for (struct unit *unit = program->units; unit < program->units + UNIT_COUNT; unit++) {
        for (size_t i = 0; i < unit->section_count; i++) {
            const struct section *const section = &unit->sections[i];

            if (section->loaded && section->bytes)
                memcpy(place_bytes_at(program, section->address), section->bytes,
                       section->header.sh_size);
        }
        for (size_t i = 0; i < unit->symbol_count; i++)
            resolve(program, &unit->symbols[i], &missing_count);
    }
    const uint64_t thread_pointer = program->header.thread_pointer;
    memcpy(place_bytes_at(program, thread_pointer), &thread_pointer, sizeof thread_pointer);
    memcpy(place_bytes_at(program, thread_pointer + CANARY_OFFSET), &(uint64_t){CANARY}, 8);
}
