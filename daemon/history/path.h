/* Members of JSON at dotted paths such as "result.host.cpu_model". json may be NULL. */
#pragma once

#include <jansson.h>

json_t *path_member(const json_t *json, const char *path);

/* NULL and NAN unless the member is there and of that type. */
const char *path_text(const json_t *json, const char *path);
double path_number(const json_t *json, const char *path);
