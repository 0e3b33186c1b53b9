#include <stdlib.h>
#include <sys/stat.h>

#include "client/command.h"
#include "client/input.h"
#include "client/interrupt.h"
#include "client/job_options.h"
#include "client/job_view.h"
#include "client/member.h"
#include "client/terminal.h"
#include "client/work.h"
#include "proto/macros.h"

static const struct option_spec options[] = {
    {"hex", .help = "the code is machine code, in hex digits"},
    {"asm", .help = "the argument is assembly, even if it looks like a file's name"},
    {"no-wait", .help = "print the job's id and leave it to run"},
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
    static const char *const extensions[] = {"s", "asm", "hex", "json", "txt"};
    const char *const text = arguments->operands[0];
    struct stat file;

    if (strcmp(text, "-") == 0)
        return true;
    if (options_value(arguments, "asm") || strchr(text, '\n') || *text == '{')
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

static enum status read_job(const struct arguments *arguments, json_t **job)
{
    const char *const operand = arguments->operands[0];
    const bool in_file = names_a_file(arguments);
    const bool hex = options_value(arguments, "hex") || (in_file && has_extension(operand, "hex"));
    char *content = NULL;

    if (hex && options_value(arguments, "asm"))
        return terminal_fail(STATUS_REFUSED, "--asm and --hex exclude each other");
    enum status status = in_file ? input_read(operand, &content) : STATUS_OK;
    if (status != STATUS_OK)
        return status;

    const char *const text = in_file ? content : operand;
    if (is_json_object(text) || (in_file && has_extension(operand, "json"))) {
        status = parse_job(in_file ? operand : "the argument", text, job);
    } else {
        *job = json_pack("{ss}", hex ? "hex" : "asm", text);
        if (!*job)
            status = terminal_fail(STATUS_REFUSED, "the code is not UTF-8 text");
    }
    free(content);
    return status;
}

/* One word that does not assemble was most likely not meant as assembly. */
static void hint_at_mistake(const struct arguments *arguments, const json_t *job)
{
    const char *const text = arguments->operands[0];

    if (!member_is(json_object_get(job, "error"), "code", "assembly_error") ||
        options_value(arguments, "hex") || options_value(arguments, "asm") ||
        names_a_file(arguments))
        return;
    if (*text && !text[strspn(text, "0123456789abcdefABCDEFx\\ ")])
        terminal_note("if \"%s\" is machine code, add --hex", text);
    else if (is_one_word(text))
        terminal_note("\"%s\" was taken for assembly, since no file has that name", text);
}

static enum status follow(const struct arguments *arguments, struct api *api)
{
    enum status status = work_follow(api, WORK_JOBS);

    if (status == STATUS_OK) {
        status = job_view_show(arguments, api);
        hint_at_mistake(arguments, api_reply(api));
    }
    return status;
}

static enum status run(const struct arguments *arguments, struct api *api)
{
    const bool waits = !options_value(arguments, "no-wait");
    json_t *job = NULL;
    enum status status = read_job(arguments, &job);

    if (status == STATUS_OK)
        status = job_options_apply(arguments, job);
    if (status == STATUS_OK) {
        if (waits)
            interrupt_catch();
        /* Most jobs end within this second, and so take one request. */
        status = api_send(
            api, &(struct api_request){.path = WORK_JOBS, .wait_seconds = waits, .body = job});
    }
    json_decref(job);
    if (status != STATUS_OK)
        return status;
    return waits ? follow(arguments, api) : work_print_id(api, arguments->json);
}

const struct command run_command = {
    .name = "run",
    .operand = "CODE|FILE|-",
    .summary = "measure a snippet",
    .details = "The argument is assembly, a file, or - for standard input. It may also hold a job\n"
               "as JSON, whose fields the options override. Ctrl-C cancels the job.\n\n"
               "  snipbench run 'imul rax, rax'\n"
               "  snipbench run --hex 480fafc0 --label commit=4f2a\n"
               "  snipbench run chase.s --register rdi=0x30000 --memory 0x30000:4096",
    .tables = OPTION_TABLES(options, job_options, job_view_options),
    .run = run,
};
