#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/code/forms/notation.h"
#include "daemon/code/forms/vocabulary.h"
#include "proto/macros.h"
#include "proto/spelling.h"

enum { MAX_TOKENS = 48, TOKEN_SIZE = 24, SAMPLE_BASE = 6, SAMPLE_INDEX = 7, SAMPLE_SEGMENT = 4 };

struct parser {
    char tokens[MAX_TOKENS + 1][TOKEN_SIZE]; /* an empty one ends them */
    size_t at;
    ZydisEncoderRequest request;
    ZydisRegister mask;
    ZydisEncoderOperand *unsized; /* a memory operand whose size is to be found */
    bool any_broadcast;
};

static const struct term immediates[] = {
    {"imm8", 3},
    {"imm16", 0x1234},
    {"imm32", 0x12345678},
    {"imm64", 0x123456789abcdef0},
    {"rel8", 3},
    {"rel32", 0x1234},
    {NULL, 0},
};

/* The short one is a multiple of every size, by which EVEX scales it. */
static const struct term displacements[] = {
    {"disp8", 0x40}, {"disp32", 0x12340}, {"disp64", 0x123456780}, {NULL, 0}};

static const struct term vector_indexes[] = {
    {"vm32x", ZYDIS_REGCLASS_XMM},
    {"vm32y", ZYDIS_REGCLASS_YMM},
    {"vm32z", ZYDIS_REGCLASS_ZMM},
    {"vm64x", ZYDIS_REGCLASS_XMM},
    {"vm64y", ZYDIS_REGCLASS_YMM},
    {"vm64z", ZYDIS_REGCLASS_ZMM},
    {NULL, 0},
};

static size_t token_length(const char *text)
{
    size_t length = 0;

    if (*text == '{' && strchr(text, '}'))
        return strcspn(text, "}") + 1;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return MAX_OF(length, 1);
}

/* Into lower case, without comments. False if the text is too long to be a form. */
static bool split(const char *text, struct parser *parser)
{
    for (size_t count = 0; *text;) {
        const size_t blank = *text == '#'                    ? strcspn(text, "\n")
                             : isspace((unsigned char)*text) ? 1
                                                             : spelling_odd_space_length(text);
        const size_t length = blank ? blank : token_length(text);

        if (!blank && (count == MAX_TOKENS || length >= TOKEN_SIZE))
            return false;
        for (size_t i = 0; !blank && i < length; i++)
            parser->tokens[count][i] = (char)tolower((unsigned char)text[i]);
        count += !blank;
        text += length;
    }
    return true;
}

static const char *peek(const struct parser *parser)
{
    return parser->tokens[parser->at];
}

static bool accept(struct parser *parser, const char *token)
{
    const bool found = !strcmp(peek(parser), token);

    parser->at += found;
    return found;
}

static const struct term *accept_term(struct parser *parser, const struct term *list)
{
    const struct term *const term = vocabulary_find(list, peek(parser));

    parser->at += term != NULL;
    return term;
}

static bool accept_number(struct parser *parser, uint64_t *out)
{
    const char *const token = peek(parser);
    char *end;

    errno = 0;
    *out = strtoull(token, &end, 0);
    const bool found = isdigit((unsigned char)*token) && !*end && !errno;
    parser->at += found;
    return found;
}

/* A class stands for its register of this index. ZYDIS_REGISTER_NONE if the token is neither. */
static ZydisRegister accept_register(struct parser *parser, int index)
{
    const struct term *const class = accept_term(parser, vocabulary_classes);

    if (class)
        return encoding_register((ZydisRegisterClass) class->meaning,
                                 class->meaning == ZYDIS_REGCLASS_SEGMENT ? SAMPLE_SEGMENT : index);
    for (ZydisRegister reg = 1; reg <= ZYDIS_REGISTER_MAX_VALUE; reg++)
        if (accept(parser, ZydisRegisterGetString(reg)))
            return reg;
    return ZYDIS_REGISTER_NONE;
}

/* "m64" gives 8, and "m" 0; -1 if the token is no such word. */
static int memory_bytes(const char *token, bool *broadcast)
{
    char *end;

    if (token[0] != 'm' || (token[1] && !isdigit((unsigned char)token[1])))
        return -1;
    const unsigned long bits = strtoul(token + 1, &end, 10);
    *broadcast = !strcmp(end, "bcst");
    return (*end && !*broadcast) || bits % 8 || bits > UINT16_MAX ? -1 : (int)(bits / 8);
}

static bool parse_address_part(struct parser *parser, bool negative, ZydisEncoderOperand *out)
{
    const struct term *const displacement = accept_term(parser, displacements);
    uint64_t number = displacement ? displacement->meaning : 0;

    if (displacement || accept_number(parser, &number)) {
        out->mem.displacement = (int64_t)(negative ? -number : number);
        return true;
    }
    const ZydisRegister reg = accept_register(parser, out->mem.base ? SAMPLE_INDEX : SAMPLE_BASE);
    const bool scaled = accept(parser, "*");
    if (!reg || negative || (scaled && (!accept_number(parser, &number) || number > 8)))
        return false;
    if (!scaled && !out->mem.base) {
        out->mem.base = reg;
        return true;
    }
    const bool first = !out->mem.index;
    out->mem.index = reg;
    out->mem.scale = scaled ? (uint8_t)number : 1;
    return first;
}

/* What follows the opening bracket. */
static bool parse_address(struct parser *parser, ZydisEncoderOperand *out)
{
    const bool fs = accept(parser, "fs");
    bool negative = false;

    if (fs || accept(parser, "gs")) {
        parser->request.prefixes |= fs ? ZYDIS_ATTRIB_HAS_SEGMENT_FS : ZYDIS_ATTRIB_HAS_SEGMENT_GS;
        if (!accept(parser, ":"))
            return false;
    }
    do {
        if (!parse_address_part(parser, negative, out))
            return false;
        negative = accept(parser, "-");
    } while (negative || accept(parser, "+"));
    return accept(parser, "]");
}

/* The manuals write m8 for these, and Zydis the whole line. */
static bool takes_a_line(ZydisMnemonic mnemonic)
{
    return mnemonic == ZYDIS_MNEMONIC_CLFLUSH || mnemonic == ZYDIS_MNEMONIC_CLFLUSHOPT ||
           mnemonic == ZYDIS_MNEMONIC_CLWB;
}

static bool parse_memory(struct parser *parser, ZydisEncoderOperand *out)
{
    const int bytes = memory_bytes(peek(parser), &parser->any_broadcast);
    const struct term *const vector = accept_term(parser, vector_indexes);

    parser->at += bytes >= 0;
    *out = (ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_MEMORY, .mem.size = (uint16_t)MAX_OF(bytes, 0)};
    if (bytes <= 0 || (bytes == 1 && takes_a_line(parser->request.mnemonic)))
        parser->unsized = out;
    if (!vector && accept(parser, "["))
        return parse_address(parser, out);
    out->mem.base = encoding_register(ZYDIS_REGCLASS_GPR64, SAMPLE_BASE);
    if (vector) {
        out->mem.index = encoding_register((ZydisRegisterClass)vector->meaning, SAMPLE_INDEX);
        out->mem.scale = 1;
    }
    return vector || bytes >= 0;
}

static bool parse_operand(struct parser *parser, uint8_t position, ZydisEncoderOperand *out)
{
    static const int sample_registers[ZYDIS_ENCODER_MAX_OPERANDS] = {3, 2, 5, 4, 1};
    const struct term *const immediate = accept_term(parser, immediates);
    const bool negative = !immediate && accept(parser, "-");
    uint64_t number = immediate ? immediate->meaning : 0;

    /* Three is a truth table that ignores an input. */
    if (immediate && (parser->request.mnemonic == ZYDIS_MNEMONIC_VPTERNLOGD ||
                      parser->request.mnemonic == ZYDIS_MNEMONIC_VPTERNLOGQ))
        number = 0x96;
    if (immediate || accept_number(parser, &number)) {
        *out = (ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_IMMEDIATE,
                                     .imm.u = negative ? -number : number};
        return true;
    }
    if (negative)
        return false;
    *out = (ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_REGISTER,
                                 .reg.value = accept_register(parser, sample_registers[position])};
    return out->reg.value || parse_memory(parser, out);
}

static bool accept_decoration(struct parser *parser)
{
    struct ZydisEncoderRequestEvexFeatures_ *const evex = &parser->request.evex;
    const char *const token = peek(parser);
    const struct term *term;

    if (!strncmp(token, "{k", 2) &&
        (token[2] == '}' || (token[2] >= '1' && token[2] <= '7' && token[3] == '}'))) {
        parser->mask = ZYDIS_REGISTER_K1;
        parser->at++;
    } else if (accept(parser, "{z}")) {
        evex->zeroing_mask = true;
    } else if (accept(parser, "{sae}")) {
        evex->sae = true;
    } else if ((term = accept_term(parser, vocabulary_roundings))) {
        evex->rounding = (ZydisRoundingMode)term->meaning;
        evex->sae = true;
    } else if ((term = accept_term(parser, vocabulary_broadcasts))) {
        evex->broadcast = (ZydisBroadcastMode)term->meaning;
    } else {
        return false;
    }
    return true;
}

static bool parse_operands(struct parser *parser)
{
    ZydisEncoderRequest *const request = &parser->request;

    if (!*peek(parser))
        return true;
    do {
        const uint8_t position = request->operand_count;

        if (*peek(parser) != '{') {
            if (position == ZYDIS_ENCODER_MAX_OPERANDS ||
                !parse_operand(parser, position, &request->operands[position]))
                return false;
            request->operand_count++;
        }
        while (accept_decoration(parser))
            continue;
    } while (accept(parser, ","));
    return !*peek(parser);
}

static bool parse(struct parser *parser, struct error *err)
{
    ZydisEncoderRequest *const request = &parser->request;
    const struct term *const prefix = accept_term(parser, vocabulary_prefixes);

    request->prefixes = prefix ? prefix->meaning : 0;
    if (accept(parser, "{evex}"))
        request->allowed_encodings = ZYDIS_ENCODABLE_ENCODING_EVEX;
    else if (accept(parser, "{vex}"))
        request->allowed_encodings = ZYDIS_ENCODABLE_ENCODING_VEX;
    request->mnemonic = encoding_mnemonic(peek(parser), err);
    if (!request->mnemonic)
        return false;
    parser->at++;
    if (accept(parser, "far"))
        request->branch_type = ZYDIS_BRANCH_TYPE_FAR;
    return parse_operands(parser) ||
           error_set(err, ERROR_INVALID,
                     "cannot read the form at \"%s\"; give one instruction, with operands such as "
                     "r64, xmm, zmm{k}, m64 or imm8 between commas, and r64 or m64 for r/m64",
                     *peek(parser) ? peek(parser) : "its end");
}

/* Like assemblers, this prefers VEX but for AVX-VNNI, which came after its EVEX twin. */
static bool encode(struct parser *parser, struct encoding *out)
{
    ZydisEncoderRequest request = parser->request;

    if (!request.allowed_encodings) {
        request.allowed_encodings = (ZydisEncodableEncoding)ENCODING_NOT_EVEX;
        if (!parser->any_broadcast && !request.evex.broadcast && !request.evex.sae &&
            !request.evex.zeroing_mask && encoding_find(&request, parser->mask, out) &&
            out->decoded.info.meta.isa_set != ZYDIS_ISA_SET_AVX_VNNI)
            return true;
        request.allowed_encodings = ZYDIS_ENCODABLE_ENCODING_EVEX;
    }
    if (!parser->any_broadcast)
        return encoding_find(&request, parser->mask, out);
    for (const struct term *term = vocabulary_broadcasts; term->word; term++) {
        request.evex.broadcast = (ZydisBroadcastMode)term->meaning;
        if (encoding_find(&request, parser->mask, out))
            return true;
    }
    return false;
}

/* How many sizes of the unsized operand make an instruction; out is the last. */
static int encode_any_size(struct parser *parser, struct encoding *out)
{
    static const uint16_t sizes[] = {0, 1, 2, 4, 8, 10, 16, 28, 32, 64, 108, 512, 576};
    struct encoding found;
    int count = 0;

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        parser->unsized->mem.size = sizes[i];
        if (!encode(parser, &found) || (count && found.decoded.length == out->decoded.length &&
                                        !memcmp(found.bytes, out->bytes, found.decoded.length)))
            continue;
        *out = found;
        count++;
    }
    return count;
}

static bool find_sample(struct parser *parser, struct encoding *out, struct error *err)
{
    const int count = parser->unsized ? encode_any_size(parser, out) : encode(parser, out);

    if (count > 1)
        return error_set(err, ERROR_INVALID, "give the size of the memory operand, as in m64");
    return count == 1 || error_set(err, ERROR_INVALID,
                                   "%s has no form with these operands; a sweep of this mnemonic "
                                   "lists those that it has",
                                   ZydisMnemonicGetString(parser->request.mnemonic));
}

/* Whether a token can only be a kind of operand: r8 is a register too, and sti a mnemonic. */
static bool has_placeholder(const struct parser *parser)
{
    for (size_t i = 1; *parser->tokens[i]; i++) {
        const char *const token = parser->tokens[i];
        bool broadcast;

        if ((vocabulary_find(vocabulary_classes, token) && strcmp(token, "r8") != 0) ||
            vocabulary_find(immediates, token) || vocabulary_find(vector_indexes, token) ||
            memory_bytes(token, &broadcast) >= 0 || !strcmp(token, "{k}"))
            return true;
    }
    return false;
}

static bool is_printed_as(const struct encoding *encoding, const struct parser *parser)
{
    struct parser printed = {0};
    char text[FORM_TEXT_SIZE];

    notation_print(encoding, text);
    split(text, &printed);
    /* The mnemonic may have another name. */
    return !memcmp(printed.tokens[1], parser->tokens[1], (size_t)MAX_TOKENS * TOKEN_SIZE);
}

enum notation_outcome notation_parse(const char *text, struct encoding *out, struct error *err)
{
    struct parser parser = {.mask = ZYDIS_REGISTER_K0};

    if (!split(text, &parser))
        return NOTATION_OTHER;
    const bool found = parse(&parser, err) && find_sample(&parser, out, err);
    if (!has_placeholder(&parser))
        return found && is_printed_as(out, &parser) ? NOTATION_FORM : NOTATION_OTHER;
    if (found)
        return NOTATION_FORM;
    err->code = ERROR_ASSEMBLY;
    err->line = 1;
    return NOTATION_REFUSED;
}

bool notation_is_ambiguous(const char *text)
{
    struct parser parser = {0};
    struct encoding encoding;
    struct error ignored;
    bool has_r8 = false;

    split(text, &parser);
    for (size_t i = 0; *parser.tokens[i]; i++)
        has_r8 |= !strcmp(parser.tokens[i], "r8");
    return has_r8 && !has_placeholder(&parser) &&
           notation_parse(text, &encoding, &ignored) == NOTATION_FORM;
}

bool notation_operand(const char *word, uint8_t position, ZydisEncoderOperand *out)
{
    struct parser parser = {0};

    return split(word, &parser) && parse_operand(&parser, position, out);
}
