/* YAML documents to and from jansson's values. The only user of libyaml. */
#pragma once

#include <stdio.h>

#include "proto/error.h"

/* Cuts a stream at its document markers, so that a broken document cannot spoil the next. Start
 * with at, end and line 1. */
struct yaml_cutter {
    const char *at, *end;
    uint32_t line;
};

struct yaml_piece {
    const char *text;
    size_t size;
    uint32_t line; /* of text in the stream */
};

/* The next document that has more than comments. False at the end. */
bool yaml_json_cut(struct yaml_cutter *cutter, struct yaml_piece *out);

/* Every scalar becomes a string. Refuses aliases, repeated keys and deep nesting, with
 * ERROR_INVALID and the line. NULL on failure. */
json_t *yaml_json_parse(const struct yaml_piece *piece, struct error *err);

/* Writes one document of objects, arrays, strings and numbers. False when out of memory. */
bool yaml_json_write(FILE *out, json_t *document);
