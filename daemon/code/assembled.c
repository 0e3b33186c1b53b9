#include "daemon/code/assembled.h"

#include <gelf.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "proto/limits.h"
#include "proto/macros.h"

struct reader {
    const struct bytes *object;
    Elf *elf;
    size_t text_index, symbol_names;
    Elf_Data *symbols, *relocations;
    struct assembled out;
};

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

static bool fail(struct reader *reader, enum assembled_fault fault, const char *name)
{
    reader->out.fault = fault;
    snprintf(reader->out.name, sizeof reader->out.name, "%s", name ? name : "");
    return false;
}

/* What compilers' directives (.ident, .cfi_*, .loc) and as itself leave beside the code. */
static bool is_bookkeeping(const GElf_Shdr *header, const char *name)
{
    static const char *const prefixes[] = {".comment", ".note", ".eh_frame", ".debug_"};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
            return true;
    return header->sh_type == SHT_STRTAB || header->sh_type == SHT_RELA;
}

static bool read_section(struct reader *reader, Elf_Scn *section, size_t names)
{
    GElf_Shdr header;
    const char *const name =
        gelf_getshdr(section, &header) ? elf_strptr(reader->elf, names, header.sh_name) : NULL;

    if (!name)
        return fail(reader, ASSEMBLED_MALFORMED, NULL);
    if (!reader->text_index && header.sh_type == SHT_PROGBITS && !strcmp(name, ".text")) {
        if (header.sh_offset > reader->object->size ||
            header.sh_size > reader->object->size - header.sh_offset)
            return fail(reader, ASSEMBLED_MALFORMED, NULL);
        reader->text_index = elf_ndxscn(section);
        reader->out.code = (struct bytes){reader->object->data + header.sh_offset, header.sh_size};
        return header.sh_size <= LIMIT_CODE_BYTES || fail(reader, ASSEMBLED_TOO_LARGE, NULL);
    }
    if (header.sh_type == SHT_SYMTAB) {
        reader->symbols = elf_getdata(section, NULL);
        reader->symbol_names = header.sh_link;
    } else if (header.sh_type == SHT_RELA && header.sh_info == reader->text_index) {
        reader->relocations = elf_getdata(section, NULL);
        return reader->relocations || fail(reader, ASSEMBLED_MALFORMED, NULL);
    } else if (header.sh_size && !is_bookkeeping(&header, name)) {
        return fail(reader,
                    header.sh_size > LIMIT_CODE_BYTES ? ASSEMBLED_TOO_LARGE : ASSEMBLED_OUTSIDE,
                    name);
    }
    return true;
}

static bool read_sections(struct reader *reader)
{
    size_t names;

    if (gelf_getclass(reader->elf) != ELFCLASS64 || elf_getshdrstrndx(reader->elf, &names))
        return fail(reader, ASSEMBLED_MALFORMED, NULL);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(reader->elf, section));)
        if (!read_section(reader, section, names))
            return false;
    return reader->text_index || fail(reader, ASSEMBLED_MALFORMED, NULL);
}

/* NULL if there is no such symbol. */
static const char *read_symbol(const struct reader *reader, int index, GElf_Sym *out)
{
    return gelf_getsym(reader->symbols, index, out)
               ? elf_strptr(reader->elf, reader->symbol_names, out->st_name)
               : NULL;
}

static bool find_end(struct reader *reader, const char *end_symbol)
{
    GElf_Sym symbol;
    const char *name;

    for (int i = 0; (name = read_symbol(reader, i, &symbol)); i++)
        if (symbol.st_shndx == SHN_ABS && !strcmp(name, end_symbol))
            return true;
    return fail(reader, ASSEMBLED_CUT_SHORT, NULL);
}

/* as leaves calls and RIP-relative references to a .globl label to the linker. */
static bool relocate(struct reader *reader, const GElf_Rela *relocation)
{
    const struct bytes *const code = &reader->out.code;
    const uint64_t type = GELF_R_TYPE(relocation->r_info);
    GElf_Sym symbol;
    const char *const name = read_symbol(reader, (int)GELF_R_SYM(relocation->r_info), &symbol);

    reader->out.offset = relocation->r_offset;
    if (!name)
        return fail(reader, ASSEMBLED_MALFORMED, NULL);
    if (*name && (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_COMMON))
        return fail(reader, ASSEMBLED_UNDEFINED, name);
    const int64_t distance =
        (int64_t)(symbol.st_value + (uint64_t)relocation->r_addend - relocation->r_offset);
    const size_t size = type == R_X86_64_PC8 ? 1 : 4;
    const int64_t reach = INT64_C(1) << (8 * size - 1);

    if (symbol.st_shndx != reader->text_index || distance < -reach || distance >= reach ||
        (type != R_X86_64_PC8 && type != R_X86_64_PC32 && type != R_X86_64_PLT32))
        return fail(reader, ASSEMBLED_ABSOLUTE, NULL);
    if (code->size < size || relocation->r_offset > code->size - size)
        return fail(reader, ASSEMBLED_MALFORMED, NULL);
    memcpy(code->data + relocation->r_offset, &distance, size);
    return true;
}

struct assembled assembled_read(const struct bytes *object, const char *end_symbol)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, start_libelf);
    struct reader reader = {object, .elf = elf_memory((char *)object->data, object->size)};
    bool ok = read_sections(&reader) && find_end(&reader, end_symbol);
    GElf_Rela relocation;

    for (int i = 0; ok && gelf_getrela(reader.relocations, i, &relocation); i++)
        ok = relocate(&reader, &relocation);
    elf_end(reader.elf);
    return reader.out;
}
