/* Says what a file is, when it is not what we can link. */
#include <byteswap.h>
#include <string.h>

#include "daemon/code/linker/program.h"
#include "proto/macros.h"

#define COMPILE "give the object that `cc -c` writes for x86-64 Linux"
#define MAGIC(text) text, sizeof(text) - 1

static void refuse_by_magic(const struct bytes *file)
{
    static const char bitcode[] = "the file is LLVM bitcode, as -flto writes it, and holds no "
                                  "machine code; compile with -fno-lto";
    static const char archive[] = "the file is an archive of objects; take one out with `ar x`, or "
                                  "join them with `ld -r --whole-archive`";
    static const struct {
        const char *magic;
        size_t size;
        const char *message;
    } formats[] = {
        {MAGIC("BC\xc0\xde"), bitcode},
        {MAGIC("\xde\xc0\x17\x0b"), bitcode},
        {MAGIC("!<arch>\n"), archive},
        {MAGIC("!<thin>\n"), archive},
        {MAGIC("\xcf\xfa\xed\xfe"), "the file is Mach-O, for macOS, and not ELF; " COMPILE},
        {MAGIC("\x64\x86"), "the file is COFF, for Windows, and not ELF; " COMPILE},
        {MAGIC("MZ"), "the file is a Windows executable, and not ELF; " COMPILE},
        {MAGIC("\0asm"), "the file is WebAssembly, a foreign architecture; " COMPILE},
        {MAGIC("\x1f\x8b"), "the file is compressed with gzip; send the object itself"},
        {MAGIC("f0VMR"), "the object is in base64 once too often; an upload takes the file as it "
                         "is, and JSON takes it encoded once"},
    };

    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (file->size >= formats[i].size && !memcmp(file->data, formats[i].magic, formats[i].size))
            refuse("%s", formats[i].message);
}

static const char *machine_name(uint16_t machine)
{
    static const struct {
        uint16_t machine;
        const char *name;
    } machines[] = {
        {EM_AARCH64, "AArch64"}, {EM_ARM, "ARM"},         {EM_RISCV, "RISC-V"},
        {EM_PPC, "PowerPC"},     {EM_PPC64, "PowerPC64"}, {EM_S390, "s390"},
        {EM_MIPS, "MIPS"},       {EM_SPARCV9, "SPARC"},   {EM_LOONGARCH, "LoongArch"},
        {EM_BPF, "BPF"},         {EM_AMDGPU, "AMD GPU"},  {EM_CUDA, "CUDA"},
    };

    for (size_t i = 0; i < COUNT_OF(machines); i++)
        if (machines[i].machine == machine)
            return machines[i].name;
    return format_text("ELF machine %u", machine);
}

static _Noreturn void refuse_truncated(const struct bytes *file, uint64_t needed)
{
    refuse("the object is truncated: it has %zu bytes, and needs at least %lu; send the whole "
           "file, with curl's --data-binary and not -d",
           file->size, needed);
}

static bool has_interpreter(const struct bytes *file, const Elf64_Ehdr *header)
{
    Elf64_Phdr segment;

    for (uint64_t i = 0, at = header->e_phoff;
         i < header->e_phnum && at <= file->size - sizeof segment; i++, at += sizeof segment) {
        memcpy(&segment, file->data + at, sizeof segment);
        if (segment.p_type == PT_INTERP)
            return true;
    }
    return false;
}

static void check_target(const Elf64_Ehdr *header)
{
    const bool swapped = header->e_ident[EI_DATA] == ELFDATA2MSB;
    const uint16_t machine = swapped ? bswap_16(header->e_machine) : header->e_machine;

    if (machine != EM_X86_64 && machine != EM_386)
        refuse("the object is for a foreign architecture, %s; compile it for x86-64",
               machine_name(machine));
    if (header->e_ident[EI_CLASS] == ELFCLASS32)
        refuse("the object is 32-bit (%s); compile it with -m64",
               machine == EM_386 ? "i386" : "x32");
    if (swapped || machine != EM_X86_64 || header->e_ident[EI_CLASS] != ELFCLASS64)
        refuse("the object is damaged: its ELF header contradicts itself; compile it again");
}

void identify_file(const struct bytes *file)
{
    Elf64_Ehdr header;

    if (!file->size)
        refuse("the object is empty; " COMPILE);
    refuse_by_magic(file);
    if (memcmp(file->data, ELFMAG, MIN_OF(file->size, SELFMAG)) != 0)
        refuse("the file is %snot an ELF object; " COMPILE,
               memchr(file->data, '\0', file->size) ? "" : "text, ");
    if (file->size < sizeof header)
        refuse_truncated(file, sizeof header);
    memcpy(&header, file->data, sizeof header);
    check_target(&header);
    if (header.e_type != ET_REL)
        refuse("the file is %s, not a relocatable object; " COMPILE,
               header.e_type == ET_CORE ? "a core dump"
               : header.e_type == ET_DYN && !has_interpreter(file, &header)
                   ? "a shared library"
                   : "a linked executable");

    const uint64_t table_size = MAX_OF(header.e_shnum, 1) * sizeof(Elf64_Shdr);
    if (header.e_shoff > file->size || table_size > file->size - header.e_shoff)
        refuse_truncated(file, header.e_shoff + table_size);
}
