#include "client/job_input.h"

#include <ar.h>
#include <elf.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "client/input.h"
#include "client/job_options.h"
#include "client/member.h"
#include "client/terminal.h"
#include "proto/job.h"
#include "proto/macros.h"

const struct option_spec job_input_options[] = {
    {"hex", .help = "the code is machine code, in hex digits"},
    {"asm", .help = "the argument is assembly, even if it looks like a file's name"},
    {"instruction", .help = "the code is one instruction or form: give its latency and throughput"},
    {0},
};

static bool has_extension(const char *path, const char *extension)
{
    const char *const dot = strrchr(path, '.');

    return dot && strcasecmp(dot + 1, extension) == 0;
}

static bool is_one_word(const char *text)
{
    return *text && !strpbrk(text, " \t\n;");
}

/* A mistyped name must not be measured as code. No instruction of one word has '/' or '.'. */
static bool names_a_file(const struct arguments *arguments)
{
    static const char *const extensions[] = {"s", "asm", "hex", "json", "txt", "o"};
    const char *const text = arguments->operands[0];
    struct stat file;

    if (strcmp(text, "-") == 0)
        return true;
    if (options_value(arguments, "asm") || options_value(arguments, "instruction") ||
        strchr(text, '\n') || *text == '{')
        return false;
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (has_extension(text, extensions[i]))
            return true;
    return (is_one_word(text) && strpbrk(text, "/.")) ||
           (stat(text, &file) == 0 && !S_ISDIR(file.st_mode));
}

/* "{vex} vpdpbusd" and "{0x48, 0x90}" are code. */
static bool is_json_object(const char *text)
{
    text += strspn(text, " \t\n");
    return *text == '{' && text[1 + strspn(text + 1, " \t\n")] == '"';
}

static enum status parse_job(const char *path, const char *text, json_t **job)
{
    struct input_cursor cursor = {path, text, 1};
    const enum status status = input_next_json(&cursor, job);

    if (status == STATUS_OK &&
        (input_skip_space(&cursor) || !json_is_object(*job) || json_object_get(*job, "jobs")))
        return terminal_fail(STATUS_REFUSED, "%s is not one job; use `snipbench batch` for several",
                             input_name(path));
    return status;
}

/* The daemon says what is wrong with a file that is meant as an object and is none. */
static bool is_object(const struct arguments *arguments, const struct bytes *file)
{
    const char *const text = (const char *)file->data;

    return has_extension(arguments->operands[0], "o") || !strncmp(text, ELFMAG, SELFMAG) ||
           !strncmp(text, ARMAG, SARMAG) || !strncmp(text, "BC\xc0\xde", 4) ||
           (options_value(arguments, "symbol") && memchr(text, '\0', file->size));
}

/* Frees the file. */
static enum status make_object_job(struct bytes *file, json_t **job)
{
    struct error err;
    const bool fits = job_check_object_size(file->size, &err);

    if (fits && !(*job = json_pack("{so}", "object", hex_base64_json(file->data, file->size))))
        abort();
    free(file->data);
    return fits ? STATUS_OK : terminal_fail(STATUS_REFUSED, "%s", err.message);
}

static enum status read_job(const struct arguments *arguments, json_t **job)
{
    const char *const operand = arguments->operands[0];
    const bool in_file = names_a_file(arguments);
    const bool hex = options_value(arguments, "hex") || (in_file && has_extension(operand, "hex"));
    const bool instruction = options_value(arguments, "instruction") != NULL;
    struct bytes file;
    char *content = NULL;

    if (hex + instruction + (options_value(arguments, "asm") != NULL) > 1)
        return terminal_fail(STATUS_REFUSED, "--asm, --hex and --instruction exclude each other");
    enum status status = in_file ? input_read_bytes(operand, &file) : STATUS_OK;
    if (status == STATUS_OK && in_file && is_object(arguments, &file))
        return make_object_job(&file, job);
    if (status == STATUS_OK && in_file)
        status = input_to_text(operand, &file, &content);
    if (status != STATUS_OK)
        return status;

    const char *const text = in_file ? content : operand;
    if (is_json_object(text) || (in_file && has_extension(operand, "json"))) {
        status = parse_job(in_file ? operand : "the argument", text, job);
    } else {
        *job = json_pack("{ss}", hex ? "hex" : instruction ? "instruction" : "asm", text);
        if (!*job)
            status = terminal_fail(STATUS_REFUSED, "the code is not UTF-8 text");
    }
    free(content);
    return status;
}

enum status job_input_read(const struct arguments *arguments, json_t **job)
{
    const enum status status = read_job(arguments, job);

    return status == STATUS_OK ? job_options_apply(arguments, *job) : status;
}

/* One word that does not assemble was most likely not meant as assembly. */
void job_input_hint(const struct arguments *arguments, const json_t *job)
{
    const char *const text = arguments->operands[0];

    if (!member_is(json_object_get(job, "error"), "code", "assembly_error") ||
        options_value(arguments, "hex") || options_value(arguments, "asm") ||
        options_value(arguments, "instruction") || names_a_file(arguments))
        return;
    if (*text && !text[strspn(text, "0123456789abcdefABCDEFx\\ ")])
        terminal_note("if \"%s\" is machine code, add --hex", text);
    else if (is_one_word(text))
        terminal_note("\"%s\" was taken for assembly, since no file has that name", text);
}
