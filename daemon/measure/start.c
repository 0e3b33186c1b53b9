#include "daemon/measure/start.h"

#include <string.h>

#include "daemon/measure/fpu.h"
#include "daemon/measure/walk.h"
#include "proto/macros.h"

#define DEFAULT_FLAGS 0x202
#define DIVISOR_VALUE 0x10001ULL

/* Of L1D: for the lines of the first repetition and of the harness, and as the cache does not
 * always evict the oldest line. */
enum { WAYS_FOR_THE_REST = 4 };

enum strategy {
    STRATEGY_ROLES,     /* pointers, small offsets and divisors where the code seems to want them */
    STRATEGY_ZEROES,    /* the same with offsets of zero, which no loop makes grow */
    STRATEGY_ADDRESSES, /* everything a pointer, in case the guess was wrong */
    STRATEGY_COUNT,
};
_Static_assert((int)STRATEGY_COUNT <= (int)MAX_STARTS, "a plan holds every strategy's start");

struct chooser {
    const struct snippet *snippet;
    const struct flow_program *program;
    const struct facts *facts;
    uint32_t l1d_ways;
    source_set given;
    struct flow_input plain; /* the job's values, and its own address for every other source */
    struct flow roles;
    /* Sources through which the snippet loads pointers, offsets and floating-point values. */
    source_set to_pointers, to_offsets, to_floats;
};

/* Pages 33 apart fall into different sets of the TLB, and each register has its own line, so that
 * no two accesses seem to the core to be the same. */
static uint64_t own_address(int source, uint64_t zone)
{
    const uint64_t index = (uint64_t)source;
    const uint64_t line = source < ADDRESS_REGISTER_COUNT
                              ? index * 7 % ADDRESS_REGISTER_COUNT * 3 + 4
                              : index * 23 % 56 + 5;
    const uint64_t start =
        source == RSP ? STACK_ADDRESS + STACK_BYTES / 2 : zone + 2 * SCRATCH_BYTES;

    return start + index * 33 * PAGE_BYTES + line * LINE_BYTES;
}

static bool find_given(const struct snippet *snippet, enum register_class class, int index,
                       uint64_t *number)
{
    const struct register_value *const value =
        registers_find(&snippet->registers, class, (uint8_t)index);

    if (value)
        memcpy(number, value->bytes, sizeof *number);
    return value != NULL;
}

static void set_plain_values(struct chooser *chooser)
{
    const struct snippet *const snippet = chooser->snippet;

    for (int source = 0; source < MAX_SOURCES; source++)
        chooser->plain.values[source] = own_address(source, POINTER_ZONE);
    if (snippet->scratch_in_rdi) {
        chooser->plain.values[RDI] = SCRATCH_ADDRESS;
        chooser->given |= source_bit(RDI);
    }
    for (int source = 0; source < ADDRESS_REGISTER_COUNT; source++) {
        uint64_t *const value = &chooser->plain.values[source];
        if (source < GENERAL_COUNT
                ? find_given(snippet, REGISTER_GENERAL, source, value)
                : find_given(snippet, REGISTER_SEGMENT_BASE, source - FS_BASE, value))
            chooser->given |= source_bit(source);
        if (*value < LIMIT_LOWEST_ADDRESS)
            chooser->plain.constants |= source_bit(source);
    }
    /* The child sets the two bases once, whichever start it takes. */
    chooser->given |= source_bit(FS_BASE) | source_bit(GS_BASE);
}

static void find_roles(struct chooser *chooser)
{
    struct flow *const roles = &chooser->roles;

    flow_run(chooser->program, &chooser->plain, roles);
    chooser->plain.pointers =
        roles->sole_pointers | source_bit(RSP) | (chooser->given & ~chooser->plain.constants);
    if (roles->offsets)
        flow_run(chooser->program, &chooser->plain, roles);
    roles->pointers |= source_bit(RSP);

    for (int source = ADDRESS_REGISTER_COUNT; source < (int)roles->source_count; source++) {
        const source_set through = source_bit(roles->loads[source].through);
        if (source_bit(source) & (roles->pointers | roles->divisors))
            chooser->to_pointers |= through;
        else if (source_bit(source) & roles->offsets)
            chooser->to_offsets |= through;
    }
    for (uint32_t i = 0; i < roles->float_load_count; i++)
        chooser->to_floats |= source_bit(roles->float_loads[i].through);
}

static enum page_fill wanted_fill(const struct chooser *chooser, enum strategy strategy,
                                  source_set sources)
{
    if (strategy == STRATEGY_ADDRESSES || sources & chooser->to_pointers)
        return FILL_POINTERS;
    if (strategy == STRATEGY_ZEROES && sources & chooser->to_offsets)
        return FILL_ZEROES;
    return sources & chooser->to_floats ? FILL_FLOATS : FILL_POINTERS;
}

static void choose_values(const struct chooser *chooser, enum strategy strategy,
                          struct flow_input *input)
{
    static const uint64_t zones[FILL_COUNT] = {
        [FILL_POINTERS] = POINTER_ZONE, [FILL_FLOATS] = FLOAT_ZONE, [FILL_ZEROES] = ZERO_ZONE};
    const struct flow *const roles = &chooser->roles;
    const bool zeroes = strategy == STRATEGY_ZEROES;
    uint64_t next_offset = 0;

    *input = chooser->plain;
    for (int source = 0; source < (int)roles->source_count; source++) {
        const source_set bit = source_bit(source);
        uint64_t *const value = &input->values[source];

        if (bit & chooser->given)
            continue;
        if (bit & roles->pointers || strategy == STRATEGY_ADDRESSES)
            *value = own_address(source, zones[wanted_fill(chooser, strategy, bit)]) +
                     roles->shifts[source];
        else if (bit & roles->divisors)
            *value = DIVISOR_VALUE + 2 * (uint64_t)source;
        else if (bit & (roles->dividend_highs | (zeroes ? roles->offsets | roles->dividends : 0)))
            *value = 0;
        else if (bit & roles->offsets)
            *value = next_offset += LINE_BYTES;
    }
}

/* The first claim on a byte stands. */
static struct slot *add_slot(struct start *start, const struct load *load)
{
    if (!load->address || !load->size || load->address > LIMIT_ADDRESS_END)
        return NULL;
    for (uint32_t i = 0; i < start->slot_count; i++) {
        const struct slot *const slot = &start->slots[i];
        if (load->address < slot->address + slot->size &&
            slot->address < load->address + load->size)
            return NULL;
    }
    struct slot *const slot = &start->slots[start->slot_count++];
    memset(slot, 0, sizeof *slot); /* padding too, since starts are compared as bytes */
    slot->address = load->address;
    slot->size = load->size;
    return slot;
}

static void add_slots(const struct chooser *chooser, const struct flow_input *input,
                      const struct flow *flow, struct start *start)
{
    const struct flow *const roles = &chooser->roles;
    const source_set with_role = roles->pointers | roles->offsets | roles->divisors |
                                 roles->dividend_highs | roles->dividends;

    for (int source = ADDRESS_REGISTER_COUNT; source < (int)flow->source_count; source++) {
        struct slot *const slot =
            source_bit(source) & with_role ? add_slot(start, &flow->loads[source]) : NULL;
        if (slot) {
            slot->pattern_size = MIN_OF(slot->size, sizeof(uint64_t));
            memcpy(slot->pattern, &input->values[source], slot->pattern_size);
        }
    }
    /* Read as a double, a pointer is a denormal. */
    for (uint32_t i = 0; i < flow->float_load_count; i++) {
        const struct load *const load = &flow->float_loads[i];
        const bool has_own_type =
            load->float_bytes && load->float_bytes != fpu_float_bytes(chooser->facts);
        if (!has_own_type && address_fill(load->address, start->fill) == FILL_FLOATS)
            continue;
        struct slot *const slot = add_slot(start, load);
        if (slot) {
            slot->pattern_size = has_own_type ? load->float_bytes : fpu_float_bytes(chooser->facts);
            fpu_write_ones(slot->pattern, slot->pattern_size, slot->pattern_size);
        }
    }
}

static void make_start(const struct chooser *chooser, enum strategy strategy, struct start *start)
{
    struct flow_input input;
    struct flow flow;

    choose_values(chooser, strategy, &input);
    flow_run(chooser->program, &input, &flow);
    start->lost_pointers = (chooser->roles.pointers | chooser->roles.offsets) & ~flow.kept &
                           ~chooser->given & (source_bit(GENERAL_COUNT) - 1);
    start->walk_pages = walk_page_budget(&flow, chooser->l1d_ways - WAYS_FOR_THE_REST);
    memcpy(start->state.registers, input.values, sizeof start->state.registers);
    start->state.flags = DEFAULT_FLAGS;
    find_given(chooser->snippet, REGISTER_FLAGS, 0, &start->state.flags);
    start->fill = wanted_fill(chooser, strategy, ~(source_set)0);
    start->slot_count = 0;
    if (strategy != STRATEGY_ADDRESSES)
        add_slots(chooser, &input, &flow, start);
}

static bool same_start(const struct start *a, const struct start *b)
{
    return memcmp(&a->state, &b->state, sizeof a->state) == 0 && a->fill == b->fill &&
           a->slot_count == b->slot_count &&
           memcmp((const uint8_t *)a->slots, (const uint8_t *)b->slots,
                  a->slot_count * sizeof *a->slots) == 0;
}

uint32_t start_choose(const struct snippet *snippet, const struct flow_program *program,
                      const struct facts *facts, uint32_t l1d_ways, struct start out[MAX_STARTS])
{
    struct chooser chooser = {
        .snippet = snippet, .program = program, .facts = facts, .l1d_ways = l1d_ways};
    uint32_t count = 0;

    set_plain_values(&chooser);
    find_roles(&chooser);
    for (enum strategy strategy = 0; strategy < STRATEGY_COUNT; strategy++) {
        bool is_new = true;

        make_start(&chooser, strategy, &out[count]);
        for (uint32_t earlier = 0; earlier < count; earlier++)
            is_new &= !same_start(&out[earlier], &out[count]);
        count += is_new;
    }
    return count;
}
