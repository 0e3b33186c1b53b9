/* Allowances for text that people type and paste. */
#pragma once

#include <stddef.h>

#include "proto/error.h"

/* Finds which of the words offered to it a misspelt one was meant to be. Set only typed. */
struct spelling {
    const char *typed;
    const char *nearest; /* NULL while none is near */
    size_t distance;
};

void spelling_offer(struct spelling *search, const char *word);

/* Finds text, which may be NULL, among choices, which end with NULL, in any case. Else fills err
 * with ERROR_INVALID, the choices and no pointer. */
bool spelling_choose(const char *const *choices, const char *text, uint32_t *out,
                     struct error *err);

/* The UTF-8 length of the non-breaking space, other wide or zero-width space, or byte-order mark
 * at the start of text; 0 if there is none. */
size_t spelling_odd_space_length(const char *text);
