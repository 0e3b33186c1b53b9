#include "daemon/code/forms/x87.h"

#include "daemon/code/forms/values.h"
#include "daemon/measure/facts.h"

/* From the top. The value for st1 comes first, so that it can serve where it lies. */
enum constant { CONSTANT_ST1, CONSTANT_ST0, CONSTANT_ZERO, CONSTANT_COUNT };

static bool is_on_stack(const struct place *place)
{
    return place && place->bank == BANK_X87;
}

static int32_t height_change(const struct draft *draft)
{
    return facts_x87_height_change(&draft->subject->encoding.decoded.info);
}

/* An operand that can be anywhere is st1, but for fld, which has no other input. */
static int index_of(const struct draft *draft, const struct place *place)
{
    return place->fixed ? subject_register_index(place->reg) : height_change(draft) <= 0;
}

static void start_with(struct draft *draft, int index, enum constant constant)
{
    uint8_t value[REGISTER_MAX_BYTES] = {0};

    if (constant != CONSTANT_ZERO)
        values_x87(draft->subject, constant == CONSTANT_ST1, value);
    draft_start_with(draft, REGISTER_X87, index, X87_BYTES, value);
}

static enum constant constant_of(const struct draft *draft, const struct place *place)
{
    return !place ? CONSTANT_ZERO : index_of(draft, place) ? CONSTANT_ST1 : CONSTANT_ST0;
}

void x87_begin(struct draft *draft, const struct place *first)
{
    draft->x87_depth = is_on_stack(first);
    if (draft->x87_depth)
        start_with(draft, 0, constant_of(draft, first));
    for (enum constant constant = 0; constant < CONSTANT_COUNT; constant++)
        start_with(draft, draft->x87_depth + (int)constant, constant);
}

void x87_fill(struct draft *draft)
{
    for (int index = 0; index < X87_COUNT; index++)
        start_with(draft, index, index ? CONSTANT_ST1 : CONSTANT_ST0);
}

static ZydisRegister locate(const struct draft *draft, enum constant constant)
{
    return encoding_register(ZYDIS_REGCLASS_X87, draft->x87_depth + (int)constant);
}

ZydisRegister x87_constant(const struct draft *draft, const struct place *place)
{
    return locate(draft, constant_of(draft, place));
}

static void push(struct draft *draft, enum constant constant)
{
    DRAFT_WRITE(draft, ZYDIS_MNEMONIC_FLD, locate(draft, constant));
    draft->x87_depth++;
}

void x87_push(struct draft *draft, const struct place *place)
{
    push(draft, constant_of(draft, place));
}

static void pop(struct draft *draft)
{
    DRAFT_WRITE(draft, ZYDIS_MNEMONIC_FSTP, ZYDIS_REGISTER_ST0);
    draft->x87_depth--;
}

static bool push_inputs(struct draft *draft, const struct place *from)
{
    const struct subject *const subject = draft->subject;
    const int32_t change = height_change(draft);
    bool uses_st0 = change < 0, spends_st1 = change < -1;

    for (size_t i = 0; i < subject->place_count; i++) {
        const struct place *const place = &subject->places[i];

        if (!is_on_stack(place))
            continue;
        *draft_register(draft, place) = index_of(draft, place);
        if (index_of(draft, place))
            spends_st1 |= place->written && change <= 0;
        else
            uses_st0 |= place->read || change <= 0;
    }
    if (is_on_stack(from) && !index_of(draft, from)) {
        if (spends_st1) {
            push(draft, CONSTANT_ST1);
            DRAFT_WRITE(draft, ZYDIS_MNEMONIC_FXCH, ZYDIS_REGISTER_ST1);
        }
        return spends_st1;
    }
    if (spends_st1 && !is_on_stack(from))
        push(draft, CONSTANT_ST1);
    if (uses_st0)
        push(draft, CONSTANT_ST0);
    return false;
}

bool x87_write_subject(struct draft *draft, const struct place *from, const struct place *to,
                       uint32_t slot)
{
    const int32_t change = height_change(draft);
    const int kept = is_on_stack(to);
    bool exchanges = push_inputs(draft, from);

    draft_write_subject(draft, slot);
    draft->x87_depth += change;
    for (int above = kept ? index_of(draft, to) + (change < 0 ? change : 0) : 0; above > 0; above--)
        pop(draft);
    while (draft->x87_depth > kept) {
        if (kept)
            DRAFT_WRITE(draft, ZYDIS_MNEMONIC_FXCH, ZYDIS_REGISTER_ST1);
        exchanges |= kept;
        pop(draft);
    }
    return exchanges;
}
