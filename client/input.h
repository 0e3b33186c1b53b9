/* Text that the user names: a file, or "-" for standard input. Failures say why. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "client/status.h"
#include "proto/hex.h"

/* UTF-8 without a byte-order mark, with every line ended by LF. The caller frees it. */
enum status input_read(const char *path, char **text);

/* The two steps of that. A NUL follows the bytes, which the second step takes over. */
enum status input_read_bytes(const char *path, struct bytes *out);
enum status input_to_text(const char *path, const struct bytes *file, char **text);

/* What messages call the path. */
const char *input_name(const char *path);

struct input_cursor {
    const char *path;
    const char *at; /* in a NUL-terminated text */
    uint32_t line;  /* of at, from 1 */
};

/* Moves past white space; false at the end of the text. */
bool input_skip_space(struct input_cursor *cursor);

/* Reads the object or array at the cursor, which the caller owns, and moves past it. */
enum status input_next_json(struct input_cursor *cursor, json_t **out);
