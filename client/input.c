#include "client/input.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "client/terminal.h"

enum { MAX_INPUT_MIB = 256, CHUNK_BYTES = 1 << 16 };

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

const char *input_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

/* Why the stream is not text that can be used, or NULL. */
static const char *copy_all(FILE *from, FILE *to)
{
    char chunk[CHUNK_BYTES];

    for (size_t size, total = 0; (size = fread(chunk, 1, sizeof chunk, from)) > 0;) {
        total += size;
        if (total > (size_t)MAX_INPUT_MIB << 20)
            return "it is larger than 256 MiB; split it";
        if (fwrite(chunk, 1, size, to) != size)
            return strerror(errno);
    }
    return ferror(from) ? strerror(errno) : NULL;
}

/* Files that were joined have a mark at the start of each part. */
static void normalize(char *text)
{
    char *to = text;

    for (const char *from = text; *from;) {
        if ((to == text || to[-1] == '\n') && strncmp(from, BYTE_ORDER_MARK, 3) == 0) {
            from += 3;
        } else if (*from == '\r') {
            /* Before an LF, more than one is the trace of a second conversion. */
            const size_t returns = strspn(from, "\r");

            from += returns;
            if (*from != '\n')
                to = (char *)memset(to, '\n', returns) + returns;
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
}

static bool is_utf8(const char *text)
{
    json_t *const string = json_string(text);
    const bool valid = string != NULL;

    json_decref(string);
    return valid;
}

enum status input_read_bytes(const char *path, struct bytes *out)
{
    FILE *const file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    char *data = NULL;

    *out = (struct bytes){0};
    if (!file)
        return terminal_fail(STATUS_REFUSED, "cannot read %s: %s", path, strerror(errno));
    FILE *const copy = open_memstream(&data, &out->size);
    if (!copy)
        abort();
    const char *const why = copy_all(file, copy);
    fclose(file);
    if (fclose(copy) != 0 || !data)
        abort();
    if (why) {
        free(data);
        return terminal_fail(STATUS_REFUSED, "cannot read %s: %s", input_name(path), why);
    }
    out->data = (uint8_t *)data;
    return STATUS_OK;
}

enum status input_to_text(const char *path, const struct bytes *file, char **text)
{
    char *const data = (char *)file->data;
    const char *const why = memchr(data, '\0', file->size)
                                ? "it is binary or UTF-16; give text in UTF-8, and machine code as "
                                  "hex digits or an object"
                            : is_utf8(data) ? NULL
                                            : "it is not UTF-8; save it in that encoding";

    *text = why ? NULL : data;
    if (why) {
        free(data);
        return terminal_fail(STATUS_REFUSED, "cannot read %s: %s", input_name(path), why);
    }
    normalize(data);
    return STATUS_OK;
}

enum status input_read(const char *path, char **text)
{
    struct bytes file;
    const enum status status = input_read_bytes(path, &file);

    *text = NULL;
    return file.data ? input_to_text(path, &file, text) : status;
}

static void advance(struct input_cursor *cursor, size_t count)
{
    while (count--)
        cursor->line += *cursor->at++ == '\n';
}

bool input_skip_space(struct input_cursor *cursor)
{
    advance(cursor, strspn(cursor->at, " \t\n\x1a"));
    return *cursor->at != '\0';
}

enum status input_next_json(struct input_cursor *cursor, json_t **out)
{
    json_error_t error;

    *out = json_loads(cursor->at, JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &error);
    if (!*out)
        return terminal_fail(STATUS_REFUSED, "%s, line %u: this is not valid JSON: %s%s",
                             input_name(cursor->path), cursor->line + (uint32_t)error.line - 1,
                             error.text,
                             json_error_code(&error) == json_error_numeric_overflow
                                 ? "; write large numbers as hex strings"
                                 : "");
    advance(cursor, (size_t)error.position);
    return STATUS_OK;
}
