/* Allowances for text that people type and paste. */
#pragma once

#include <stddef.h>

/* Finds which of the words offered to it a misspelt one was meant to be. Set only typed. */
struct spelling {
    const char *typed;
    const char *nearest; /* NULL while none is near */
    size_t distance;
};

void spelling_offer(struct spelling *search, const char *word);

/* The UTF-8 length of the non-breaking space, other wide or zero-width space, or byte-order mark
 * at the start of text; 0 if there is none. */
size_t spelling_odd_space_length(const char *text);
