#include "daemon/measure/fpu.h"

#include <cpuid.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"

enum component {
    COMPONENT_X87,
    COMPONENT_SSE,
    COMPONENT_YMM_HIGH,
    COMPONENT_MASKS = 5,
    COMPONENT_ZMM_HIGH,
    COMPONENT_ZMM_16_31,
    COMPONENT_COUNT,
};

enum {
    CONTROL_WORD_OFFSET = 0,
    STATUS_WORD_OFFSET = 2,
    TAGS_OFFSET = 4,
    MXCSR_OFFSET = 24,
    X87_OFFSET = 32,
    XMM_OFFSET = 160,
    HEADER_OFFSET = 512,
    HEADER_END = 576,

    DEFAULT_CONTROL_WORD = 0x37f,
    DEFAULT_MXCSR = 0x1f80,
    FLUSH_DENORMALS = 0x8040,
    X87_BYTES = 10,
    MASK_COUNT = 8,
};

/* CPUID is asked once, because it is slow in a guest. */
static struct {
    uint64_t enabled;
    uint32_t offsets[COMPONENT_COUNT];
    uint32_t image_size;
} cpu;
static pthread_once_t cpu_once = PTHREAD_ONCE_INIT;

struct builder {
    const struct snippet *snippet;
    const struct facts *facts;
    struct fpu_state *state;
    struct register_set *used;
    uint64_t present; /* the other components start in their initial state, which costs nothing */
    bool out_of_memory;
};

static void ask_cpu(void)
{
    uint32_t a, b, c, d;

    cpu.image_size = HEADER_END;
    __cpuid(1, a, b, c, d);
    if (!(c & bit_OSXSAVE))
        return;
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    cpu.enabled = a & 0xe7;
    for (uint32_t component = COMPONENT_YMM_HIGH; component < COMPONENT_COUNT; component++) {
        if (!(cpu.enabled >> component & 1))
            continue;
        __cpuid_count(0xd, component, a, b, c, d);
        cpu.offsets[component] = b;
        cpu.image_size = MAX_OF(cpu.image_size, a + b);
    }
}

uint8_t fpu_float_bytes(const struct facts *facts)
{
    return facts->float_bytes ? facts->float_bytes : sizeof(float);
}

void fpu_write_ones(void *out, size_t size, uint8_t float_bytes)
{
    static const uint8_t ones[][X87_BYTES] = {
        [2] = {0x00, 0x3c},
        [4] = {0x00, 0x00, 0x80, 0x3f},
        [8] = {[6] = 0xf0, 0x3f},
        [X87_BYTES] = {[7] = 0x80, 0xff, 0x3f},
    };

    for (size_t i = 0; i < size; i++)
        ((uint8_t *)out)[i] = ones[float_bytes][i % float_bytes];
}

static bool has(enum component component)
{
    return component <= COMPONENT_SSE || cpu.enabled >> component & 1;
}

static void put(struct builder *builder, enum component component, size_t offset, const void *bytes,
                size_t size)
{
    builder->present |= 1ULL << component;
    memcpy(builder->state->image + cpu.offsets[component] + offset, bytes, size);
}

/* The job's value for the register if it gives one, else ours; either way noted as used. */
static struct register_value settle(struct builder *builder, struct register_value ours)
{
    const struct register_value *const given =
        registers_find(&builder->snippet->registers, ours.class, ours.index);

    builder->out_of_memory |= !registers_put(builder->used, given ? given : &ours);
    return given ? *given : ours;
}

/* One more than the highest index that the job gives in the class. */
static int32_t count_given(const struct snippet *snippet, enum register_class class)
{
    int32_t count = 0;

    for (size_t i = 0; i < snippet->registers.count; i++)
        if (snippet->registers.items[i].class == class)
            count = MAX_OF(count, snippet->registers.items[i].index + 1);
    return count;
}

/* Deep enough for what the code reads, and shallow enough for what it pushes. */
static int32_t choose_x87_depth(const struct builder *builder)
{
    const struct x87_use *const use = &builder->facts->x87;
    const int32_t change = use->height - builder->facts->x87_after_init.height;
    const int32_t given = count_given(builder->snippet, REGISTER_X87);
    const int32_t least = CLAMP(use->needed, given, X87_COUNT);
    const int32_t depth = change < 0 ? MAX_OF(X87_COUNT - use->peak, least) : least;
    const int32_t room = change < 0 ? depth - use->needed : X87_COUNT - depth - use->peak;

    if (change)
        builder->state->max_repetitions = (uint32_t)MAX_OF(1 + room / abs(change), 2);
    return depth;
}

static void put_x87(struct builder *builder)
{
    const bool mmx = count_given(builder->snippet, REGISTER_MMX) ||
                     (builder->facts->uses_mmx && !count_given(builder->snippet, REGISTER_X87));
    const int32_t depth = mmx ? X87_COUNT : choose_x87_depth(builder);
    const uint16_t status_word = (uint16_t)((X87_COUNT - depth) % X87_COUNT << 11);
    const uint8_t tags = (uint8_t)(0xff00 >> depth);

    if (!depth)
        return;
    put(builder, COMPONENT_X87, STATUS_WORD_OFFSET, &status_word, sizeof status_word);
    put(builder, COMPONENT_X87, TAGS_OFFSET, &tags, sizeof tags);
    for (uint8_t i = 0; i < (uint8_t)depth; i++) {
        struct register_value value = {
            mmx ? REGISTER_MMX : REGISTER_X87, i, mmx ? 8 : X87_BYTES, {0}};
        fpu_write_ones(value.bytes, value.size, mmx ? sizeof(float) : X87_BYTES);
        value = settle(builder, value);
        put(builder, COMPONENT_X87, X87_OFFSET + 16U * i, value.bytes, X87_BYTES);
    }
}

static struct register_value our_vector(const struct facts *facts, uint8_t index)
{
    const uint8_t widest = has(COMPONENT_ZMM_HIGH) ? 64 : has(COMPONENT_YMM_HIGH) ? 32 : 16;
    struct register_value value = {
        REGISTER_VECTOR, index, CLAMP(facts->vector_bytes, 16, widest), {0}};
    const uint8_t float_bytes = facts->vector_float_bytes[index];

    if (facts->vector_indexes >> index & 1) {
        /* Small both as 32-bit and as 64-bit lanes. */
        for (uint8_t lane = 0; lane < value.size / 8; lane++)
            value.bytes[(size_t)lane * 8] = lane + 1;
    } else {
        fpu_write_ones(value.bytes, value.size, float_bytes ? float_bytes : fpu_float_bytes(facts));
    }
    return value;
}

/* Upper halves are loaded only if used: loaded ones slow SSE code down on Intel's cores. */
static void put_vector(struct builder *builder, uint8_t index)
{
    const struct register_value value = settle(builder, our_vector(builder->facts, index));
    const size_t place = index % 16;

    if (index >= 16) {
        put(builder, COMPONENT_ZMM_16_31, 64 * place, value.bytes, 64);
        return;
    }
    put(builder, COMPONENT_SSE, XMM_OFFSET + 16 * place, value.bytes, 16);
    if (value.size > 16)
        put(builder, COMPONENT_YMM_HIGH, 16 * place, value.bytes + 16, 16);
    if (value.size > 32)
        put(builder, COMPONENT_ZMM_HIGH, 32 * place, value.bytes + 32, 32);
}

static void put_masks(struct builder *builder)
{
    for (uint8_t i = 0; i < (uint8_t)MASK_COUNT; i++) {
        struct register_value value = {REGISTER_MASK, i, sizeof(uint64_t), {0}};
        memset(value.bytes, 0xff, value.size);
        value = settle(builder, value);
        put(builder, COMPONENT_MASKS, sizeof(uint64_t) * i, value.bytes, sizeof(uint64_t));
    }
}

static void put_mxcsr(struct builder *builder)
{
    const struct snippet *const snippet = builder->snippet;
    /* A job that brings values may be about denormals. */
    const bool brings_values =
        snippet->fixed_memory || snippet->init.size || count_given(snippet, REGISTER_VECTOR);
    uint32_t mxcsr = DEFAULT_MXCSR | (brings_values ? 0 : FLUSH_DENORMALS);
    struct register_value value = {REGISTER_MXCSR, 0, sizeof mxcsr, {0}};

    memcpy(value.bytes, &mxcsr, sizeof mxcsr);
    value = settle(builder, value);
    put(builder, COMPONENT_SSE, MXCSR_OFFSET, value.bytes, sizeof mxcsr);
}

static const char *missing_extension(const struct register_value *value)
{
    const bool vector = value->class == REGISTER_VECTOR;

    if (value->class == REGISTER_MASK || (vector && (value->size > 32 || value->index >= 16)))
        return has(COMPONENT_ZMM_HIGH) ? NULL : "AVX-512";
    return vector && value->size > 16 && !has(COMPONENT_YMM_HIGH) ? "AVX" : NULL;
}

bool fpu_choose(const struct snippet *snippet, const struct facts *facts, struct fpu_state *out,
                struct register_set *used, struct error *err)
{
    struct builder builder = {snippet, facts, out, used, 0, false};
    uint32_t vectors = facts->vectors_used;
    bool needed = facts->uses_fpu;

    pthread_once(&cpu_once, ask_cpu);
    memset(out, 0, sizeof *out);
    for (size_t i = 0; i < snippet->registers.count; i++) {
        const struct register_value *const value = &snippet->registers.items[i];
        const char *const missing = missing_extension(value);
        if (missing)
            return error_set(err, ERROR_UNSUPPORTED,
                             "the job gives a value to a register of %s, which this CPU lacks",
                             missing);
        needed |= value->class >= REGISTER_MXCSR && value->class <= REGISTER_MASK;
        vectors |= value->class == REGISTER_VECTOR ? 1U << value->index : 0;
    }
    if (!needed)
        return true;

    const uint16_t control_word = DEFAULT_CONTROL_WORD; /* FXRSTOR loads it, used or not */
    memcpy(out->image + CONTROL_WORD_OFFSET, &control_word, sizeof control_word);
    put_x87(&builder);
    put_mxcsr(&builder);
    vectors &= has(COMPONENT_ZMM_16_31) ? UINT32_MAX : UINT16_MAX;
    for (uint8_t i = 0; i < (uint8_t)VECTOR_COUNT; i++)
        if (vectors >> i & 1)
            put_vector(&builder, i);
    if (has(COMPONENT_MASKS) && (facts->uses_masks || count_given(snippet, REGISTER_MASK)))
        put_masks(&builder);
    memcpy(out->image + HEADER_OFFSET, &builder.present, sizeof builder.present);
    out->image_size = cpu.image_size;
    out->components = cpu.enabled;
    return !builder.out_of_memory || error_out_of_memory(err);
}
