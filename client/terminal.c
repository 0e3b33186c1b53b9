#include "client/terminal.h"

#include <locale.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "proto/macros.h"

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

int terminal_width(const char *text)
{
    static locale_t utf8;
    int columns = 0;

    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    const locale_t before = uselocale(utf8);
    for (size_t left = strlen(text), length; left; text += length, left -= length) {
        uint32_t control;
        wchar_t character = L'?';

        length = control_length((const uint8_t *)text, left, &control);
        if (length && control != '\t') {
            columns += (int)strlen("\\u0000");
            continue;
        }
        const int decoded = mbtowc(&character, text, left);
        length = (size_t)MAX_OF(decoded, 1);
        columns += abs(wcwidth(character)); /* -1 for one that is newer than the library */
    }
    uselocale(before);
    return columns;
}

int terminal_padded(const char *text, int columns)
{
    return (int)strlen(text) + MAX_OF(columns - terminal_width(text), 0);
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
