#include "proto/hex.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "proto/spelling.h"

json_t *hex_number_json(uint64_t number)
{
    return json_sprintf("0x%" PRIx64, number);
}

json_t *hex_bytes_json(const uint8_t *data, size_t size)
{
    char *const text = malloc(2 * size + 1);
    if (!text)
        return NULL;
    json_t *const json = json_string_nocheck(sodium_bin2hex(text, 2 * size + 1, data, size));
    free(text);
    return json;
}

void hex_hash(const void *data, size_t size, char text[HASH_TEXT_SIZE])
{
    uint8_t digest[HASH_TEXT_SIZE / 2];

    crypto_generichash(digest, sizeof digest, data, size, NULL, 0);
    sodium_bin2hex(text, HASH_TEXT_SIZE, digest, sizeof digest);
}

int hex_digit(char character)
{
    const int lower = character | 0x20;

    if (character >= '0' && character <= '9')
        return character - '0';
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

static size_t separator_length(const char *text)
{
    return *text && strchr(" \t\r\n,;:{}[]\"'", *text) ? 1 : spelling_odd_space_length(text);
}

/* "4801d8,12" would pass for four bytes. */
static bool is_block_and_frequency(const char *text)
{
    const char *const comma = strchr(text, ',');
    if (!comma || comma - text <= 2 || text + strspn(text, "0123456789abcdefABCDEF") != comma)
        return false;
    return comma[1] && !comma[1 + strspn(comma + 1, "0123456789.\r\n")];
}

/* Appends the run of digits at *cursor and moves past it. */
static bool read_group(const char **cursor, struct bytes *out, struct error *err)
{
    const char *const start = *cursor;
    const bool prefixed = (start[0] == '0' || start[0] == '\\') && (start[1] | 0x20) == 'x';
    const char *const digits = prefixed ? start + 2 : start;
    size_t count = 0;

    while (hex_digit(digits[count]) >= 0)
        count++;
    *cursor = digits + count;
    if (!count || (**cursor && **cursor != '\\' && !separator_length(*cursor)))
        return error_set(
            err, ERROR_INVALID,
            "\"%.12s\" is not hex; write bytes as in \"480fafc0\", or send text as asm",
            count ? *cursor : start);
    if (prefixed && count == 1)
        out->data[out->size++] = (uint8_t)hex_digit(*digits);
    else if (count % 2)
        return error_set(err, ERROR_INVALID,
                         "\"%.*s\" has an odd number of digits (%zu); a byte takes two",
                         (int)(count < 32 ? count : 32), digits, count);
    for (size_t i = 0; i + 1 < count; i += 2)
        out->data[out->size++] = (uint8_t)(hex_digit(digits[i]) * 16 + hex_digit(digits[i + 1]));
    return true;
}

bool hex_parse_bytes(const char *text, struct bytes *out, struct error *err)
{
    uint32_t line = 1;

    *out = (struct bytes){0};
    if (is_block_and_frequency(text)) {
        error_set(err, ERROR_INVALID, "this looks like \"hex,frequency\"; leave out \"%.24s\"",
                  strchr(text, ','));
        err->line = line;
        return false;
    }
    out->data = malloc(strlen(text) / 2 + 1);
    if (!out->data)
        return error_out_of_memory(err);
    while (*text) {
        const size_t gap = separator_length(text);

        line += *text == '\n';
        text += gap;
        if (!gap && !read_group(&text, out, err)) {
            free(out->data);
            *out = (struct bytes){0};
            err->line = line;
            return false;
        }
    }
    return true;
}

/* libsodium's base64 takes the same time for any text, and so ten times as long as a table. It is
 * left with padding and faults. */
static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
#define BASE64_SPACE " \t\r\n"

/* Appends whole groups of four digits, and returns how much of the text they are. */
static size_t decode_groups(const uint8_t *text, size_t length, struct bytes *out)
{
    uint32_t values[UINT8_MAX + 1];
    uint8_t *to = out->data;
    size_t at = 0;

    memset(values, UINT8_MAX, sizeof values);
    for (uint32_t i = 0; base64_digits[i]; i++)
        values[(uint8_t)base64_digits[i]] = i;
    while (at + 4 <= length) {
        const uint32_t bits = values[text[at]] << 18 | values[text[at + 1]] << 12 |
                              values[text[at + 2]] << 6 | values[text[at + 3]];

        if (bits >> 24 == 0) {
            *to++ = (uint8_t)(bits >> 16);
            *to++ = (uint8_t)(bits >> 8);
            *to++ = (uint8_t)bits;
            at += 4;
        } else if (strchr(BASE64_SPACE, text[at])) {
            at++;
        } else {
            break;
        }
    }
    out->size = (size_t)(to - out->data);
    return at;
}

bool hex_parse_base64(const char *text, struct bytes *out, struct error *err)
{
    const size_t length = strlen(text), room = length / 4 * 3 + 3;

    *out = (struct bytes){.data = malloc(room)};
    if (!out->data)
        return error_out_of_memory(err);
    const size_t done = decode_groups((const uint8_t *)text, length, out);
    size_t rest = 0;
    if (!sodium_base642bin(out->data + out->size, room - out->size, text + done, length - done,
                           BASE64_SPACE, &rest, NULL, sodium_base64_VARIANT_ORIGINAL)) {
        out->size += rest;
        return true;
    }
    free(out->data);
    *out = (struct bytes){0};
    return error_set(err, ERROR_INVALID,
                     "this is not base64, or it is cut short; give what `base64 -w0 FILE` prints");
}

json_t *hex_base64_json(const void *data, size_t size)
{
    const size_t room = sodium_base64_encoded_len(size, sodium_base64_VARIANT_ORIGINAL);
    const uint8_t *from = data;
    char *const text = malloc(room), *to = text;

    if (!text)
        return NULL;
    for (; size >= 3; size -= 3, from += 3) {
        const uint32_t bits = (uint32_t)(from[0] << 16 | from[1] << 8 | from[2]);

        *to++ = base64_digits[bits >> 18];
        *to++ = base64_digits[bits >> 12 & 63];
        *to++ = base64_digits[bits >> 6 & 63];
        *to++ = base64_digits[bits & 63];
    }
    sodium_bin2base64(to, room - (size_t)(to - text), from, size, sodium_base64_VARIANT_ORIGINAL);
    json_t *const json = json_stringn_nocheck(text, room - 1);
    free(text);
    return json;
}

bool bytes_copy(struct bytes *out, const void *data, size_t size)
{
    *out = (struct bytes){.data = malloc(size + 1)};
    if (!out->data)
        return false;
    if (size)
        memcpy(out->data, data, size);
    out->size = size;
    return true;
}

json_t *hex_shorten(json_t *text, size_t most)
{
    enum { SHORT_HASH = 8 };
    const char *const whole = json_string_value(text);
    size_t kept = most - SHORT_HASH - 1;
    char hash[HASH_TEXT_SIZE];

    if (json_string_length(text) <= most)
        return text;
    while ((whole[kept] & 0xc0) == 0x80) /* inside a character */
        kept--;
    hex_hash(whole, json_string_length(text), hash);

    json_t *const cut = json_sprintf("%.*s~%.*s", (int)kept, whole, SHORT_HASH, hash);
    json_decref(text);
    return cut;
}
