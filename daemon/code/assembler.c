#include "daemon/code/assembler.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/code/assembled.h"
#include "daemon/code/dialect.h"
#include "daemon/sandbox/tool.h"

#define AS_COMMAND "/usr/bin/as", "--64", "--fatal-warnings", "-o", TOOL_OUTPUT_PATH

enum { STARTED_AHEAD = 4 };

struct assembler {
    struct tool *plain;
    struct tool *listing; /* also prints each line's offset; run only to explain a fault */
    struct error absent;  /* why the tools are NULL; hex jobs still run */
};

/* One text on its way through as. */
struct run {
    struct assembler *assembler;
    const struct text *text;
    enum job_syntax syntax;
    struct bytes input;
};

struct assembler *assembler_create(struct error *err)
{
    static const char *const plain[] = {AS_COMMAND, NULL};
    static const char *const listing[] = {AS_COMMAND, "-aln", NULL};
    /* as opens its output before it reads a line. That takes the only free descriptor, so no
     * directive can open anything, not even the libraries that Landlock has to allow. */
    struct tool_spec spec = {
        .argv = listing,
        .limits = {.memory_bytes = LIMIT_ASSEMBLER_MEMORY_BYTES,
                   .file_bytes = LIMIT_ASSEMBLER_OUTPUT_BYTES,
                   .cpu_seconds = LIMIT_ASSEMBLER_CPU_SECONDS,
                   .open_files = 1},
        .wall_ms = LIMIT_ASSEMBLER_WALL_MS,
    };
    struct assembler *const assembler = calloc(1, sizeof *assembler);

    if (!assembler) {
        error_out_of_memory(err);
        return NULL;
    }
    assembler->listing = tool_create(&spec, &assembler->absent);
    spec.argv = plain;
    spec.ahead = STARTED_AHEAD;
    if (assembler->listing)
        assembler->plain = tool_create(&spec, &assembler->absent);
    return assembler;
}

void assembler_destroy(struct assembler *assembler)
{
    if (!assembler)
        return;
    tool_destroy(assembler->plain);
    tool_destroy(assembler->listing);
    free(assembler);
}

static bool blame(const struct text_piece *statement, struct error *err)
{
    if (!statement->after_semicolon || *statement->text == '.')
        return text_error(err, statement->line, "%s", err->message);
    return text_error(err, statement->line,
                      "%.300s; note that \";\" separates statements, so \"%.60s\" was read as "
                      "code; a comment starts with \"#\"",
                      err->message, statement->text);
}

static bool too_much_code(struct error *err)
{
    return error_set(err, ERROR_LIMIT_EXCEEDED,
                     "the text makes more than %d MiB of code, data or messages; lower its .rept, "
                     ".fill or .space counts",
                     LIMIT_CODE_BYTES >> 20);
}

/* as finds a missing numeric label only at the end of its input, and names no line. */
static const struct text_piece *find_forward_reference(const struct run *run, const char *message)
{
    static const char start[] = "local label `\"";
    char reference[32];

    if (strncmp(message, start, strlen(start)) != 0)
        return NULL;
    snprintf(reference, sizeof reference, "%luf", strtoul(message + strlen(start), NULL, 10));
    return text_find_token(run->text, reference);
}

/* Reports the first "{standard input}:LINE: Error: TEXT". False if there is none. */
static bool report_first_message(const struct run *run, char *messages, struct error *err)
{
    static const char *const kinds[] = {": Error: ", ": Warning: ", ": Fatal error: ", NULL};

    for (char *line; (line = strsep(&messages, "\n"));) {
        for (const char *const *kind = kinds; *kind; kind++) {
            char *const found = strstr(line, *kind);
            if (!found)
                continue;
            const uint64_t number = strtoull(strchr(line, ':') + 1, NULL, 10);

            for (char *at = found; *at; at++)
                *at = iscntrl((unsigned char)*at) ? ' ' : *at;
            const char *const said = found + strlen(*kind);

            text_error(err, 0, "%.300s", *said ? said : "stopped by an empty .error or .warning");
            const struct text_piece *const reference = find_forward_reference(run, err->message);

            blame(reference ? reference
                            : dialect_statement_at(run->text, number ? number : UINT32_MAX),
                  err);
            return true;
        }
    }
    return false;
}

static bool explain_failure(const struct run *run, const struct tool_result *result,
                            struct error *err)
{
    char *const messages = (char *)result->messages.data;

    if (result->end == TOOL_OUT_OF_TIME)
        return error_set(err, ERROR_LIMIT_EXCEEDED,
                         "assembling takes more than %d s; lower the .rept counts or macro depth",
                         LIMIT_ASSEMBLER_CPU_SECONDS);
    if (strstr(messages, "out of memory allocating") || strstr(messages, "memory exhausted") ||
        strstr(messages, "can't extend frag"))
        return error_set(err, ERROR_LIMIT_EXCEEDED,
                         "assembling takes more than %d MiB of memory; lower the .rept counts",
                         LIMIT_ASSEMBLER_MEMORY_BYTES >> 20);
    if (strstr(messages, "nested too deeply"))
        return error_set(err, ERROR_LIMIT_EXCEEDED,
                         "macros are nested too deeply; give the recursion an end");
    if (report_first_message(run, messages, err))
        return false;
    if (result->end == TOOL_OUTPUT_TOO_LARGE)
        return too_much_code(err);
    return text_error(
        err, 0,
        "GNU as gave up on this text without naming a line; simplify its expressions and macros");
}

/* The statement that made the byte at offset, from listing lines such as "   3 000a 48C7C0". */
static const struct text_piece *statement_at_offset(const struct run *run, uint64_t offset)
{
    struct tool_result result;
    struct error ignored;
    uint64_t input_line = 0;

    if (tool_run(run->assembler->listing, run->input.data, run->input.size, &result, &ignored)) {
        char *rest = (char *)result.messages.data;

        for (char *line; (line = strsep(&rest, "\n"));) {
            const uint64_t number = strtoull(line, &line, 10);

            if (line[0] == ' ' && isxdigit((unsigned char)line[1]) &&
                strtoull(line, NULL, 16) <= offset)
                input_line = number;
        }
        tool_result_free(&result);
    }
    return dialect_statement_at(run->text, input_line);
}

static bool explain_undefined(const struct run *run, const struct assembled *assembled,
                              struct error *err)
{
    const char *const name = assembled->name;
    const struct text_piece *const statement = text_find_token(run->text, name);
    const char *cure = "check its spelling, or define it in the snippet";
    struct register_value value;

    if (register_lookup(name, &value, err))
        cure = "in AT&T syntax a register starts with %; do not mix the two syntaxes";
    else if (*name == '$' && run->syntax == SYNTAX_INTEL)
        cure = "the text was read as Intel syntax; for AT&T, set syntax to \"att\"";
    text_error(err, 0, "\"%s\" is neither a register nor a label: %s", name, cure);
    return blame(statement ? statement : statement_at_offset(run, assembled->offset), err);
}

static bool explain_outside(const struct run *run, const char *section, struct error *err)
{
    const char *const clues[] = {section, ".lcomm", ".comm", ".section", ".pushsection", NULL};
    const struct text_piece *statement = NULL;

    for (const char *const *clue = clues; *clue && !statement; clue++)
        statement = text_find_token(run->text, *clue);
    return text_error(err, statement ? statement->line : 0,
                      "section %s holds code or data, but only .text is run; keep code in .text, "
                      "and give data in the job's memory",
                      section);
}

static bool take_code(const struct run *run, const struct bytes *object, struct bytes *out,
                      struct error *err)
{
    const struct assembled assembled = assembled_read(object, DIALECT_END_SYMBOL);

    switch (assembled.fault) {
    case ASSEMBLED_OK:
        return bytes_copy(out, assembled.code.data, assembled.code.size) ||
               error_out_of_memory(err);
    case ASSEMBLED_TOO_LARGE:
        return too_much_code(err);
    case ASSEMBLED_CUT_SHORT:
        return text_error(err, dialect_statement_at(run->text, UINT32_MAX)->line,
                          "the assembler stopped before the end of the text; remove the .end");
    case ASSEMBLED_UNDEFINED:
        return explain_undefined(run, &assembled, err);
    case ASSEMBLED_ABSOLUTE:
        text_error(err, 0,
                   "this needs an address from a linker, but the snippet is copied to many places; "
                   "reach a label in .text as [rip + label] or label(%%rip), and a fixed address "
                   "through a register");
        return blame(statement_at_offset(run, assembled.offset), err);
    case ASSEMBLED_OUTSIDE:
        return explain_outside(run, assembled.name, err);
    default:
        return text_error(
            err, 0, "GNU as wrote an object that cannot be read; remove the section directives");
    }
}

/* Runs as on the run's input. The caller frees object, which is empty after a failure. */
static bool assemble(const struct run *run, struct bytes *object, struct error *err)
{
    const struct assembler *const assembler = run->assembler;
    struct tool_result result = {0};

    if (!assembler->plain)
        return error_set(err, assembler->absent.code, "only hex can be measured here: %s",
                         assembler->absent.message);
    const bool ok = tool_run(assembler->plain, run->input.data, run->input.size, &result, err) &&
                    (result.end == TOOL_SUCCEEDED || explain_failure(run, &result, err));
    if (ok) {
        *object = result.output;
        result.output = (struct bytes){0};
    }
    tool_result_free(&result);
    return ok;
}

bool assembler_run(struct assembler *assembler, const struct text *text, enum job_syntax syntax,
                   struct bytes *out, struct error *err)
{
    struct run run = {assembler, text, dialect_choose(text, syntax), {0}};
    struct bytes object = {0};

    *out = (struct bytes){0};
    if (!text->statements.count)
        return true;
    const bool ok = dialect_write(text, run.syntax, &run.input, err) &&
                    assemble(&run, &object, err) && take_code(&run, &object, out, err);

    free(object.data);
    free(run.input.data);
    return ok;
}

bool assembler_make_object(struct assembler *assembler, const struct text *text,
                           enum job_syntax syntax, struct bytes *out, struct error *err)
{
    struct run run = {assembler, text, dialect_choose(text, syntax), {0}};
    bool ok = dialect_write(text, run.syntax, &run.input, err);

    *out = (struct bytes){0};
    if (ok) {
        run.input.size -= strlen(DIALECT_END_LINE); /* its symbol would be listed */
        ok = assemble(&run, out, err);
    }
    free(run.input.data);
    return ok;
}
