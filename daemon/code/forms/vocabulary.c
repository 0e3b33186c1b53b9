#include "daemon/code/forms/vocabulary.h"

#include <string.h>

const struct term vocabulary_classes[] = {
    {"r8", ZYDIS_REGCLASS_GPR8},    {"r16", ZYDIS_REGCLASS_GPR16}, {"r32", ZYDIS_REGCLASS_GPR32},
    {"r64", ZYDIS_REGCLASS_GPR64},  {"sti", ZYDIS_REGCLASS_X87},   {"mm", ZYDIS_REGCLASS_MMX},
    {"xmm", ZYDIS_REGCLASS_XMM},    {"ymm", ZYDIS_REGCLASS_YMM},   {"zmm", ZYDIS_REGCLASS_ZMM},
    {"tmm", ZYDIS_REGCLASS_TMM},    {"k", ZYDIS_REGCLASS_MASK},    {"sreg", ZYDIS_REGCLASS_SEGMENT},
    {"cr", ZYDIS_REGCLASS_CONTROL}, {"dr", ZYDIS_REGCLASS_DEBUG},  {NULL, 0},
};

const struct term vocabulary_prefixes[] = {
    {"lock", ZYDIS_ATTRIB_HAS_LOCK},
    {"rep", ZYDIS_ATTRIB_HAS_REP},
    {"repe", ZYDIS_ATTRIB_HAS_REPE},
    {"repne", ZYDIS_ATTRIB_HAS_REPNE},
    {NULL, 0},
};

const struct term vocabulary_broadcasts[] = {
    {"{1to2}", ZYDIS_BROADCAST_MODE_1_TO_2},   {"{1to4}", ZYDIS_BROADCAST_MODE_1_TO_4},
    {"{1to8}", ZYDIS_BROADCAST_MODE_1_TO_8},   {"{1to16}", ZYDIS_BROADCAST_MODE_1_TO_16},
    {"{1to32}", ZYDIS_BROADCAST_MODE_1_TO_32}, {NULL, 0},
};

const struct term vocabulary_roundings[] = {
    {"{rn-sae}", ZYDIS_ROUNDING_MODE_RN}, {"{rd-sae}", ZYDIS_ROUNDING_MODE_RD},
    {"{ru-sae}", ZYDIS_ROUNDING_MODE_RU}, {"{rz-sae}", ZYDIS_ROUNDING_MODE_RZ},
    {"{er}", ZYDIS_ROUNDING_MODE_RN},     {NULL, 0},
};

const struct term *vocabulary_find(const struct term *list, const char *word)
{
    for (; list->word; list++)
        if (!strcmp(list->word, word))
            return list;
    return NULL;
}

const char *vocabulary_word(const struct term *list, uint64_t meaning)
{
    while (list->word && list->meaning != meaning)
        list++;
    return list->word;
}
