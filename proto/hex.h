/* Bytes and numbers as hexadecimal text. */
#pragma once

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/error.h"

/* Heap bytes, owned by the struct that holds them. */
struct bytes {
    uint8_t *data;
    size_t size;
};

enum { HASH_TEXT_SIZE = 33 };

/* These return NULL when out of memory. */
json_t *hex_number_json(uint64_t number);                 /* "0x1f" */
json_t *hex_bytes_json(const uint8_t *data, size_t size); /* "480fafc0" */

/* The value of a hex digit in either case, or -1. */
int hex_digit(char character);

/* Bytes as people type them: "480f", "48 0F", "{0x48, 0xf}", "\x48\x0f". Text without a digit gives
 * no bytes. On failure fills err with ERROR_INVALID and the line, and leaves out empty. */
bool hex_parse_bytes(const char *text, struct bytes *out, struct error *err);

/* Base64, which may be broken into lines. Fails as hex_parse_bytes does. */
bool hex_parse_base64(const char *text, struct bytes *out, struct error *err);

/* NULL when out of memory. */
json_t *hex_base64_json(const void *data, size_t size);

/* False when out of memory. */
bool bytes_copy(struct bytes *out, const void *data, size_t size);

/* The 128-bit BLAKE2b digest that names code and stored data. */
void hex_hash(const void *data, size_t size, char text[HASH_TEXT_SIZE]);

/* Takes over a JSON string, which may be NULL. One of more than most bytes is cut, and ends in a
 * hash of the whole. */
json_t *hex_shorten(json_t *text, size_t most);
