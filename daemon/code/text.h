/* Assembly text as people save it, split into statements and comments. Pure functions. */
#pragma once

#include "proto/error.h"

/* A statement or one line of a comment: trimmed, never empty. */
struct text_piece {
    const char *text;
    uint32_t line;
    bool after_semicolon; /* another statement precedes it on its line */
};

struct text_pieces {
    struct text_piece *items;
    size_t count, capacity;
};

struct text {
    struct text_pieces statements, comments;
    bool maybe_joined; /* it looks like a file that lost its line breaks */
    char *storage;
};

/* Fails where a semicolon may have been meant as a comment. The caller frees out either way. */
bool text_split(const char *source, struct text *out, struct error *err);

void text_free(struct text *text);

/* The length of the string, character constant, word or single character at the start of text. */
size_t text_token_length(const char *text);

/* Whether the token at the start of text is word, in any case. */
bool text_token_is(const char *text, const char *word);

/* What follows the token at the start of text, and the blanks after it. */
const char *text_next_token(const char *text);

/* The first statement with this token, other than as a %register; or NULL. */
const struct text_piece *text_find_token(const struct text *text, const char *word);

/* Fills err with ERROR_ASSEMBLY at line. Always returns false. */
bool text_error(struct error *err, uint32_t line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
