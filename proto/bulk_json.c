#include "proto/bulk_json.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 64, DEEPEST_LEVEL = 64, SAFE_DIGITS = 18, FIRST_ROOM_BYTES = 256 };

static bool is_special(char character)
{
    return ((int8_t)character < ' ') | (character == '"') | (character == '\\');
}

/* How many of the first characters are ASCII that stands for itself in a string. */
static size_t plain_length(const char *text, size_t size)
{
    size_t length = 0;

    for (; length + BLOCK_BYTES <= size; length += BLOCK_BYTES) {
        uint8_t special = 0;

        for (size_t i = 0; i < BLOCK_BYTES; i++) /* without a branch, so in vectors */
            special |= is_special(text[length + i]);
        if (special)
            break;
    }
    while (length < size && !is_special(text[length]))
        length++;
    return length;
}

/* ---- Reading. A function that gives NULL or false leaves the whole text to jansson. */

struct input {
    const char *at, *end;
};

/* The next character that is not space; NUL at the end. */
static char peek(struct input *in)
{
    for (; in->at < in->end; in->at++)
        if (*in->at != ' ' && *in->at != '\n' && *in->at != '\t' && *in->at != '\r')
            return *in->at;
    return '\0';
}

static bool take(struct input *in, char wanted)
{
    const bool found = peek(in) == wanted;

    in->at += found;
    return found;
}

static json_t *read_by_jansson(struct input *in)
{
    json_error_t fault;
    json_t *const json = json_loadb(in->at, (size_t)(in->end - in->at),
                                    JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &fault);

    in->at += json ? fault.position : 0;
    return json;
}

/* At a quote. Gives the characters, or NULL without moving if any is special. */
static const char *take_plain_string(struct input *in, size_t *length)
{
    const char *const start = in->at + 1;

    *length = plain_length(start, (size_t)(in->end - start));
    if (start + *length == in->end || start[*length] != '"')
        return NULL;
    in->at = start + *length + 1;
    return start;
}

static json_t *read_scalar(struct input *in)
{
    const char *digit = in->at;
    json_int_t number = 0;
    size_t length = 0;

    if (*in->at == '"') {
        const char *const plain = take_plain_string(in, &length);

        return plain ? json_stringn_nocheck(plain, length) : read_by_jansson(in);
    }
    for (; digit < in->end && isdigit((uint8_t)*digit) && length < SAFE_DIGITS; length++)
        number = 10 * number + (*digit++ - '0');
    if (digit == in->at || digit == in->end || !strchr(",]}", *digit) ||
        (*in->at == '0' && length > 1))
        return read_by_jansson(in);
    in->at = digit;
    return json_integer(number);
}

static json_t *read_value(struct input *in, int level);

// NOLINTNEXTLINE(misc-no-recursion): DEEPEST_LEVEL bounds it
static bool read_member(struct input *in, json_t *object, int level)
{
    const size_t count = json_object_size(object);
    size_t length = 0;

    if (peek(in) != '"')
        return false;
    const char *const plain = take_plain_string(in, &length);
    json_t *const key = plain ? NULL : read_by_jansson(in);
    const bool ok = (plain || key) && take(in, ':') &&
                    !json_object_setn_new_nocheck(object, plain ? plain : json_string_value(key),
                                                  plain ? length : json_string_length(key),
                                                  read_value(in, level));

    json_decref(key);
    return ok && json_object_size(object) > count;
}

// NOLINTNEXTLINE(misc-no-recursion): DEEPEST_LEVEL bounds it
static json_t *read_value(struct input *in, int level)
{
    const char first = peek(in), last = first == '{' ? '}' : ']';

    if (!first || level == DEEPEST_LEVEL)
        return NULL;
    if (first != '{' && first != '[')
        return read_scalar(in);
    json_t *const json = first == '{' ? json_object() : json_array();
    bool ok = false;

    in->at++;
    if (take(in, last))
        return json;
    do {
        ok = first == '{' ? read_member(in, json, level + 1)
                          : !json_array_append_new(json, read_value(in, level + 1));
    } while (ok && take(in, ','));
    if (ok && take(in, last))
        return json;
    json_decref(json);
    return NULL;
}

json_t *bulk_json_load(const char *text, size_t size, size_t flags, json_error_t *fault)
{
    struct input in = {text, size ? text + size : text};
    const char first = peek(&in);
    json_t *const json = first == '{' || first == '[' || (first == '"' && flags & JSON_DECODE_ANY)
                             ? read_value(&in, 0)
                             : NULL;

    if (json && (flags & JSON_DISABLE_EOF_CHECK || (!peek(&in) && in.at == in.end))) {
        if (fault)
            *fault = (json_error_t){.line = -1, .column = -1, .position = (int)(in.at - text)};
        return json;
    }
    json_decref(json);
    return json_loadb(text, size, flags, fault);
}

json_t *bulk_json_load_text(const char *text, size_t flags)
{
    return bulk_json_load(text, text ? strlen(text) : 0, flags, NULL);
}

/* ---- Writing */

struct output {
    char *text;
    size_t size, room;
    size_t flags;
};

/* Zero if it worked, as jansson wants. */
static int append(const char *text, size_t size, void *context)
{
    struct output *const out = context;

    if (out->size + size > out->room) {
        char *const grown = realloc(out->text, 2 * (out->size + size));

        if (!grown)
            return -1;
        out->text = grown;
        out->room = 2 * (out->size + size);
    }
    memcpy(out->text + out->size, text, size);
    out->size += size;
    return 0;
}

static bool put(struct output *out, char character)
{
    return append(&character, 1, out) == 0;
}

static bool write_string(struct output *out, const char *text, size_t length)
{
    if (plain_length(text, length) == length)
        return put(out, '"') && append(text, length, out) == 0 && put(out, '"');
    json_t *const string = json_stringn_nocheck(text, length);
    const bool ok = json_dump_callback(string, append, out, out->flags) == 0;

    json_decref(string);
    return ok;
}

static bool write_count(struct output *out, json_int_t count)
{
    char digits[SAFE_DIGITS + 1], *first = digits + sizeof digits;

    do {
        *--first = (char)('0' + count % 10);
    } while (count /= 10);
    return append(first, (size_t)(digits + sizeof digits - first), out) == 0;
}

// NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth
static bool write_value(struct output *out, json_t *json)
{
    const char *key = NULL;
    json_t *member = NULL;
    size_t index = 0;

    if (json_is_string(json))
        return write_string(out, json_string_value(json), json_string_length(json));
    if (json_is_integer(json) && json_integer_value(json) >= 0)
        return write_count(out, json_integer_value(json));
    if (!json_object_size(json) && !json_array_size(json))
        return json_dump_callback(json, append, out, out->flags) == 0;
    json_object_foreach (json, key, member)
        if (!put(out, index++ ? ',' : '{') || !write_string(out, key, strlen(key)) ||
            !put(out, ':') || !write_value(out, member))
            return false;
    json_array_foreach (json, index, member)
        if (!put(out, index ? ',' : '[') || !write_value(out, member))
            return false;
    return put(out, json_is_object(json) ? '}' : ']');
}

char *bulk_json_dump(const json_t *json, size_t flags)
{
    if (!json_is_object(json) && !json_is_array(json) && !(flags & JSON_ENCODE_ANY))
        return NULL;
    struct output out = {malloc(FIRST_ROOM_BYTES), 0, FIRST_ROOM_BYTES, flags | JSON_ENCODE_ANY};
    if (out.text && write_value(&out, (json_t *)json) && put(&out, '\0'))
        return out.text;
    free(out.text);
    return NULL;
}
