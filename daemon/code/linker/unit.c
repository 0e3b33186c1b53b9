/* Reads the sections and symbols of an ELF file. */
#include <string.h>

#include "daemon/code/linker/program.h"

enum { SHN_LARGE_COMMON = 0xff02 };

static _Noreturn void refuse_damage(const char *part)
{
    refuse("the object is damaged: its %s cannot be read; compile it again", part);
}

/* Nothing unwinds here, so what only exceptions and debuggers need is left out. */
static bool is_needed(const struct section *section)
{
    const GElf_Shdr *const header = &section->header;

    return header->sh_flags & SHF_ALLOC && header->sh_type != SHT_NOTE &&
           header->sh_type != SHT_X86_64_UNWIND && strcmp(section->name, ".eh_frame") != 0;
}

static enum image_segment segment_for(const struct section *section)
{
    static const char read_only_once_relocated[] = ".data.rel.ro";
    const uint64_t flags = section->header.sh_flags;

    if (flags & SHF_TLS)
        return SEGMENT_DATA;
    if (flags & SHF_EXECINSTR)
        return SEGMENT_CODE;
    return flags & SHF_WRITE && strncmp(section->name, read_only_once_relocated,
                                        strlen(read_only_once_relocated)) != 0
               ? SEGMENT_DATA
               : SEGMENT_CONSTANTS;
}

static void read_section(const struct bytes *file, Elf *elf, size_t index, size_t names,
                         struct section *out)
{
    const GElf_Shdr *const header = &out->header;

    if (!gelf_getshdr(elf_getscn(elf, index), &out->header) ||
        !(out->name = elf_strptr(elf, names, header->sh_name)))
        refuse_damage("sections");
    if (header->sh_type != SHT_NOBITS && header->sh_size) {
        if (header->sh_offset > file->size || header->sh_size > file->size - header->sh_offset)
            refuse("the object is truncated: section %.100s reaches past the end of its %zu bytes",
                   out->name, file->size);
        out->bytes = file->data + header->sh_offset;
    }
    out->loaded = is_needed(out);
    out->segment = segment_for(out);
}

static void read_symbol(struct unit *unit, Elf32_Word extended_index, struct symbol *symbol)
{
    const uint16_t index = symbol->entry.st_shndx;
    const size_t section = index == SHN_XINDEX ? extended_index : index;

    if (!strcmp(symbol->name, "__gnu_lto_slim"))
        refuse("the object holds GCC's LTO bitcode, as -flto writes it, and no machine code; "
               "compile with -fno-lto or -ffat-lto-objects");
    if (index == SHN_LARGE_COMMON)
        symbol->entry.st_shndx = SHN_COMMON;
    if (index == SHN_UNDEF || index == SHN_ABS || symbol->entry.st_shndx == SHN_COMMON)
        return;
    if (section >= unit->section_count)
        refuse_damage("symbols");
    symbol->section = &unit->sections[section];
    if (symbol_is(symbol, STT_SECTION))
        symbol->name = symbol->section->name;
}

static Elf_Data *data_of_type(Elf *elf, const struct unit *unit, uint32_t type, size_t *link)
{
    for (size_t i = 1; i < unit->section_count; i++) {
        if (unit->sections[i].header.sh_type == type) {
            *link = unit->sections[i].header.sh_link;
            return elf_getdata(elf_getscn(elf, i), NULL);
        }
    }
    return NULL;
}

static void read_symbols(Elf *elf, struct unit *unit)
{
    size_t names = 0, unused;
    Elf_Data *const table = data_of_type(elf, unit, SHT_SYMTAB, &names);
    Elf_Data *const extension = data_of_type(elf, unit, SHT_SYMTAB_SHNDX, &unused);

    if (!table)
        refuse("the object has no symbols; do not strip it, or only with --strip-debug");
    unit->symbol_count = table->d_size / sizeof(Elf64_Sym);
    unit->symbols = allocate(unit->symbol_count, sizeof *unit->symbols);
    for (size_t i = 0; i < unit->symbol_count; i++) {
        struct symbol *const symbol = &unit->symbols[i];
        Elf32_Word extended_index = 0;

        if (!gelf_getsymshndx(table, extension, (int)i, &symbol->entry, &extended_index) ||
            !(symbol->name = elf_strptr(elf, names, symbol->entry.st_name)))
            refuse_damage("symbols");
        read_symbol(unit, extended_index, symbol);
    }
}

static void attach_relocations(Elf *elf, const struct bytes *file, struct unit *unit)
{
    uint64_t total = 0;

    for (size_t i = 1; i < unit->section_count; i++) {
        const GElf_Shdr *const header = &unit->sections[i].header;

        if (header->sh_type != SHT_RELA && header->sh_type != SHT_REL)
            continue;
        if (header->sh_type == SHT_REL && header->sh_info < unit->section_count &&
            !unit->sections[header->sh_info].loaded)
            continue;
        if (header->sh_type == SHT_REL || header->sh_info >= unit->section_count)
            refuse_damage("relocations");
        struct section *const section = &unit->sections[header->sh_info];
        total += header->sh_size;
        if (section->loaded && (total > file->size || section->relocations ||
                                !(section->relocations = elf_getdata(elf_getscn(elf, i), NULL))))
            refuse_damage("relocations");
    }
}

void unit_read(const struct bytes *file, struct unit *out)
{
    Elf *const elf = elf_memory((char *)file->data, file->size);
    size_t names;

    if (!elf || elf_getshdrnum(elf, &out->section_count) || !out->section_count ||
        elf_getshdrstrndx(elf, &names))
        refuse_damage("sections");
    out->sections = allocate(out->section_count, sizeof *out->sections);
    out->sections[0].name = "";
    for (size_t i = 1; i < out->section_count; i++)
        read_section(file, elf, i, names, &out->sections[i]);
    read_symbols(elf, out);
    attach_relocations(elf, file, out);
}
