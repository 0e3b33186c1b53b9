#include "daemon/code/forms/copies.h"

#include "daemon/code/forms/x87.h"
#include "daemon/measure/facts.h"
#include "proto/macros.h"

enum {
    MAX_TURN = 24,
    MEMORY_SLOTS = 32, /* more than a store takes cycles to be loaded again, several a cycle */
};

static bool is_carried(const struct subject *subject, const struct place *place)
{
    if (place->bank == BANK_FLAGS)
        return place->written && (place->read || subject->may_keep_flags);
    return place->read && place->written && (place->fixed || place->held);
}

bool copies_need_breakers(const struct subject *subject)
{
    bool needed = facts_x87_height_change(&subject->encoding.decoded.info) != 0;

    for (size_t i = 0; i < subject->place_count; i++)
        needed |=
            subject->places[i].held && subject->places[i].written && !subject->places[i].steps;
    return needed;
}

bool copies_may_chain(const struct subject *subject)
{
    bool may = false;

    for (size_t i = 0; i < subject->place_count; i++)
        may |= is_carried(subject, &subject->places[i]);
    return may;
}

static bool is_broken(const struct subject *subject, struct copies_style style,
                      const struct place *place)
{
    return style.breakers &&
           (is_carried(subject, place) || (style.breaks_all && place->read && place->written));
}

/* Inputs and breakers get their registers first; the results share all that are left. */
static uint32_t take_registers(struct draft *draft, struct copies_style style,
                               int turns[MAX_PLACES][MAX_TURN])
{
    const struct subject *const subject = draft->subject;
    const struct place *const end = subject->places + subject->place_count;
    int results[BANK_COUNT] = {0};
    uint32_t turn = 0;

    for (const struct place *place = subject->places; place < end; place++) {
        if (draft_is_free(place) && !place->written)
            *draft_register(draft, place) = draft_take(draft, place->bank, place);
        results[place->bank] += draft_is_free(place) && place->written;
        if (is_broken(subject, style, place) && place->bank == BANK_FLAGS)
            draft_scratch(draft, ZYDIS_REGCLASS_GPR32);
        else if (is_broken(subject, style, place) && place->bank < BANK_TILE)
            draft_constant(draft, place);
    }
    for (const struct place *place = subject->places; place < end; place++)
        if (draft_is_free(place) && place->written)
            turn = MIN_OF(turn ? turn : MAX_TURN,
                          (uint32_t)(draft_room(draft, place) / results[place->bank]));
    for (uint32_t copy = 0; copy < turn; copy++)
        for (size_t i = 0; i < subject->place_count; i++)
            if (draft_is_free(&subject->places[i]) && subject->places[i].written)
                turns[i][copy] = draft_take(draft, subject->places[i].bank, &subject->places[i]);
    return MAX_OF(turn, 1);
}

static void write_copy(struct draft *draft, struct copies_style style, uint32_t copy)
{
    const struct subject *const subject = draft->subject;

    for (uint8_t round = 0; round < style.breakers; round++)
        for (size_t i = 0; i < subject->place_count; i++)
            if (is_broken(subject, style, &subject->places[i]))
                draft_write_breaker(draft, &subject->places[i]);
    if (subject->uses_x87 && style.breakers)
        x87_write_subject(draft, NULL, NULL, copy);
    else
        draft_write_subject(draft, copy);
}

/* Whether st0 is the only result on the stack, and an input too. */
static bool carries_st0(const struct subject *subject)
{
    bool carries = false;

    for (const struct place *place = subject->places;
         place < subject->places + subject->place_count; place++) {
        if (place->bank != BANK_X87 || !place->written)
            continue;
        if (!place->fixed || place->reg != ZYDIS_REGISTER_ST0)
            return false;
        carries = place->read;
    }
    return carries && !subject->value_matters;
}

bool copies_build(const struct subject *subject, struct copies_style style, struct copies *out)
{
    int turns[MAX_PLACES][MAX_TURN] = {0};
    struct draft draft;

    draft_begin(&draft, subject);
    *out = (struct copies){.turn = take_registers(&draft, style, turns)};
    if (subject->uses_x87 && style.breakers) {
        x87_begin(&draft, NULL);
    } else if (subject->uses_x87) {
        x87_fill(&draft);
        out->exchanges = carries_st0(subject);
        out->turn = X87_COUNT - 1 - out->exchanges;
    }
    out->count = subject->updates_memory ? ROUND_UP(MEMORY_SLOTS, out->turn) : out->turn;
    for (uint32_t copy = 0; copy < out->count; copy++) {
        const int entry = 1 + (int)(copy % out->turn); /* of the x87 stack */

        for (size_t i = 0; i < subject->place_count; i++) {
            const struct place *const place = &subject->places[i];

            if (draft_is_free(place) && place->written)
                draft.registers[i] = turns[i][copy % out->turn];
            else if (place->bank == BANK_X87 && !place->fixed)
                draft.registers[i] = out->exchanges ? X87_COUNT - 1 : entry;
        }
        write_copy(&draft, style, copy);
        if (out->exchanges)
            DRAFT_WRITE(&draft, ZYDIS_MNEMONIC_FXCH, encoding_register(ZYDIS_REGCLASS_X87, entry));
    }
    return draft_finish(&draft, &out->snippet);
}
