#include "proto/target.h"

#include <ctype.h>
#include <string.h>

#include "proto/spelling.h"

bool target_is_name(const char *text)
{
    json_t *const utf8 = json_string(text);
    bool ok = utf8 && *text && strlen(text) <= LIMIT_MACHINE_NAME_BYTES;

    json_decref(utf8);
    for (; ok && *text; text++)
        ok = !iscntrl((unsigned char)*text);
    return ok;
}

bool target_read_wish(json_t *value, struct target_wish *out, struct error *err)
{
    static const char *const keys[] = {"host", "cpu", "each", NULL};
    static const char *const units[] = {"cpu", NULL};
    void *const member = json_object_iter(value);
    const char *const key = json_object_iter_key(member);
    uint32_t choice = 0;

    if (json_object_size(value) != 1 || !spelling_choose(keys, key, &choice, err))
        return error_set(err, ERROR_INVALID,
                         "give one of {\"host\": NAME}, {\"cpu\": MODEL} and {\"each\": \"cpu\"}");
    out->kind = ON_HOST + choice;
    out->name = json_string_value(json_object_iter_value(member));
    if (out->kind == ON_EACH_CPU
            ? spelling_choose(units, out->name, &choice, err)
            : target_is_name(out->name) ||
                  error_set(err, ERROR_INVALID, "give a name from GET /v1/hosts, in quotes"))
        return true;
    return error_locate(err, "/on/%s", key);
}

const char *target_name(const char *target, const char *prefix)
{
    return target && !strncmp(target, prefix, strlen(prefix)) ? target + strlen(prefix) : NULL;
}

static bool names(const char *target, const char *prefix, const json_t *value)
{
    const char *const name = target_name(target, prefix);

    return name && json_is_string(value) && !strcmp(name, json_string_value(value));
}

bool target_includes(const char *target, const json_t *machine)
{
    return !strcmp(target, TARGET_ANY) ||
           names(target, TARGET_HOST, json_object_get(machine, "hostname")) ||
           names(target, TARGET_CPU, json_object_get(machine, "cpu_model"));
}
