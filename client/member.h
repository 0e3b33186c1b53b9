/* Members of the daemon's replies. The object may be NULL. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <string.h>

/* "" unless the member is a string. */
static inline const char *member_text(const json_t *object, const char *key)
{
    const char *const text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

static inline bool member_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(member_text(object, key), text) == 0;
}

static inline bool member_is_true(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static inline json_int_t member_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static inline double member_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}
