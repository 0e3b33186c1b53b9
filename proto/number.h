/* Whole numbers as users give them. Failures fill err with ERROR_INVALID and no pointer. */
#pragma once

#include <stddef.h>

#include "proto/error.h"

enum { NUMBER_BYTES = 64 };

struct number {
    uint8_t magnitude[NUMBER_BYTES]; /* little-endian */
    bool negative;
    size_t digits; /* hex digits as written, leading zeros included */
};

/* Hex digits, with or without 0x; underscores may group them. */
bool number_parse_hex(const char *text, struct number *out, struct error *err);

/* A JSON integer or hex string. A string that reads as decimal too ("10") is refused. */
bool number_from_json(const json_t *json, struct number *out, struct error *err);

/* Writes size bytes of two's complement. False if the number fits neither signed nor unsigned. */
bool number_store(const struct number *number, uint8_t *out, size_t size);

bool number_to_address(const struct number *number, uint64_t *out, struct error *err);

/* A JSON number that is whole, as 1e3 is, and within bounds. */
bool number_bounded(const json_t *json, uint32_t min, uint32_t max, uint32_t *out,
                    struct error *err);
