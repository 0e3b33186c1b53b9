/* jansson's reading and writing, for JSON that may hold megabytes of base64. jansson takes about
 * 20 ns for each character of a string, so long ones that need no escapes are copied past it. */
#pragma once

#include <jansson.h>

/* As json_loadb, but text may be NULL. */
json_t *bulk_json_load(const char *text, size_t size, size_t flags, json_error_t *fault);

/* As bulk_json_load, up to the NUL. */
json_t *bulk_json_load_text(const char *text, size_t flags);

/* As json_dumps. flags has JSON_COMPACT, and neither indents nor sorts. */
char *bulk_json_dump(const json_t *json, size_t flags);
