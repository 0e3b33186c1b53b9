/* The words of the notation, for its reader and its writer. */
#pragma once

#include <Zydis/Zydis.h>

/* Each list ends with a NULL word. */
struct term {
    const char *word;
    uint64_t meaning;
};

extern const struct term vocabulary_classes[];    /* ZydisRegisterClass */
extern const struct term vocabulary_prefixes[];   /* ZydisInstructionAttributes */
extern const struct term vocabulary_broadcasts[]; /* ZydisBroadcastMode */
extern const struct term vocabulary_roundings[];  /* ZydisRoundingMode */

/* These return NULL if the list has no such term. */
const struct term *vocabulary_find(const struct term *list, const char *word);
const char *vocabulary_word(const struct term *list, uint64_t meaning);
