/* Pieces of JSON, printed straight to a stream: stored JSON is spliced and never parsed again. A
 * stream that ran out of memory says so through ferror. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* jansson's flags for what is read again, and for what was measured. */
enum {
    TEXT_EXACT = JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(17),
    TEXT_MEASURED = JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(6),
};

/* The flags for what users gave: no value changes, and 0.1 is not 0.10000000000000001. */
size_t text_as_given(const json_t *json);

/* text is UTF-8. NULL prints null. */
void text_string(FILE *out, const char *text);

/* Six significant digits, but a whole number, which may be an exact count, in full; null unless
 * finite. */
void text_real(FILE *out, double real);

/* "2027-01-31T09:30:00.000000Z" */
void text_time(FILE *out, int64_t unix_us);

/* A member after others: its comma, its name and its value. "" prints null here. */
void text_string_member(FILE *out, const char *name, const char *text);
void text_real_member(FILE *out, const char *name, double real);

/* A stream into memory. It must not move while it is open. */
struct text_buffer {
    FILE *out;
    char *text;
    size_t size;
};

/* Close it either way. */
bool text_buffer_open(struct text_buffer *buffer);

/* The text, which the caller frees; NULL if memory ran out at any point. */
char *text_buffer_close(struct text_buffer *buffer);
