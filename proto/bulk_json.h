/* jansson's reading and writing, several times as fast. jansson takes about 20 ns for each
 * character of a string, and a microsecond for each object. So punctuation, integers and strings
 * that need no escapes go past it; it gets the other values, and any text with a fault. */
#pragma once

#include <jansson.h>

/* As json_loadb without JSON_DECODE_INT_AS_REAL, but text may be NULL. */
json_t *bulk_json_load(const char *text, size_t size, size_t flags, json_error_t *fault);

/* As bulk_json_load, up to the NUL. */
json_t *bulk_json_load_text(const char *text, size_t flags);

/* As json_dumps. flags has JSON_COMPACT, and neither indents nor sorts. */
char *bulk_json_dump(const json_t *json, size_t flags);
