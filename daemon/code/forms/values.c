#include "daemon/code/forms/values.h"

#include <math.h>
#include <string.h>

#include "daemon/measure/facts.h"
#include "daemon/measure/plan.h"
#include "proto/macros.h"

#define SMALL_INTEGER 3
#define REPEAT_COUNT 16
/* The quotient fills its register, which is the slowest that compiled code asks for. */
#define DIVIDEND 0x7654321076543211ULL
#define DIVISOR 11
/* Full significands. The divisor is so near 1 that thousands of divisions leave a normal number. */
#define FLOAT_DIVIDEND 1.2345678901234567L
#define FLOAT_DIVISOR 1.0012345678901234L
/* A chain of roots stays below 1, with a full significand; from above it would reach 1. */
#define FLOAT_RADICAND 0.7654321098765432L
/* Within the domain of every transcendental instruction. */
#define X87_ARGUMENT 0.2345678901234567L

enum { TILE_ROWS = 16, TILE_ROW_BYTES = 64, TILE_COUNT = 8 };

static const ZydisDecodedInstruction *info_of(const struct subject *subject)
{
    return &subject->encoding.decoded.info;
}

static bool is_named(const struct subject *subject, const char *part)
{
    return decode_is_named(&subject->encoding.decoded, part);
}

static void fill(uint8_t *value, const void *element, size_t size)
{
    const size_t stride = size == X87_BYTES ? 16 : size;

    memset(value, 0, REGISTER_MAX_BYTES);
    for (size_t offset = 0; offset + size <= REGISTER_MAX_BYTES; offset += stride)
        memcpy(value + offset, element, size);
}

static void fill_integer(uint8_t *value, uint64_t number, size_t size)
{
    fill(value, &number, size && size < sizeof number ? size : sizeof number);
}

static void fill_float(uint8_t *value, long double number, size_t size)
{
    const float single = (float)number;
    uint32_t bits;

    memcpy(&bits, &single, sizeof bits);
    if (size == 2) /* a normal number, cut short */
        fill_integer(value, (bits >> 13) - ((127 - 15) << 10), size);
    else if (size == X87_BYTES)
        fill(value, &number, size);
    else if (size == sizeof(double))
        fill(value, &(double){(double)number}, size);
    else
        fill(value, &single, sizeof single);
}

/* 0 if the place is not computed with as floating-point numbers. */
static uint8_t float_bytes(const struct subject *subject, const struct place *place)
{
    const struct instruction *const decoded = &subject->encoding.decoded;

    if (place->bank == BANK_X87)
        return X87_BYTES;
    return place->operand == HIDDEN_OPERAND || place->role != ROLE_DATA
               ? 0
               : facts_float_bytes(decoded, &decoded->operands[place->operand]);
}

static long double float_value(const struct subject *subject, bool is_last)
{
    if (!subject->value_matters)
        return 1;
    if (is_named(subject, "sqrt"))
        return FLOAT_RADICAND;
    return is_last ? FLOAT_DIVISOR : subject->uses_x87 ? X87_ARGUMENT : FLOAT_DIVIDEND;
}

void values_x87(const struct subject *subject, int index, uint8_t out[REGISTER_MAX_BYTES])
{
    fill_float(out, float_value(subject, index == 1), X87_BYTES);
}

void values_tile_configuration(uint8_t out[TILE_CONFIGURATION_BYTES])
{
    memset(out, 0, TILE_CONFIGURATION_BYTES);
    out[0] = 1; /* the palette */
    for (size_t tile = 0; tile < TILE_COUNT; tile++) {
        out[16 + 2 * tile] = TILE_ROW_BYTES;
        out[48 + tile] = TILE_ROWS;
    }
}

/* Each lane has an element of its own. */
static void choose_vector_index(const struct subject *subject, struct place *place)
{
    const size_t size = encoding_index_bytes(&subject->encoding);
    const ZydisDecodedOperand *const operand = &subject->encoding.decoded.operands[place->operand];
    const size_t step = MAX_OF(operand->size / 8U / operand->mem.scale, 1);

    for (size_t lane = 0; lane < REGISTER_MAX_BYTES / size; lane++)
        place->value[lane * size] = (uint8_t)(lane * step);
}

/* The written operand reaches the start of its page, whatever its displacement. Other pointers lie
 * apart in pages and lines, and have room to step either way. */
static uint64_t address_value(const struct subject *subject, const struct place *place)
{
    if (place->operand == HIDDEN_OPERAND || place->role == ROLE_DATA) {
        const uint64_t index = (uint64_t)subject_register_index(place->reg);

        return place->role == ROLE_INDEX
                   ? 0
                   : SUBJECT_DATA_ADDRESS + (index + 1) * (33 * PAGE_BYTES + 27 * LINE_BYTES);
    }
    const ZydisDecodedOperandMem *const memory =
        &subject->encoding.decoded.operands[place->operand].mem;
    const uint64_t distance = SUBJECT_DATA_ADDRESS - (uint64_t)memory->disp.value;

    if (place->role == ROLE_BASE)
        return distance;
    if (!memory->base)
        return (uint64_t)((int64_t)distance / memory->scale);
    return subject->uses_tiles ? (uint64_t)TILE_ROW_BYTES / memory->scale : 0;
}

static void choose_general(const struct subject *subject, struct place *place)
{
    const ZydisDecodedInstruction *const info = info_of(subject);
    const int fixed = place->fixed ? subject_register_index(place->reg) : -1;
    uint64_t number = SMALL_INTEGER;

    if (place->address) {
        number = address_value(subject, place);
    } else if (info->mnemonic == ZYDIS_MNEMONIC_DIV || info->mnemonic == ZYDIS_MNEMONIC_IDIV) {
        const uint16_t bits = subject->encoding.decoded.operands[0].size;

        number = fixed == RAX && place->written ? DIVIDEND >> (64 - bits)
                 : place->written               ? 0
                                                : DIVISOR;
        place->held = true;
    } else if (fixed == RCX && place->read && info->meta.category == ZYDIS_CATEGORY_STRINGOP) {
        number = REPEAT_COUNT;
        place->held = true;
    } else if (info->mnemonic == ZYDIS_MNEMONIC_XGETBV || info->mnemonic == ZYDIS_MNEMONIC_RDPKRU) {
        number = 0;
        place->held = place->read;
    } else {
        /* A count, the offset of a bit in memory, the parts to save, or a base that is checked. */
        place->held =
            place->read && ((fixed == RCX && subject_place_bytes(subject, place) == 1) ||
                            (subject->memory && info->meta.category == ZYDIS_CATEGORY_BITBYTE) ||
                            is_named(subject, "xsave") || is_named(subject, "xrstor"));
    }
    fill_integer(place->value, number, sizeof number);
}

static void choose_vector(const struct subject *subject, struct place *place)
{
    const bool is_last = place->operand == info_of(subject)->operand_count_visible - 1;

    if (place->address) {
        choose_vector_index(subject, place);
    } else if (is_named(subject, "maskmov") ||
               (is_last && info_of(subject)->meta.category == ZYDIS_CATEGORY_AVX2GATHER)) {
        memset(place->value, 0xff, sizeof place->value);
        place->held = place->read && place->written;
    } else {
        fill_float(place->value, float_value(subject, is_last), float_bytes(subject, place));
    }
}

static void choose_memory(const struct subject *subject, struct place *place)
{
    const ZydisDecodedOperand *const operand = &subject->encoding.decoded.operands[place->operand];
    const size_t size = subject_place_bytes(subject, place);

    if (is_named(subject, "maskmov"))
        memset(place->value, 0xff, sizeof place->value);
    else if (is_named(subject, "ldmxcsr"))
        fill_integer(place->value, MXCSR_FLUSHING, size);
    else if (is_named(subject, "fldcw"))
        fill_integer(place->value, 0x37f, size);
    else if (is_named(subject, "ldtilecfg"))
        values_tile_configuration(place->value);
    else if (is_named(subject, "rstor") || is_named(subject, "fldenv"))
        memset(place->value, 0, sizeof place->value);
    else if (float_bytes(subject, place) || operand->element_type == ZYDIS_ELEMENT_TYPE_FLOAT32)
        fill_float(place->value, float_value(subject, true), float_bytes(subject, place));
    else
        fill_integer(place->value, subject->value_matters ? DIVISOR : 1, size);
}

static bool value_matters(const struct subject *subject)
{
    const ZydisDecodedInstruction *const info = info_of(subject);

    if (is_named(subject, "div") || (is_named(subject, "sqrt") && !is_named(subject, "rsqrt")))
        return true;
    if (info->attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE))
        return true;
    /* The x87 functions are those that compute on st0 and name no operand. */
    return subject->uses_x87 && !info->operand_count_visible && subject->places[0].read &&
           (subject->places[0].written || subject->places[1].written) &&
           info->mnemonic != ZYDIS_MNEMONIC_FABS && info->mnemonic != ZYDIS_MNEMONIC_FCHS &&
           info->mnemonic != ZYDIS_MNEMONIC_FRNDINT;
}

void values_choose(struct subject *subject)
{
    subject->value_matters = value_matters(subject);
    for (size_t i = 0; i < subject->place_count; i++) {
        struct place *const place = &subject->places[i];

        switch (place->bank) {
        case BANK_GENERAL:
            choose_general(subject, place);
            break;
        case BANK_VECTOR:
        case BANK_MMX:
            choose_vector(subject, place);
            break;
        case BANK_MASK:
            memset(place->value, 0xff, sizeof place->value);
            place->held = place->role == ROLE_WRITE_MASK && subject->memory;
            break;
        case BANK_X87:
            values_x87(subject, place->reg != ZYDIS_REGISTER_ST0 || !place->fixed, place->value);
            place->held = subject->value_matters && !is_named(subject, "sqrt");
            break;
        case BANK_MEMORY:
            choose_memory(subject, place);
            break;
        default:
            break;
        }
    }
}

static json_t *value_to_json(const struct subject *subject, const struct place *place)
{
    union {
        uint16_t half;
        float single;
        double real;
        long double extended;
        uint64_t integer;
    } first = {.extended = 0};
    const size_t size = float_bytes(subject, place);

    memcpy(&first, place->value,
           size ? size : MIN_OF(subject_place_bytes(subject, place), sizeof first.integer));
    switch (size) {
    case 0:
        return hex_number_json(first.integer);
    case 2:
        return json_real(ldexp(1024 + (first.half & 1023), (first.half >> 10) - 25));
    case sizeof(float):
        return json_real(first.single);
    default:
        return json_real(size == X87_BYTES ? (double)first.extended : first.real);
    }
}

json_t *values_to_json(const struct subject *subject)
{
    json_t *const json = json_object();

    for (size_t i = 0; i < subject->place_count; i++) {
        const struct place *const place = &subject->places[i];

        if (!place->read || place->merged || place->address || place->bank == BANK_FLAGS ||
            (place == subject->memory && !subject->in_data_page) ||
            !json_object_set_new(json, place->name, value_to_json(subject, place)))
            continue;
        json_decref(json);
        return NULL;
    }
    return json;
}
