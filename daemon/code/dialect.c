#include "daemon/code/dialect.h"

#include <stdio.h>
#include <string.h>

#include "proto/macros.h"

static bool is_one_of(const char *token, const char *const *words)
{
    for (; *words; words++)
        if (text_token_is(token, *words))
            return true;
    return false;
}

static bool is_register(const char *token)
{
    static const char *const others[] = {"rip", "eip", "st", "cs", "ds",
                                         "es",  "fs",  "gs", "ss", NULL};
    static const char *const numbered[] = {"tmm", "bnd", "cr", "dr"};
    const size_t length = text_token_length(token);
    char name[REGISTER_NAME_SIZE] = "";
    struct register_value value;
    struct error unknown;

    if (!length || length >= sizeof name)
        return false;
    memcpy(name, token, length);
    for (size_t i = 0; i < COUNT_OF(numbered); i++)
        if (!strncasecmp(name, numbered[i], strlen(numbered[i])) &&
            strcspn(name, "0123456789") == strlen(numbered[i]))
            return true;
    return is_one_of(token, others) || register_lookup(name, &value, &unknown);
}

static bool has_prefixed_register(const char *statement)
{
    for (const char *at = statement; *at; at = text_next_token(at))
        if (*at == '%' && is_register(at + 1))
            return true;
    return false;
}

enum job_syntax dialect_choose(const struct text *text, enum job_syntax asked)
{
    if (asked != SYNTAX_DETECT)
        return asked;
    for (size_t i = 0; i < text->statements.count; i++)
        if (has_prefixed_register(text->statements.items[i].text))
            return SYNTAX_ATT;
    return SYNTAX_INTEL;
}

static const char *skip_labels(const char *statement)
{
    while (*statement && *text_next_token(statement) == ':')
        statement = text_next_token(text_next_token(statement));
    return statement;
}

/* Mangled names may be quoted, or hold a $. */
static bool has_label(const char *statement)
{
    return *text_next_token(statement) == ':' || statement[strcspn(statement, " \t:")] == ':';
}

static bool has_one_of(const char *statement, const char *const *words)
{
    while (*statement && !is_one_of(statement, words))
        statement = text_next_token(statement);
    return *statement != '\0';
}

bool dialect_exports(const struct text *text)
{
    static const char *const exports[] = {".globl", ".global", ".weak", NULL};

    for (size_t i = 0; i < text->statements.count; i++)
        if (is_one_of(skip_labels(text->statements.items[i].text), exports))
            return true;
    return false;
}

bool dialect_defines_function(const struct text *text)
{
    static const char *const types[] = {"function", "STT_FUNC", NULL};
    static const char *const returns[] = {"ret", "retq", NULL};
    bool labelled = false, function = false;

    for (size_t i = 0; i < text->statements.count; i++) {
        const char *const statement = text->statements.items[i].text;

        labelled |= has_label(statement);
        if (!labelled && *statement != '.' && *text_next_token(statement) != '=')
            return false;
        function |= has_one_of(statement, text_token_is(statement, ".type") ? types : returns);
    }
    return function && dialect_exports(text);
}

static bool check_directive(const char *first, uint32_t line, struct error *err)
{
    static const char *const other_modes[] = {".code16", ".code16gcc", ".code32", NULL};
    static const char *const renumbering[] = {".line", ".linefile", ".appline", ".appfile", NULL};
    static const char *const discarding[] = {".struct", ".offset", NULL};
    static const char *const reading[] = {".include", ".incbin", NULL};
    const int length = (int)text_token_length(first);

    if (is_one_of(first, other_modes))
        return text_error(err, line, "code runs in 64-bit mode; remove %.*s", length, first);
    if (is_one_of(first, renumbering))
        return text_error(err, line, "%.*s would put errors on the wrong line; remove it", length,
                          first);
    if (is_one_of(first, discarding))
        return text_error(err, line, "%.*s discards the code after it; name offsets with .set",
                          length, first);
    /* Only for the message: it is the sandbox that keeps files away. */
    if (is_one_of(first, reading))
        return text_error(
            err, line, "%.*s cannot read files here; put the text or .byte values in the snippet",
            length, first);
    return true;
}

/* To as, a size without "ptr" is a number: "dword [rbx]" is [rbx + 4], and "byte +1" is 2. */
static bool write_intel(const struct text_piece *statement, FILE *out, struct error *err)
{
    static const char *const sizes[] = {"byte",  "word",  "dword",   "fword",   "qword",   "mmword",
                                        "tbyte", "oword", "xmmword", "ymmword", "zmmword", NULL};

    for (const char *at = statement->text, *next; *at; at = next) {
        next = text_next_token(at);
        fwrite(at, 1, (size_t)(next - at), out);
        if (*next == '[' && is_one_of(at, sizes))
            fputs(" ptr ", out);
        else if ((*next == '+' || *next == '-') && is_one_of(at, sizes))
            return text_error(err, statement->line,
                              "GNU as would add \"%.*s\" as a number; remove it before an "
                              "immediate, or follow it with \"ptr\"",
                              (int)text_token_length(at), at);
    }
    return true;
}

struct mode {
    bool intel;
    bool prefixes; /* %rax is expected */
};

static bool write_statement(const struct text_piece *statement, bool last, struct mode *mode,
                            FILE *out, struct error *err)
{
    const char *const first = skip_labels(statement->text);

    if (*first == '.' && !check_directive(first, statement->line, err))
        return false;
    if (!mode->prefixes && has_prefixed_register(statement->text))
        return text_error(err, statement->line,
                          "\"%.60s\" has an AT&T %%register, but would be read in Intel's operand "
                          "order; remove the %%, or use syntax \"att\"",
                          statement->text);
    if (text_token_is(first, ".end") && !last)
        return text_error(err, statement->line,
                          ".end would drop the code after it; remove one or the other");
    /* Clang's .addrsig only informs a linker, and as does not know it. */
    if (text_token_is(first, ".end") || text_token_is(first, ".addrsig") ||
        text_token_is(first, ".addrsig_sym"))
        fwrite(statement->text, 1, (size_t)(first - statement->text), out);
    else if (!mode->intel)
        fputs(statement->text, out);
    else if (!write_intel(statement, out, err))
        return false;

    if (text_token_is(first, ".att_syntax"))
        *mode = (struct mode){.prefixes = true};
    if (text_token_is(first, ".intel_syntax")) {
        const char *const option = text_next_token(first);

        *mode = (struct mode){.intel = true, .prefixes = !text_token_is(option, "noprefix")};
        /* As LLVM reads it. Prefixes stay allowed. */
        if (!*option)
            fputs(" noprefix", out);
    }
    fputc('\n', out);
    return true;
}

bool dialect_write(const struct text *text, enum job_syntax syntax, struct bytes *out,
                   struct error *err)
{
    struct mode mode = {.intel = syntax == SYNTAX_INTEL, .prefixes = syntax != SYNTAX_INTEL};
    const size_t count = text->statements.count;
    char *data = NULL;
    bool ok = true;

    *out = (struct bytes){0};
    FILE *const stream = open_memstream(&data, &out->size);
    if (!stream)
        return error_out_of_memory(err);
    /* Comments are gone, and with them #NO_APP and line markers. */
    fputs(mode.intel ? ".intel_syntax noprefix\n" : ".att_syntax\n", stream);
    for (size_t i = 0; ok && i < count; i++)
        ok = write_statement(&text->statements.items[i], i + 1 == count, &mode, stream, err);
    fputs(DIALECT_END_LINE, stream);
    const bool written = !ferror(stream);

    if (fclose(stream) || !written)
        ok = error_out_of_memory(err);
    out->data = (uint8_t *)data;
    return ok;
}

const struct text_piece *dialect_statement_at(const struct text *text, uint64_t input_line)
{
    const uint64_t first = 2;

    return &text->statements.items[CLAMP(input_line, first, text->statements.count + 1) - first];
}
