/* Job fields given as text, as in the query of an upload. */
#include <string.h>

#include "proto/job.h"

/* JSON where the text is JSON, else a string, which job_parse accepts or explains. */
static json_t *json_or_string(const char *text)
{
    json_t *const json = json_loads(text, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, NULL);

    return json ? json : json_string(text);
}

static json_t *split_at_commas(const char *text)
{
    json_t *const list = json_array();

    while (*text) {
        const size_t length = strcspn(text, ",");

        if (json_array_append_new(list, json_stringn(text, length))) {
            json_decref(list);
            return NULL;
        }
        text += length + (text[length] == ',');
    }
    return list;
}

static json_t *field_value(enum job_field_kind kind, const char *text)
{
    if (kind == FIELD_STRING || kind == FIELD_CHOICE)
        return json_string(text);
    if (kind == FIELD_BOOLEAN && (!*text || !strcmp(text, "1") || !strcmp(text, "0")))
        return json_boolean(*text != '0');
    if (kind == FIELD_STRINGS && *text != '[')
        return split_at_commas(text);
    return json_or_string(text);
}

/* Takes over value. */
static bool set_once(json_t *object, const char *member, json_t *value, const char *key,
                     struct error *err)
{
    if (json_object_get(object, member)) {
        json_decref(value);
        error_set(err, ERROR_INVALID, "given twice; give it once");
    } else if (json_object_set_new(object, member, value)) {
        error_set(err, ERROR_INVALID, "give text in UTF-8, and each field in one form only");
    } else {
        return true;
    }
    return error_locate_member(err, "", key);
}

/* What follows "<plural>." or its singular in key, or NULL. */
static const char *member_after(const char *key, const char *plural)
{
    const size_t length = strcspn(key, ".");
    const bool matches = length + 1 >= strlen(plural) && !strncmp(key, plural, length);

    return matches && key[length] ? key + length + 1 : NULL;
}

static json_t *inner_object(json_t *json, const char *name)
{
    if (!json_object_get(json, name))
        json_object_set_new(json, name, json_object());
    return json_object_get(json, name);
}

static bool add_argument(json_t *json, const char *text, struct error *err)
{
    json_t *const argument = argument_from_text(text, err);

    if (!json_object_get(json, "args"))
        json_object_set_new(json, "args", json_array());
    if (argument && json_array_append_new(json_object_get(json, "args"), argument))
        return error_invalid(err, "/args", "args: give a list in JSON, or each as arg=int:7");
    return argument || error_locate(err, "/arg");
}

bool job_set_from_text(json_t *json, const char *key, const char *value, struct error *err)
{
    const char *const text = value ? value : "";
    const char *const label = member_after(key, "labels");
    const char *const name = member_after(key, "registers");

    if (!strcmp(key, "arg"))
        return add_argument(json, text, err);
    if (!strncmp(key, "on.", strlen("on.")))
        return set_once(inner_object(json, "on"), key + strlen("on."), json_string(text), key, err);
    if (label)
        return set_once(inner_object(json, "labels"), label, json_string(text), key, err);
    if (name)
        return set_once(inner_object(json, "registers"), name, json_or_string(text), key, err);
    const struct job_field *const field = job_field_find(key, err);

    return field && set_once(json, key, field_value(field->kind, text), key, err);
}
