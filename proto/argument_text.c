/* Arguments in short, as a command line or a query gives them. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/argument.h"

/* A number where the text is one, else a string, which arguments_parse accepts or explains. */
static json_t *number_or_string(const char *text)
{
    char *end;

    errno = 0;
    const long long integer = strtoll(text, &end, 10);
    if (*text && !*end && !errno)
        return json_integer(integer);
    errno = 0;
    const unsigned long long large = strtoull(text, &end, 10);
    if (*text && *text != '-' && !*end && !errno)
        return hex_number_json(large);
    json_t *const real = json_loads(text, JSON_DECODE_ANY, NULL);
    if (json_is_real(real))
        return real;
    json_decref(real);
    return json_string(text);
}

/* "4096", "read" or "key=value". */
static bool set_part(json_t *buffer, char *part)
{
    char *const equals = strchr(part, '=');
    const char *const value = equals ? equals + 1 : part;
    const char *const key = equals ? part : *part >= '0' && *part <= '9' ? "size" : "access";

    if (equals)
        *equals = '\0';
    const bool is_bytes = !strcmp(key, "fill") || !strcmp(key, "data");
    return !json_object_get(buffer, key) &&
           !json_object_set_new(buffer, key,
                                is_bytes ? json_string(value) : number_or_string(value));
}

static json_t *buffer_from_text(char *parts)
{
    json_t *const buffer = json_object();

    for (char *part; (part = strsep(&parts, ":"));) {
        if (!set_part(buffer, part)) {
            json_decref(buffer);
            return NULL;
        }
    }
    return buffer;
}

json_t *argument_from_text(const char *text, struct error *err)
{
    char *const kind = strdup(text);
    char *const colon = kind ? strchr(kind, ':') : NULL;
    json_t *json = NULL;

    if (*text == '{') {
        json = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    } else if (colon) {
        *colon = '\0';
        json = json_pack("{so}", kind,
                         !strcasecmp(kind, "buffer") ? buffer_from_text(colon + 1)
                         : !strcasecmp(kind, "int")  ? number_or_string(colon + 1)
                                                     : json_string(colon + 1));
    }
    if (!json)
        error_set(err, ERROR_INVALID,
                  "\"%.60s\" is no argument; write int:7, float:1.5, double:1.5, buffer:4096:read, "
                  "buffer:4096:fill=01 or buffer:4096:random=int32",
                  text);
    free(kind);
    return json;
}
