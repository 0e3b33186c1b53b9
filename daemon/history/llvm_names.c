#include "daemon/history/llvm_names.h"

#include <ctype.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/sandbox/tool.h"
#include "daemon/store/text.h"
#include "proto/macros.h"

enum { DEFAULT_VERSION = 19, MAX_REGISTERS = 1024, NAME_SIZE = 8, LINE_SIZE = 256 };

#define ANY_CPU "x86-64"
#define COMMON_OPTIONS "--triple=x86_64", "--show-inst", "-o", TOOL_OUTPUT_PATH

struct llvm_names {
    char path[32];
    const char *cpu;
    /* Version 22 shows registers by name. 19 shows numbers, which differ between versions. */
    char registers[MAX_REGISTERS][NAME_SIZE];
};

/* For each register, an instruction whose last register it is. @ stands for the register, and #
 * for its number. */
static const struct {
    const char *name, *instruction;
    uint8_t first, last;
} probes[] = {
    {"al cl dl bl spl bpl sil dil ah ch dh bh ax cx dx bx sp bp si di eax ecx edx ebx esp ebp esi "
     "edi rax rcx rdx rbx rsp rbp rsi rdi",
     "not %@", 0, 0},
    {"r#b r#w r#d r#", "not %@", 8, 15},
    {"es cs ss ds fs gs", "mov %@, %eax", 0, 0},
    {"rip eip", "lea (%@), %eax", 0, 0},
    {"riz eiz", "lea (,%@), %eax", 0, 0},
    {"st(#)", "fld %@", 0, 7},
    {"mm#", "movq %@, %rax", 0, 7},
    {"k#", "kmovw %@, %eax", 0, 7},
    {"tmm#", "tilezero %@", 0, 7},
    {"xmm# ymm# zmm#", "vmovups %@, 0", 0, 31},
};

/* Closes source, which holds the input. */
static bool run(const char *const *argv, struct text_buffer *source, struct tool_result *out,
                struct error *err)
{
    const struct tool_spec spec = {
        .argv = argv,
        .limits = {.memory_bytes = 1 << 30,
                   .file_bytes = 64 << 20,
                   .cpu_seconds = 20,
                   .open_files = 2},
        .wall_ms = 60000,
    };
    char *const input = text_buffer_close(source);
    struct tool *const tool = input ? tool_create(&spec, err) : NULL;
    const bool ran = tool && tool_run(tool, input, strlen(input), out, err);

    if (!input)
        error_out_of_memory(err);
    tool_destroy(tool);
    free(input);
    if (!ran || out->end == TOOL_SUCCEEDED)
        return ran;
    error_set(err, ERROR_INTERNAL, "%s failed: %.200s", argv[0], (const char *)out->messages.data);
    tool_result_free(out);
    return false;
}

/* The text after mark in the line; NULL if the line lacks it. */
static const char *after(const char *line, const char *mark)
{
    const char *const found = strstr(line, mark);

    return found ? found + strlen(mark) : NULL;
}

/* An instruction is shown as "<MCInst #7 NAME", a line for each "<MCOperand ...>", and ">". */
static bool ends_instruction(const char *line)
{
    const char *const opcode = after(line, "<MCInst #");

    return opcode ? strchr(opcode, '>') != NULL : strstr(line, ">>") != NULL;
}

static void add_probe(FILE *source, json_t *order, const char *instruction, const char *pattern,
                      size_t length, int number)
{
    const size_t head = MIN_OF(strcspn(pattern, "#"), length);
    const char *const slot = strchr(instruction, '@');
    char name[16], upper[NAME_SIZE] = "";
    size_t used = 0;

    if (head == length)
        snprintf(name, sizeof name, "%.*s", (int)length, pattern);
    else
        snprintf(name, sizeof name, "%.*s%d%.*s", (int)head, pattern, number,
                 (int)(length - head - 1), pattern + head + 1);
    for (const char *at = name; *at && used < NAME_SIZE - 1; at++)
        if (isalnum((unsigned char)*at))
            upper[used++] = (char)toupper((unsigned char)*at);
    fprintf(source, "%.*s%s%s\n", (int)(slot - instruction), instruction, name, slot + 1);
    json_array_append_new(order, json_string(upper));
}

static void write_probes(FILE *source, json_t *order)
{
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        for (const char *name = probes[i].name; *name; name += strspn(name, " ")) {
            const size_t length = strcspn(name, " ");
            for (int number = probes[i].first; number <= probes[i].last; number++)
                add_probe(source, order, probes[i].instruction, name, length, number);
            name += length;
        }
    }
}

static void read_probes(struct llvm_names *names, char *output, const json_t *order)
{
    size_t seen = 0;
    unsigned long last = 0;

    for (const char *line; (line = strsep(&output, "\n"));) {
        const char *const reg = after(line, "<MCOperand Reg:");
        const unsigned long number = reg ? strtoul(reg, NULL, 10) : 0;

        last = number ? number : last;
        if (!ends_instruction(line))
            continue;
        const char *const name = json_string_value(json_array_get(order, seen++));
        if (name && last && last < MAX_REGISTERS)
            snprintf(names->registers[last], NAME_SIZE, "%s", name);
        last = 0;
    }
}

static bool probe(struct llvm_names *names, struct error *err)
{
    const char *const argv[] = {names->path, COMMON_OPTIONS, "--mcpu", names->cpu, NULL};
    json_t *const order = json_array();
    struct text_buffer source;
    struct tool_result result = {0};

    if (text_buffer_open(&source))
        write_probes(source.out, order);
    const bool ok = run(argv, &source, &result, err);

    if (ok) {
        if (strstr((const char *)result.messages.data, "not a recognized processor"))
            names->cpu = ANY_CPU;
        read_probes(names, (char *)result.output.data, order);
        tool_result_free(&result);
    }
    json_decref(order);
    return ok;
}

static bool is_installed(struct llvm_names *names, uint32_t version)
{
    snprintf(names->path, sizeof names->path, "/usr/bin/llvm-mc-%" PRIu32, version);
    return access(names->path, X_OK) == 0;
}

static bool find_program(struct llvm_names *names, uint32_t wanted, struct error *err)
{
    const uint32_t first = wanted ? wanted : DEFAULT_VERSION;

    if (is_installed(names, first))
        return true;
    for (uint32_t other = LLVM_NEWEST_VERSION; !wanted && other >= LLVM_OLDEST_VERSION; other--)
        if (is_installed(names, other))
            return true;
    return error_set(err, ERROR_UNSUPPORTED,
                     "format exegesis takes opcode names from /usr/bin/llvm-mc-%" PRIu32
                     ", which the daemon's machine lacks; install the package llvm-%" PRIu32
                     " there",
                     first, first);
}

struct llvm_names *llvm_names_create(uint32_t version, const char *cpu, struct error *err)
{
    struct llvm_names *const names = calloc(1, sizeof *names);

    if (!names) {
        error_out_of_memory(err);
        return NULL;
    }
    names->cpu = cpu;
    if (find_program(names, version, err) && probe(names, err))
        return names;
    free(names);
    return NULL;
}

const char *llvm_names_known_cpu(const struct llvm_names *names)
{
    return names->cpu;
}

void llvm_names_destroy(struct llvm_names *names)
{
    free(names);
}

/* A snippet a line, each ended by a `movabs rax, marker`. The brackets make llvm-mc start afresh
 * there, whatever came before. */
static void write_snippets(FILE *source, const json_t *snippets, uint64_t marker)
{
    const json_t *snippet = NULL;
    size_t index = 0;

    json_array_foreach (snippets, index, snippet) {
        for (const char *hex = json_string_value(snippet); hex[0] && hex[1]; hex += 2)
            fprintf(source, "0x%.2s ", hex);
        fputs("[0x48 0xb8", source);
        for (int shift = 0; shift < 64; shift += 8)
            fprintf(source, " %u", (unsigned)(marker >> shift & 0xff));
        fputs("]\n", source);
    }
}

/* Adds what the line says to an instruction's text. False for an operand that has no name. */
static bool read_line(const struct llvm_names *names, const char *line, char text[LINE_SIZE])
{
    const char *const opcode = after(line, "<MCInst #");
    const char *const reg = after(line, "<MCOperand Reg:");
    const char *const immediate = after(line, "<MCOperand Imm:");
    char *const end = text + strlen(text);
    const size_t room = LINE_SIZE - strlen(text);

    if (opcode)
        return sscanf(opcode, "%*s %63[A-Za-z0-9_]", text) == 1;
    if (immediate) {
        /* llvm-exegesis writes -1 as 0xffffffffffffffff, but reads it only as 0x-1. */
        const bool negative = *immediate == '-';
        snprintf(end, room, " i_0x%s%llx", negative ? "-" : "",
                 strtoull(immediate + negative, NULL, 10));
    } else if (reg && isupper((unsigned char)*reg)) {
        snprintf(end, room, " %.*s", (int)strcspn(reg, ">"), reg);
    } else if (reg) {
        const unsigned long number = strtoul(reg, NULL, 10);
        if (number >= MAX_REGISTERS || (number && !names->registers[number][0]))
            return false;
        snprintf(end, room, " %s", number ? names->registers[number] : "%noreg");
    }
    return immediate || reg || !strstr(line, "<MCOperand");
}

static json_t *read_snippets(const struct llvm_names *names, char *output, uint64_t marker)
{
    json_t *const all = json_array();
    json_t *instructions = json_array();
    char text[LINE_SIZE] = "", marker_text[LINE_SIZE];
    bool known = true;

    snprintf(marker_text, sizeof marker_text, "MOV64ri RAX i_0x%" PRIx64, marker);
    for (const char *line; (line = strsep(&output, "\n"));) {
        known = read_line(names, line, text) && known;
        if (!ends_instruction(line))
            continue;
        if (strcmp(text, marker_text) != 0) {
            json_array_append_new(instructions, json_string(text));
        } else {
            json_array_append(all,
                              known && json_array_size(instructions) ? instructions : json_null());
            json_decref(instructions);
            instructions = json_array();
            known = true;
        }
        text[0] = '\0';
    }
    json_decref(instructions);
    return all;
}

/* llvm-mc skips bytes that it does not know, with a warning that names their line. */
static void drop_undecoded(json_t *described, const char *messages)
{
    while ((messages = after(messages, "<stdin>:")))
        json_array_set(described, strtoul(messages, NULL, 10) - 1, json_null());
}

json_t *llvm_names_describe(struct llvm_names *names, const json_t *snippets, struct error *err)
{
    const char *const argv[] = {names->path, "--disassemble", COMMON_OPTIONS, NULL};
    struct text_buffer source;
    struct tool_result result = {0};
    uint64_t marker = 0;

    randombytes_buf(&marker, sizeof marker);
    marker &= INT64_MAX;
    if (text_buffer_open(&source))
        write_snippets(source.out, snippets, marker);
    if (!run(argv, &source, &result, err))
        return NULL;
    json_t *const described = read_snippets(names, (char *)result.output.data, marker);

    drop_undecoded(described, (const char *)result.messages.data);
    tool_result_free(&result);
    if (json_array_size(described) == json_array_size(snippets))
        return described;
    error_set(err, ERROR_INTERNAL, "cannot understand the output of %s", names->path);
    json_decref(described);
    return NULL;
}

const char *llvm_names_cpu(const char *vendor, int64_t family, int64_t model)
{
    static const char intel[] = "GenuineIntel", amd[] = "AuthenticAMD";
    /* The first row that fits. */
    static const struct {
        const char *name, *vendor;
        uint8_t family;
        uint8_t ranges[6][2]; /* of models */
    } cpus[] = {
        {"znver1", amd, 0x17, {{0x00, 0x2f}}},
        {"znver2", amd, 0x17, {{0x30, 0xff}}},
        {"znver4", amd, 0x19, {{0x10, 0x1f}, {0x60, 0x7f}, {0xa0, 0xaf}}},
        {"znver3", amd, 0x19, {{0x00, 0xff}}},
        {"znver5", amd, 0x1a, {{0x00, 0x4f}, {0x60, 0x7f}}},
        {"haswell", intel, 6, {{0x3c, 0x3c}, {0x3f, 0x3f}, {0x45, 0x46}}},
        {"broadwell", intel, 6, {{0x3d, 0x3d}, {0x47, 0x47}, {0x4f, 0x4f}, {0x56, 0x56}}},
        {"skylake",
         intel,
         6,
         {{0x4e, 0x4e}, {0x5e, 0x5e}, {0x8e, 0x8e}, {0x9e, 0x9e}, {0xa5, 0xa6}}},
        {"skylake-avx512", intel, 6, {{0x55, 0x55}}},
        {"icelake-client", intel, 6, {{0x7d, 0x7e}}},
        {"icelake-server", intel, 6, {{0x6a, 0x6a}, {0x6c, 0x6c}}},
        {"tigerlake", intel, 6, {{0x8c, 0x8d}}},
        {"rocketlake", intel, 6, {{0xa7, 0xa7}}},
        {"alderlake",
         intel,
         6,
         {{0x97, 0x97}, {0x9a, 0x9a}, {0xb7, 0xb7}, {0xba, 0xba}, {0xbf, 0xbf}}},
        {"sapphirerapids", intel, 6, {{0x8f, 0x8f}}},
        {"emeraldrapids", intel, 6, {{0xcf, 0xcf}}},
        {"graniterapids", intel, 6, {{0xad, 0xae}}},
    };

    for (size_t i = 0; vendor && i < COUNT_OF(cpus); i++) {
        if (cpus[i].family != family || strcmp(cpus[i].vendor, vendor) != 0)
            continue;
        for (size_t k = 0; k < COUNT_OF(cpus[i].ranges) && cpus[i].ranges[k][1]; k++)
            if (model >= cpus[i].ranges[k][0] && model <= cpus[i].ranges[k][1])
                return cpus[i].name;
    }
    return ANY_CPU;
}
