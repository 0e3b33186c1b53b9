/* The names that narrow a sweep. */
#pragma once

#include <stddef.h>

#include "proto/error.h"

/* A form must match both lists; an empty one matches all. */
struct form_filter {
    const char **mnemonics, **extensions;
    size_t mnemonic_count, extension_count;
};

/* From the members "mnemonics" and "extensions" of json, whose strings it borrows; pointer says
 * where json is in the request. The caller frees out, also on failure. */
bool form_filter_read(const json_t *json, const char *pointer, struct form_filter *out,
                      struct error *err);

/* Accepts a zeroed filter. */
void form_filter_free(struct form_filter *filter);
