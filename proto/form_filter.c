#include "proto/form_filter.h"

#include <stdlib.h>

#include "proto/limits.h"

static bool read_names(const json_t *list, const char ***out, size_t *count, struct error *err)
{
    bool ok = !list || json_is_null(list) || json_array_size(list);

    *count = json_array_size(list);
    if (*count > LIMIT_SWEEP_NAMES)
        return error_set(err, ERROR_INVALID, "give at most %d names", LIMIT_SWEEP_NAMES);
    if (!(*out = calloc(*count + 1, sizeof **out)))
        return error_out_of_memory(err);
    for (size_t i = 0; ok && i < *count; i++)
        ok = ((*out)[i] = json_string_value(json_array_get(list, i))) != NULL;
    return ok || error_set(err, ERROR_INVALID,
                           "give a list of one or more strings, in [ ], or leave it out");
}

bool form_filter_read(const json_t *json, const char *pointer, struct form_filter *out,
                      struct error *err)
{
    *out = (struct form_filter){0};
    if (!read_names(json_object_get(json, "mnemonics"), &out->mnemonics, &out->mnemonic_count, err))
        return error_locate(err, "%s/mnemonics", pointer);
    return read_names(json_object_get(json, "extensions"), &out->extensions, &out->extension_count,
                      err) ||
           error_locate(err, "%s/extensions", pointer);
}

void form_filter_free(struct form_filter *filter)
{
    free(filter->mnemonics);
    free(filter->extensions);
    *filter = (struct form_filter){0};
}
