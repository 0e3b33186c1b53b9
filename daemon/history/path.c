#include "daemon/history/path.h"

#include <math.h>
#include <string.h>

json_t *path_member(const json_t *json, const char *path)
{
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1)
        json = json_object_getn(json, path, (size_t)(dot - path));
    return json_object_get(json, path);
}

const char *path_text(const json_t *json, const char *path)
{
    return json_string_value(path_member(json, path));
}

double path_number(const json_t *json, const char *path)
{
    const json_t *const member = path_member(json, path);

    return json_is_number(member) ? json_number_value(member) : NAN;
}
