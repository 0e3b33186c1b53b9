#include "proto/bulk_json.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { LONG_STRING_BYTES = 1024, MOST_LIFTED = 256, BLOCK_BYTES = 64 };

/* The strings that jansson is not shown. */
struct lifted {
    struct span {
        size_t ordinal; /* among all strings and keys */
        size_t start, size;
    } spans[MOST_LIFTED];
    size_t count, bytes;
};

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

static size_t skip_space(const char *text, size_t size, size_t at)
{
    while (at < size && text[at] && strchr(" \t\r\n", text[at]))
        at++;
    return at;
}

/* Returns where the string that starts at start, after its quote, ends. */
static size_t scan_string(const char *text, size_t size, struct span string, struct lifted *lifted)
{
    string.size = plain_length(text + string.start, size - string.start);
    size_t end = string.start + string.size;
    const size_t next = skip_space(text, size, end + 1);

    if (string.size >= LONG_STRING_BYTES && end < size && text[end] == '"' &&
        (next == size || text[next] != ':') && lifted->count < MOST_LIFTED) {
        lifted->spans[lifted->count++] = string;
        lifted->bytes += string.size;
    }
    while (end < size && text[end] != '"')
        end += text[end] == '\\' ? 2 : 1;
    return end;
}

/* Returns where the first value ends, if it is sound and has anything to lift. */
static size_t scan(const char *text, size_t size, struct lifted *lifted)
{
    size_t depth = 0, ordinal = 0;

    for (size_t at = skip_space(text, size, 0); at < size; at++) {
        if (text[at] == '"')
            at = scan_string(text, size, (struct span){ordinal++, .start = at + 1}, lifted);
        else if (text[at] == '{' || text[at] == '[')
            depth++;
        else if (depth && (text[at] == '}' || text[at] == ']'))
            depth--;
        if (!depth && at < size)
            return at + 1;
    }
    return size;
}

struct cursor {
    const char *text;
    const struct span *next, *end;
    size_t ordinal;
};

/* jansson keeps the order of members. */
// NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth
static bool put_back(json_t *json, struct cursor *cursor)
{
    const char *key = NULL;
    json_t *member = NULL;
    size_t index = 0;

    json_object_foreach (json, key, member) {
        cursor->ordinal++;
        if (!put_back(member, cursor))
            return false;
    }
    json_array_foreach (json, index, member)
        if (!put_back(member, cursor))
            return false;
    if (!json_is_string(json) || cursor->next == cursor->end ||
        cursor->ordinal++ != cursor->next->ordinal)
        return true;
    const struct span *const span = cursor->next++;
    return json_string_setn_nocheck(json, cursor->text + span->start, span->size) == 0;
}

static json_t *load_lifted(const char *text, size_t size, size_t flags, const struct lifted *lifted,
                           json_error_t *fault)
{
    struct cursor cursor = {text, lifted->spans, .end = lifted->spans + lifted->count};
    char *const rest = malloc(size - lifted->bytes), *to = rest;
    size_t from = 0;

    if (!rest)
        return NULL;
    for (const struct span *span = cursor.next; span < cursor.end; span++) {
        to = mempcpy(to, text + from, span->start - from);
        from = span->start + span->size;
    }
    memcpy(to, text + from, size - from);
    json_t *const json =
        json_loadb(rest, size - lifted->bytes, flags | JSON_REJECT_DUPLICATES, fault);
    free(rest);
    if (fault)
        fault->position += (int)lifted->bytes;
    if (put_back(json, &cursor))
        return json;
    json_decref(json);
    return NULL;
}

json_t *bulk_json_load(const char *text, size_t size, size_t flags, json_error_t *fault)
{
    struct lifted lifted;

    lifted.count = lifted.bytes = 0;
    const size_t end = size > LONG_STRING_BYTES ? scan(text, size, &lifted) : size;
    json_t *const json =
        lifted.count
            ? load_lifted(text, flags & JSON_DISABLE_EOF_CHECK ? end : size, flags, &lifted, fault)
            : NULL;

    /* A fault is described from the text as it is. */
    return json ? json : json_loadb(text, size, flags, fault);
}

json_t *bulk_json_load_text(const char *text, size_t flags)
{
    return bulk_json_load(text, text ? strlen(text) : 0, flags, NULL);
}

// NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth
static size_t long_string_bytes(json_t *json)
{
    const size_t length = json_string_length(json);
    size_t bytes = length >= LONG_STRING_BYTES ? length : 0, index = 0;
    const char *key = NULL;
    json_t *member = NULL;

    json_object_foreach (json, key, member)
        bytes += long_string_bytes(member);
    json_array_foreach (json, index, member)
        bytes += long_string_bytes(member);
    return bytes;
}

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

static bool write_key(struct output *out, const char *key)
{
    json_t *const string = json_string_nocheck(key);
    const bool ok = json_dump_callback(string, append, out, out->flags) == 0;

    json_decref(string);
    return ok && put(out, ':');
}

// NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth
static bool write_value(struct output *out, json_t *json)
{
    const char *const string = json_string_value(json), *key = NULL;
    const size_t length = json_string_length(json);
    json_t *member = NULL;
    size_t index = 0;

    if (string && plain_length(string, length) == length)
        return put(out, '"') && append(string, length, out) == 0 && put(out, '"');
    if (!json_object_size(json) && !json_array_size(json))
        return json_dump_callback(json, append, out, out->flags) == 0;
    json_object_foreach (json, key, member)
        if (!put(out, index++ ? ',' : '{') || !write_key(out, key) || !write_value(out, member))
            return false;
    json_array_foreach (json, index, member)
        if (!put(out, index ? ',' : '[') || !write_value(out, member))
            return false;
    return put(out, json_is_object(json) ? '}' : ']');
}

char *bulk_json_dump(const json_t *json, size_t flags)
{
    const size_t bulk = long_string_bytes((json_t *)json), room = bulk + LONG_STRING_BYTES;

    if (!bulk)
        return json_dumps(json, flags);
    struct output out = {malloc(room), 0, room, flags | JSON_ENCODE_ANY};
    if (out.text && write_value(&out, (json_t *)json) && put(&out, '\0'))
        return out.text;
    free(out.text);
    return NULL;
}
