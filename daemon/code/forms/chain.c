#include "daemon/code/forms/chain.h"

#include "daemon/code/forms/x87.h"

enum { MEMORY_SLOTS = 16 };

static bool is_source(const struct place *place)
{
    /* For memory, the time from its address is the one that counts. */
    return place->read && (place->bank != BANK_MEMORY || place->written);
}

static bool is_result(const struct subject *subject, const struct place *place)
{
    return place->written && (place->bank != BANK_FLAGS || subject->flags_computed);
}

static bool is_pair(const struct subject *subject, const struct place *from, const struct place *to)
{
    if (!is_source(from) || !is_result(subject, to))
        return false;
    if (from->bank == BANK_FLAGS && to == from)
        return subject->flags_read & subject->flags_computed;
    /* A pointer that steps, and a gather's cleared mask, are no results of other inputs. */
    if (from->merged || from->bank == BANK_MEMORY || to->steps)
        return from == to;
    if (to->held && to->bank != BANK_GENERAL && to->bank != BANK_X87)
        return false;
    return !(from->address && to->bank == BANK_MEMORY) && !(from->steps && to->held);
}

static enum pair_kind kind_of(const struct place *from, const struct place *to)
{
    if (from->merged || from->role == ROLE_WRITE_MASK)
        return PAIR_MERGE;
    if (from->address)
        return PAIR_ADDRESS;
    if (to->bank == BANK_MEMORY)
        return PAIR_STORE;
    return from->bank == BANK_FLAGS || to->bank == BANK_FLAGS ? PAIR_FLAGS : PAIR_REGISTER;
}

size_t chain_list_pairs(const struct subject *subject, struct pair out[MAX_PAIRS])
{
    const struct place *const end = subject->places + subject->place_count;
    size_t count = 0;

    for (const struct place *from = subject->places; from < end; from++) {
        for (const struct place *to = subject->places; to < end && count < MAX_PAIRS; to++) {
            out[count] = (struct pair){.from = from, .to = to, .kind = kind_of(from, to)};
            count +=
                is_pair(subject, from, to) && partners_find(subject, to, from, &out[count].way);
        }
    }
    return count;
}

bool chain_has_dependency(const struct subject *subject)
{
    bool has_source = false, has_result = false;

    for (size_t i = 0; i < subject->place_count; i++) {
        const struct place *const place = &subject->places[i];

        has_source |= is_source(place) && !place->address;
        has_result |= is_result(subject, place) && place->bank != BANK_MEMORY;
    }
    for (size_t i = 0; i < subject->place_count; i++)
        if (has_result ? is_source(&subject->places[i]) : has_source && subject->places[i].written)
            return true;
    return has_source && subject->has_other_result;
}

static bool needs_breaker(const struct subject *subject, const struct pair *pair,
                          const struct place *place, bool ring)
{
    if (place == pair->from || !place->read)
        return false;
    if (place->bank == BANK_FLAGS)
        return place->written || pair->way.count;
    /* Round a ring, quotients of quotients would run to zero or infinity. */
    return place->written && (!ring || place != pair->to || subject->value_matters);
}

static const struct place *find_base(const struct subject *subject)
{
    for (size_t i = 0; i < subject->place_count; i++)
        if (subject->places[i].role == ROLE_BASE && !subject->places[i].fixed)
            return &subject->places[i];
    return NULL;
}

struct builder {
    struct draft draft;
    const struct pair *pair;
    uint32_t ring_size; /* 0 for none */
    int ring[RING_WIDE];
    const struct place *base; /* NULL unless the chain goes through memory that has one */
    int alias;                /* another register with its value */
};

static void take_registers(struct builder *builder)
{
    struct draft *const draft = &builder->draft;
    const struct subject *const subject = draft->subject;
    const struct pair *const pair = builder->pair;

    for (size_t i = 0; i < subject->place_count; i++) {
        const struct place *const place = &subject->places[i];

        if (draft_is_free(place) &&
            !(builder->ring_size && (place == pair->from || place == pair->to)))
            draft->registers[i] = draft_take(draft, place->bank, place);
    }
    for (size_t i = 0; i < builder->ring_size; i++)
        builder->ring[i] = draft_take(draft, pair->from->bank, pair->from);
    builder->base = pair->to->bank == BANK_MEMORY ? find_base(subject) : NULL;
    if (builder->base)
        builder->alias = draft_constant(draft, builder->base);
}

static bool write_step(struct builder *builder, uint32_t step)
{
    struct draft *const draft = &builder->draft;
    const struct subject *const subject = draft->subject;
    const struct pair *const pair = builder->pair;
    const bool in_memory = pair->from->bank == BANK_MEMORY;
    const uint32_t slot = in_memory ? 0 : step;
    bool exchanges = false;

    if (builder->ring_size) {
        *draft_register(draft, pair->from) = builder->ring[step % builder->ring_size];
        *draft_register(draft, pair->to) = builder->ring[(step + 1) % builder->ring_size];
    }
    /* Some cores rename memory for as long as its base register stays the same. */
    if (in_memory && builder->base)
        draft_write_breaker(draft, builder->base);
    for (size_t i = 0; i < subject->place_count; i++)
        if (needs_breaker(subject, pair, &subject->places[i], builder->ring_size))
            draft_write_breaker(draft, &subject->places[i]);
    if (subject->uses_x87)
        exchanges = x87_write_subject(draft, pair->from, pair->to, slot);
    else
        draft_write_subject(draft, slot);
    partners_write(draft, &pair->way, pair->to, pair->from, builder->alias, slot);
    return exchanges;
}

static bool is_ring(const struct subject *subject, const struct pair *pair)
{
    return pair->from != pair->to && !pair->way.count && !subject->uses_x87;
}

bool chain_has_tight_ring(const struct subject *subject, const struct pair *pair)
{
    return is_ring(subject, pair) && pair->to->read && !subject->value_matters;
}

bool chain_build(const struct subject *subject, const struct pair *pair, enum ring ring,
                 struct chain *out)
{
    struct builder builder = {.pair = pair, .ring_size = is_ring(subject, pair) ? ring : 0};

    *out = (struct chain){.steps = builder.ring_size ? builder.ring_size : 1};
    if (subject->updates_memory && pair->from != subject->memory)
        out->steps = MEMORY_SLOTS;

    draft_begin(&builder.draft, subject);
    take_registers(&builder);
    if (subject->uses_x87)
        x87_begin(&builder.draft, pair->from);
    for (uint32_t step = 0; step < out->steps; step++)
        out->exchanges |= write_step(&builder, step);
    return draft_finish(&builder.draft, &out->snippet);
}
