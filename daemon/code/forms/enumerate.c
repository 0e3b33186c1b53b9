#include "daemon/code/forms/enumerate.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/code/forms/vocabulary.h"
#include "proto/array.h"
#include "proto/macros.h"

/* An operand to try, in instructions that have at most so many. */
struct candidate {
    const char *word;
    uint8_t most_operands;
    uint16_t element_bytes; /* of a gather or scatter */
};

/* clang-format off */
static const struct candidate candidates[] = {
    {"r8", 2, 0}, {"r16", 3, 0}, {"r32", 4, 0}, {"r64", 4, 0}, {"mm", 3, 0}, {"xmm", 5, 0},
    {"ymm", 5, 0}, {"zmm", 4, 0}, {"k", 4, 0}, {"tmm", 3, 0}, {"st0", 2, 0}, {"sti", 2, 0},
    {"sreg", 2, 0}, {"cr", 2, 0}, {"dr", 2, 0}, {"al", 2, 0}, {"ax", 2, 0}, {"eax", 2, 0},
    {"rax", 2, 0}, {"cl", 3, 0}, {"dx", 2, 0},
    {"m8", 4, 0}, {"m16", 4, 0}, {"m32", 4, 0}, {"m48", 2, 0}, {"m64", 4, 0}, {"m80", 2, 0},
    {"m128", 5, 0}, {"m224", 1, 0}, {"m256", 5, 0}, {"m384", 2, 0}, {"m512", 4, 0},
    {"m864", 1, 0}, {"m4096", 1, 0}, {"m4608", 1, 0}, {"m[r64+r64]", 2, 0},
    {"vm32x", 3, 4}, {"vm32y", 3, 4}, {"vm32z", 2, 4},
    {"vm32x", 3, 8}, {"vm32y", 3, 8}, {"vm32z", 2, 8},
    {"1", 2, 0}, {"imm8", 5, 0}, {"imm16", 3, 0}, {"imm32", 3, 0}, {"imm64", 2, 0},
};
/* clang-format on */

/* What lea computes is its addressing mode. */
static const char *const lea_addresses[] = {
    "m[r64+disp8]",     "m[r64+r64]",         "m[r64+r64*4]",
    "m[r64+r64+disp8]", "m[r64+r64*4+disp8]", "m[rip+disp32]",
};

struct search {
    struct form_list *list;
    ZydisEncoderOperand samples[ZYDIS_ENCODER_MAX_OPERANDS][COUNT_OF(candidates)];
    ZydisEncoderRequest request;
    size_t first; /* of this mnemonic's forms */
    bool may_be_evex, moves_tiles, out_of_memory;
};

/* The search for all forms takes a second, so what it has found for a mnemonic is kept. */
static struct {
    pthread_mutex_t lock;
    struct form_list forms;
    struct span {
        size_t first, end; /* empty until the search, which finds at least SKIP_NO_ENCODING */
    } spans[ZYDIS_MNEMONIC_MAX_VALUE + 1];
} known = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool append(struct form_list *list, const struct form *form)
{
    struct form *const grown = array_make_room(list->items, list->count, sizeof *grown);

    if (!grown)
        return false;
    list->items = grown;
    list->items[list->count++] = *form;
    return true;
}

static void keep(struct search *search, const struct encoding *encoding)
{
    struct form form;

    form_describe(encoding, &form);
    for (size_t i = search->first; i < search->list->count; i++)
        if (!strcmp(search->list->items[i].text, form.text))
            return;
    search->out_of_memory |= !append(search->list, &form);
}

static void keep_with_variants(struct search *search, const struct encoding *encoding)
{
    struct encoding variant;

    keep(search, encoding);
    for (const struct term *prefix = vocabulary_prefixes; prefix->word; prefix++) {
        ZydisEncoderRequest request = encoding->request;

        request.prefixes = prefix->meaning;
        /* Before a move or a store, repne is only another rep. */
        if ((prefix->meaning != ZYDIS_ATTRIB_HAS_REPNE ||
             encoding->decoded.info.attributes & ZYDIS_ATTRIB_ACCEPTS_REPE) &&
            encoding_make(&request, &variant))
            keep(search, &variant);
    }
    for (size_t i = 0;
         search->request.mnemonic == ZYDIS_MNEMONIC_LEA && i < COUNT_OF(lea_addresses); i++) {
        ZydisEncoderRequest request = encoding->request;

        notation_operand(lea_addresses[i], 1, &request.operands[1]);
        request.operands[1].mem.size = sizeof(uint64_t);
        if (encoding_make(&request, &variant))
            keep(search, &variant);
    }
}

static void try_request(struct search *search, bool gathers)
{
    ZydisEncoderRequest *const request = &search->request;
    struct encoding encoding;

    request->allowed_encodings = (ZydisEncodableEncoding)ENCODING_NOT_EVEX;
    if (encoding_find(request, ZYDIS_REGISTER_K0, &encoding))
        keep_with_variants(search, &encoding);
    request->allowed_encodings = ZYDIS_ENCODABLE_ENCODING_EVEX;
    if (search->may_be_evex &&
        encoding_find(request, gathers ? ZYDIS_REGISTER_K1 : ZYDIS_REGISTER_K0, &encoding))
        keep(search, &encoding);
}

/* No instruction has two memory operands, or one of three that follows an immediate. Of four
 * operands, the first two are vectors or masks. */
static bool is_plausible(const struct search *search, const size_t *choices, uint8_t position)
{
    const uint8_t count = search->request.operand_count;
    const ZydisEncoderOperand *const operand = &search->samples[position][choices[position]];

    if (candidates[choices[position]].most_operands < count)
        return false;
    if (decode_general_index(operand->mem.index) >= 0)
        return search->moves_tiles;
    if (count >= 4 && position < 2)
        return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
               decode_general_index(operand->reg.value) < 0;
    for (uint8_t i = 0; i < position; i++) {
        const ZydisOperandType earlier = search->request.operands[i].type;

        if ((earlier == ZYDIS_OPERAND_TYPE_MEMORY && operand->type == earlier) ||
            (earlier == ZYDIS_OPERAND_TYPE_IMMEDIATE && count > 2 && operand->type != earlier))
            return false;
    }
    return true;
}

/* Counts through the choices like an odometer, passing over all that begin implausibly. */
static void try_operands(struct search *search, uint8_t count)
{
    size_t choices[ZYDIS_ENCODER_MAX_OPERANDS] = {0};
    uint8_t position = 0;

    search->request.operand_count = count;
    while (position || choices[0] < COUNT_OF(candidates)) {
        if (choices[position] == COUNT_OF(candidates)) {
            choices[position--] = 0;
        } else if (is_plausible(search, choices, position)) {
            bool gathers = false;

            search->request.operands[position] = search->samples[position][choices[position]];
            if (position + 1 < count) {
                position++;
                continue;
            }
            for (uint8_t i = 0; i < count; i++)
                gathers |= candidates[choices[i]].element_bytes != 0;
            try_request(search, gathers);
        }
        choices[position]++;
    }
}

static void try_mnemonic(struct search *search, ZydisMnemonic mnemonic)
{
    const char *const name = ZydisMnemonicGetString(mnemonic);

    search->request = (ZydisEncoderRequest){.mnemonic = mnemonic};
    search->first = search->list->count;
    search->may_be_evex = name[0] == 'v';
    search->moves_tiles = !strncmp(name, "tile", 4); /* the only ones that need an index */
    try_request(search, false);
    for (uint8_t count = 1; count <= ZYDIS_ENCODER_MAX_OPERANDS; count++)
        try_operands(search, count);
    if (mnemonic == ZYDIS_MNEMONIC_CALL || mnemonic == ZYDIS_MNEMONIC_JMP ||
        mnemonic == ZYDIS_MNEMONIC_RET) {
        search->request =
            (ZydisEncoderRequest){.mnemonic = mnemonic, .branch_type = ZYDIS_BRANCH_TYPE_FAR};
        try_request(search, false);
        try_operands(search, 1);
    }
    if (search->list->count == search->first) {
        struct form form = {.mnemonic = name, .skip = SKIP_NO_ENCODING};

        snprintf(form.text, sizeof form.text, "%s", name);
        search->out_of_memory |= !append(search->list, &form);
    }
}

static bool is_wanted(const struct form *form, const struct form_filter *filter)
{
    ZydisDecodedInstruction info;

    if (filter->extension_count && form_decode(form, &info))
        for (size_t i = 0; i < filter->extension_count; i++)
            if (form_has_extension(&info.meta, filter->extensions[i]))
                return true;
    return !filter->extension_count;
}

static void add_mnemonic(struct search *search, ZydisMnemonic mnemonic,
                         const struct form_filter *filter, struct form_list *out)
{
    struct span *const span = &known.spans[mnemonic];

    pthread_mutex_lock(&known.lock);
    if (span->first == span->end) {
        try_mnemonic(search, mnemonic);
        if (!search->out_of_memory)
            *span = (struct span){search->first, known.forms.count};
    }
    for (size_t i = span->first; i < span->end; i++)
        if (is_wanted(&known.forms.items[i], filter))
            search->out_of_memory |= !append(out, &known.forms.items[i]);
    pthread_mutex_unlock(&known.lock);
}

static bool check_filter(const struct form_filter *filter, bool *named, struct error *err)
{
    for (size_t i = 0; i < filter->mnemonic_count; i++) {
        const ZydisMnemonic mnemonic = encoding_mnemonic(filter->mnemonics[i], err);

        if (!mnemonic)
            return error_locate(err, "/mnemonics/%zu", i);
        named[mnemonic] = true;
    }
    for (size_t i = 0; i < filter->extension_count; i++)
        if (!form_check_extension(filter->extensions[i], err))
            return error_locate(err, "/extensions/%zu", i);
    return true;
}

bool enumerate_forms(const struct form_filter *filter, struct form_list *out, struct error *err)
{
    struct search search = {.list = &known.forms};
    bool named[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {0};

    *out = (struct form_list){0};
    if (!check_filter(filter, named, err))
        return false;
    for (uint8_t position = 0; position < ZYDIS_ENCODER_MAX_OPERANDS; position++) {
        for (size_t i = 0; i < COUNT_OF(candidates); i++) {
            ZydisEncoderOperand *const sample = &search.samples[position][i];

            notation_operand(candidates[i].word, position, sample);
            if (candidates[i].element_bytes)
                sample->mem.size = candidates[i].element_bytes;
        }
    }
    for (ZydisMnemonic mnemonic = 1; mnemonic <= ZYDIS_MNEMONIC_MAX_VALUE; mnemonic++)
        if (named[mnemonic] || !filter->mnemonic_count)
            add_mnemonic(&search, mnemonic, filter, out);
    return !search.out_of_memory || error_out_of_memory(err);
}
