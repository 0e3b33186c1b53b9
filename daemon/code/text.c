#include "daemon/code/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/spelling.h"

/* More words than this in a lone statement suggest that there were several. */
enum { USUAL_WORDS = 4 };

struct splitter {
    struct text *out;
    const char *next;  /* in the tidied source */
    char *start, *end; /* the statement so far, in storage */
    char *comment_end; /* comments fill the second half of storage */
    uint32_t line;
    bool after_semicolon;
    const char *doubt; /* why the last semicolon may have been meant as a comment */
};

bool text_error(struct error *err, uint32_t line, const char *format, ...)
{
    char message[sizeof err->message];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    error_set(err, ERROR_ASSEMBLY, "%s", message);
    err->line = line;
    return false;
}

static bool is_word_character(char character)
{
    return isalnum((unsigned char)character) || character & 0x80 || character == '_' ||
           character == '.';
}

static bool ends_line(char character)
{
    return !character || character == '\n' || character == '\r';
}

/* Of one character of a literal, which may be escaped; 0 at the end of the line. */
static size_t literal_character_length(const char *text)
{
    if (ends_line(*text))
        return 0;
    return *text == '\\' && !ends_line(text[1]) ? 2 : 1;
}

size_t text_token_length(const char *text)
{
    size_t length = 1;

    if (!*text)
        return 0;
    if (*text == '\'') {
        length += literal_character_length(text + 1);
    } else if (*text == '"') {
        while (text[length] != '"' && literal_character_length(text + length))
            length += literal_character_length(text + length);
    } else {
        while (is_word_character(*text) && is_word_character(text[length]))
            length++;
        return length;
    }
    return length + (text[length] == *text);
}

bool text_token_is(const char *text, const char *word)
{
    const size_t length = strlen(word);

    return !strncasecmp(text, word, length) && text_token_length(text) == length;
}

const char *text_next_token(const char *text)
{
    text += text_token_length(text);
    return text + strspn(text, " \t");
}

const struct text_piece *text_find_token(const struct text *text, const char *word)
{
    const size_t length = strlen(word);

    for (size_t i = 0; i < text->statements.count; i++) {
        const struct text_piece *const statement = &text->statements.items[i];

        for (const char *at = statement->text; *at; at = text_next_token(at))
            if (!strncmp(at, word, length) && !is_word_character(at[length]) &&
                (at == statement->text || at[-1] != '%'))
                return statement;
    }
    return NULL;
}

/* Every line break becomes \n, and every odd space outside a string a plain one. */
static void tidy(const char *source, char *out)
{
    const char *literal_end = source;

    while (*source) {
        const size_t space = source >= literal_end ? spelling_odd_space_length(source) : 0;

        if (source >= literal_end && (*source == '"' || *source == '\''))
            literal_end = source + text_token_length(source);
        if (*source == '\r') {
            *out++ = '\n';
            source += source[1] == '\n' ? 2 : 1;
        } else if (space || *source == '\f' || *source == '\v') {
            *out++ = ' ';
            source += space ? space : 1;
        } else {
            *out++ = *source++;
        }
    }
    *out = '\0';
}

/* Trims the text from start to end, ends it with a NUL, and keeps it unless nothing is left. */
static bool keep(struct text_pieces *pieces, char *start, char *end, struct text_piece piece,
                 struct error *err)
{
    while (end > start && isblank((unsigned char)end[-1]))
        end--;
    *end = '\0';
    piece.text = start + strspn(start, " \t");
    if (!*piece.text)
        return true;
    if (pieces->count == pieces->capacity) {
        const size_t capacity = 2 * pieces->capacity + 16;
        struct text_piece *const items = reallocarray(pieces->items, capacity, sizeof *items);

        if (!items)
            return error_out_of_memory(err);
        pieces->items = items;
        pieces->capacity = capacity;
    }
    pieces->items[pieces->count++] = piece;
    return true;
}

static bool end_statement(struct splitter *at, struct error *err)
{
    struct text_pieces *const statements = &at->out->statements;
    const size_t before = statements->count;
    const struct text_piece piece = {.line = at->line, .after_semicolon = at->after_semicolon};

    if (!keep(statements, at->start, at->end, piece, err))
        return false;
    at->start = ++at->end;
    if (at->doubt && statements->count > before)
        return text_error(err, at->line,
                          "\";\" separates statements, so \"%.60s\" would be run as code; start a "
                          "comment with \"#\", or %s",
                          statements->items[before].text, at->doubt);
    return true;
}

static bool end_line(struct splitter *at, struct error *err)
{
    const bool ok = end_statement(at, err);

    at->line++;
    at->after_semicolon = false;
    at->doubt = NULL;
    return ok;
}

/* "; add rax, rbx" alone on a line, or set off in a column, is how other assemblers write a
 * comment, and this one would assemble. */
static bool pass_semicolon(struct splitter *at, struct error *err)
{
    const char *blanks = at->end;

    while (blanks > at->start && isblank((unsigned char)blanks[-1]))
        blanks--;
    const bool empty = blanks == at->start;
    const bool set_off = at->end - blanks > 1 || (at->end > blanks && *blanks == '\t');

    if (!end_statement(at, err))
        return false;
    if (empty && !at->after_semicolon)
        at->doubt = "remove the \";\" if it is code";
    else if (!empty && set_off)
        at->doubt = "put at most one space before the \";\" if it is code";
    at->after_semicolon = true;
    at->next++;
    return true;
}

static bool take_comment(struct splitter *at, size_t length, struct error *err)
{
    char *const start = memcpy(at->comment_end, at->next, length);

    at->next += length;
    at->comment_end += length + 1;
    return keep(&at->out->comments, start, start + length, (struct text_piece){.line = at->line},
                err);
}

static bool take_block_comment(struct splitter *at, struct error *err)
{
    const char *const close = strstr(at->next + 2, "*/");
    if (!close)
        return text_error(err, at->line, "this \"/*\" comment has no \"*/\"");
    at->next += 2;
    for (const char *end; (end = memchr(at->next, '\n', (size_t)(close - at->next))); at->next++)
        if (!take_comment(at, (size_t)(end - at->next), err) || !end_line(at, err))
            return false;
    if (!take_comment(at, (size_t)(close - at->next), err))
        return false;
    at->next += 2;
    *at->end++ = ' ';
    return true;
}

static bool split_next(struct splitter *at, struct error *err)
{
    const char *const next = at->next;

    if (*next == '\n') {
        at->next++;
        return end_line(at, err);
    }
    if (*next == ';')
        return pass_semicolon(at, err);
    if (next[0] == '/' && next[1] == '*')
        return take_block_comment(at, err);
    if (*next == '#' || (next[0] == '/' && next[1] == '/')) {
        at->next += *next == '#' ? 1 : 2;
        return take_comment(at, strcspn(at->next, "\n"), err);
    }
    const size_t length = text_token_length(next);

    /* as would read on into the next line. */
    if (*next == '"' ? length == 1 || next[length - 1] != '"' : *next == '\'' && length == 1)
        return text_error(
            err, at->line, "a quote is not closed%s",
            at->after_semicolon ? "; \";\" separates statements, and \"#\" starts a comment" : "");
    at->end = mempcpy(at->end, next, length);
    at->next += length;
    return true;
}

static bool may_be_joined(const char *source, const struct text *text)
{
    size_t words = 1;

    if (strpbrk(source, "\r\n") || text->statements.count > 1)
        return false;
    for (const char *at = text->statements.count ? text->statements.items[0].text : ""; *at; at++)
        words += isblank((unsigned char)at[0]) && !isblank((unsigned char)at[1]);
    return text->comments.count || words > USUAL_WORDS;
}

bool text_split(const char *source, struct text *out, struct error *err)
{
    const size_t room = strlen(source) + 2;
    char *const tidied = calloc(room, 1);

    *out = (struct text){.storage = malloc(2 * room)};
    if (!tidied || !out->storage) {
        free(tidied);
        return error_out_of_memory(err);
    }
    struct splitter at = {out, tidied, out->storage, out->storage, out->storage + room, .line = 1};
    bool ok = true;

    tidy(source, tidied);
    while (ok && *at.next)
        ok = split_next(&at, err);
    ok = ok && end_statement(&at, err);
    out->maybe_joined = may_be_joined(source, out);
    free(tidied);
    return ok;
}

void text_free(struct text *text)
{
    free(text->statements.items);
    free(text->comments.items);
    free(text->storage);
    *text = (struct text){0};
}
