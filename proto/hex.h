/* Bytes and numbers as hexadecimal text. */
#pragma once

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

/* Heap bytes, owned by the struct that holds them. */
struct bytes {
    uint8_t *data;
    size_t size;
};

enum { HASH_TEXT_SIZE = 33 };

/* These return NULL when out of memory. */
json_t *hex_number_json(uint64_t number);                 /* "0x1f" */
json_t *hex_bytes_json(const uint8_t *data, size_t size); /* "480fafc0" */

/* The 128-bit BLAKE2b digest that names code and stored data. */
void hex_hash(const void *data, size_t size, char text[HASH_TEXT_SIZE]);
