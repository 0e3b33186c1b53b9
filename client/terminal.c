#include "client/terminal.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The length of the character at text if it must be escaped, else 0. */
static size_t control_length(const uint8_t *text, size_t size, uint32_t *character)
{
    *character = text[0];
    if (text[0] < 0x20 || text[0] == 0x7f)
        return 1;
    if (size >= 2 && text[0] == 0xc2 && text[1] < 0xa0) {
        *character = text[1];
        return 2;
    }
    if (size < 3 || text[0] != 0xe2)
        return 0;
    *character = 0x2000U | (text[1] & 0x3fU) << 6 | (text[2] & 0x3fU);
    const bool reorders = (*character >= 0x2028 && *character <= 0x202e) ||
                          (*character >= 0x2066 && *character <= 0x2069);
    return reorders ? 3 : 0;
}

static void write_line(FILE *stream, const char *prefix, const char *text, size_t size)
{
    fputs(prefix, stream);
    for (size_t at = 0; at < size;) {
        uint32_t character;
        const size_t length = control_length((const uint8_t *)text + at, size - at, &character);

        if (length && character != '\t')
            fprintf(stream, "\\u%04x", character);
        else
            putc_unlocked(text[at], stream);
        at += length ? length : 1;
    }
    putc_unlocked('\n', stream);
}

__attribute__((format(printf, 3, 0))) static void format_line(FILE *stream, const char *prefix,
                                                              const char *format, va_list args)
{
    char *text;
    const int size = vasprintf(&text, format, args);

    if (size < 0)
        abort();
    write_line(stream, prefix, text, (size_t)size);
    free(text);
}

void terminal_line(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    format_line(stdout, "", format, args);
    va_end(args);
}

void terminal_block(const char *indent, const char *text, size_t size)
{
    for (const char *const end = text + size; text < end;) {
        const char *const line_end = memchr(text, '\n', (size_t)(end - text));
        const size_t length = (size_t)((line_end ? line_end : end) - text);

        write_line(stdout, indent, text, length);
        text += length + 1;
    }
}

void terminal_note(const char *format, ...)
{
    va_list args;

    fflush(stdout);
    va_start(args, format);
    format_line(stderr, "snipbench: ", format, args);
    va_end(args);
}

enum status terminal_fail(enum status status, const char *format, ...)
{
    va_list args;

    fflush(stdout);
    va_start(args, format);
    format_line(stderr, "snipbench: ", format, args);
    va_end(args);
    return status;
}
