/* The linker: a confined program that makes an image of one object and exits. So it frees nothing,
 * and any of its functions may end it with a refusal. */
#pragma once

#include <gelf.h>

#include "daemon/code/linked.h"

struct section {
    const char *name;
    GElf_Shdr header;
    const uint8_t *bytes; /* NULL if it is all zeroes */
    Elf_Data *relocations;
    bool loaded;
    enum image_segment segment;
    uint64_t address;
};

enum slot_kind { SLOT_ADDRESS, SLOT_THREAD_OFFSET, SLOT_THREAD_INDEX, SLOT_KIND_COUNT };

struct symbol {
    const char *name;
    GElf_Sym entry;
    struct section *section; /* NULL if it is undefined, absolute or common */
    uint64_t address;
    bool missing, provided;          /* if it is undefined; a weak one may be neither */
    uint64_t slots[SLOT_KIND_COUNT]; /* in the GOT; 0 until one is needed */
};

/* One ELF file. */
struct unit {
    struct section *sections;
    size_t section_count;
    struct symbol *symbols;
    size_t symbol_count;
};

enum { UNIT_OBJECT, UNIT_PROVIDED, UNIT_COUNT };

/* A relocation that has been applied. */
struct reference {
    struct image_relocation relocation;
    const struct symbol *symbol;
    uint64_t referent;     /* what it is about, even if it leads there through the GOT */
    uint32_t refused_type; /* its type, if it could not be applied; else 0 */
};

/* A function, a variable, or a stretch of a section that has no name, such as a jump table. */
struct piece {
    uint64_t address, size;
    const struct section *section; /* NULL for a common symbol */
    const struct symbol *symbol;   /* NULL if it has no name */
    bool provided, reached;
};

struct program {
    struct unit units[UNIT_COUNT];
    struct linked_header header;
    uint8_t *bytes[SEGMENT_COUNT];
    uint64_t got_address, free_slot;

    struct reference *references; /* in the order of their places */
    size_t reference_count;
    struct piece *pieces; /* in address order; no two overlap */
    size_t piece_count;

    const struct symbol *entry; /* NULL only if there is a problem */
    char *problem;
};

_Noreturn void refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void refuse_size(const char *what, int limit_mib);

/* Zeroed. */
void *allocate(size_t count, size_t size);

char *format_text(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Refuses all but an x86-64 ELF relocatable object, saying what the file is. */
void identify_file(const struct bytes *file);

void unit_read(const struct bytes *file, struct unit *out);

/* Gives each section and symbol its address, and fills the segments. */
void place_units(struct program *program);

uint8_t *place_bytes_at(const struct program *program, uint64_t address);

/* The room that the unit's relocations can need in the GOT. */
uint64_t relocate_got_bytes(const struct unit *unit);

void relocate_units(struct program *program);

/* "R_X86_64_PC32" */
const char *relocate_type_name(uint32_t type);

/* name may be empty, for the only global function. */
void names_choose_entry(struct program *program, const char *name);

bool names_is_function(const struct symbol *symbol);

/* With its parameters. */
const char *names_plain(const char *name);

/* Divides the sections into pieces, and works out where the entries of tables lead. */
void pieces_find(struct program *program);

/* NULL if address is in none. */
struct piece *pieces_at(const struct program *program, uint64_t address);

/* Marks what the entry can reach, and sets the problem if any of that cannot run. */
void reach_from_entry(struct program *program);

void output_write(const struct program *program, int descriptor);

static inline bool section_is_code(const struct section *section)
{
    return section && section->loaded && section->segment == SEGMENT_CODE;
}

static inline bool symbol_is(const struct symbol *symbol, unsigned type)
{
    return GELF_ST_TYPE(symbol->entry.st_info) == type;
}

static inline bool symbol_is_local(const struct symbol *symbol)
{
    return GELF_ST_BIND(symbol->entry.st_info) == STB_LOCAL;
}
