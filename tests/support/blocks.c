#include "tests/support/blocks.h"

#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>

#include "daemon/measure/decode.h"
#include "proto/macros.h"
#include "tests/support/figure.h"
#include "tests/support/require.h"

json_t *blocks_from_samples(void)
{
    static const char *const files[] = {"bhive/eigen-matmat.csv", "bhive/ffmpeg.csv",
                                        "bhive/gzip-compress.csv", "bhive/openssl.csv",
                                        "bhive/sqlite.csv"};
    json_t *const blocks = json_array();
    char *line = NULL;
    size_t capacity = 0;

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        FILE *const file = figure_open_sample(files[i]);
        if (!file)
            break;
        while (getline(&line, &capacity, file) > 0)
            json_array_append_new(blocks, json_stringn(line, strcspn(line, ",")));
        fclose(file);
    }
    free(line);
    return blocks;
}

static bool transfers_control(const struct instruction *instruction)
{
    const ZydisDecodedInstruction *const info = &instruction->info;

    return !instruction->valid || info->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE ||
           info->meta.category == ZYDIS_CATEGORY_SYSCALL ||
           info->meta.category == ZYDIS_CATEGORY_INTERRUPT ||
           info->mnemonic == ZYDIS_MNEMONIC_UD2 || info->mnemonic == ZYDIS_MNEMONIC_HLT;
}

static bool *find_branch_targets(const struct bytes *text)
{
    bool *const targets = calloc(text->size, sizeof *targets);
    struct instruction instruction;

    REQUIRE(targets, "out of memory");
    for (uint32_t offset = 0; offset < text->size; offset += instruction.length) {
        decode_at(text, offset, &instruction);
        if (!instruction.valid || !instruction.info.raw.imm[0].is_relative)
            continue;
        const uint64_t target = offset + instruction.length + instruction.info.raw.imm[0].value.u;
        if (target < text->size)
            targets[target] = true;
    }
    return targets;
}

static void cut_text(const struct bytes *text, json_t *blocks)
{
    bool *const targets = find_branch_targets(text);
    struct instruction instruction;
    uint32_t start = 0;

    for (uint32_t offset = 0; offset < text->size; offset += instruction.length) {
        decode_at(text, offset, &instruction);
        const bool ends = transfers_control(&instruction);
        if ((ends || targets[offset]) && offset > start) {
            json_array_append_new(blocks, hex_bytes_json(text->data + start, offset - start));
            start = offset;
        }
        /* Padding before a block is never run. */
        if (ends || (offset == start && instruction.info.mnemonic == ZYDIS_MNEMONIC_NOP))
            start = offset + instruction.length;
    }
    free(targets);
}

static void cut_file(const char *path, json_t *blocks)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    Elf *const elf = elf_begin(fd, ELF_C_READ, NULL);
    size_t names = 0;

    REQUIRE(elf && elf_getshdrstrndx(elf, &names) == 0, "cannot read %s", path);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) &&
            !strcmp(elf_strptr(elf, names, header.sh_name), ".text")) {
            const Elf_Data *const data = elf_getdata(section, NULL);
            cut_text(&(struct bytes){data->d_buf, data->d_size}, blocks);
        }
    }
    elf_end(elf);
    close(fd);
}

json_t *blocks_from_binaries(size_t count)
{
    static const char *const paths[] = {
        "/bin/bash",
        "/bin/tar",
        "/usr/bin/make",
        "/usr/lib/x86_64-linux-gnu/libgnutls.so.30",
        "/usr/lib/x86_64-linux-gnu/libstdc++.so.6",
        "/usr/lib/x86_64-linux-gnu/libzstd.so.1",
    };
    json_t *const chosen = json_array();

    elf_version(EV_CURRENT);
    for (size_t file = 0; file < COUNT_OF(paths); file++) {
        json_t *const all = json_array();
        const size_t share = count * (file + 1) / COUNT_OF(paths) - json_array_size(chosen);

        cut_file(paths[file], all);
        for (size_t i = 0; i < share; i++)
            json_array_append(chosen, json_array_get(all, i * json_array_size(all) / share));
        json_decref(all);
    }
    return chosen;
}
