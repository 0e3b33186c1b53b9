/* Needs no C library: the child fills its memory with this, and the daemon compares with it. */
#include "daemon/measure/mapping.h"

#include "proto/macros.h"

#define GOLDEN_STEP 0x9e3779b97f4a7c15ULL

typedef uint8_t chunk __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t word_pair __attribute__((vector_size(16)));
typedef int32_t int_quad __attribute__((vector_size(16)));
typedef float float_quad __attribute__((vector_size(16)));
typedef double double_pair __attribute__((vector_size(16)));

/* Plain stores leave the lines in the cache, as a program that has just made its input would;
 * `rep movsb` may not. */
static void copy(uint8_t *to, const uint8_t *from, uint64_t size)
{
    uint64_t done = 0;

    for (; done + sizeof(chunk) <= size; done += sizeof(chunk))
        *(volatile chunk *)(to + done) = *(const chunk *)(from + done);
    for (; done < size; done++)
        *(volatile uint8_t *)(to + done) = from[done];
}

/* The finaliser of SplitMix64. */
static uint64_t mix(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
    return bits ^ bits >> 31;
}

/* Two streams of xorshift128+, whose steps the core can overlap. */
struct generator {
    word_pair older, newer;
};

static struct generator seed_generator(uint64_t seed, uint64_t round)
{
    const uint64_t state = mix(mix(seed + GOLDEN_STEP) + round);

    return (struct generator){{mix(state + GOLDEN_STEP), mix(state + 2 * GOLDEN_STEP)},
                              {mix(state + 3 * GOLDEN_STEP), mix(state + 4 * GOLDEN_STEP)}};
}

static inline word_pair draw(struct generator *generator)
{
    const word_pair first = generator->older ^ generator->older << 23, second = generator->newer;

    *generator = (struct generator){second, first ^ second ^ first >> 18 ^ second >> 5};
    return generator->newer + second;
}

static inline chunk shape_floats(word_pair bits, const struct random_values *random)
{
    const float_quad share =
        __builtin_convertvector((int_quad)bits & 0xffffff, float_quad) * 0x1p-24F;
    const float_quad low = (float)random->low + (float_quad){0};
    const float_quad high = (float)(random->low + random->width) + (float_quad){0};

    /* The width need not fit a float, and rounding can pass either end. */
    return (chunk)__builtin_ia32_minps(__builtin_ia32_maxps(low * (1 - share) + high * share, low),
                                       high);
}

static inline chunk shape_doubles(word_pair bits, const struct random_values *random)
{
    const double_pair share = {(double)(int64_t)(bits[0] >> 11), (double)(int64_t)(bits[1] >> 11)};

    return (chunk)(random->low + random->width * (share * 0x1p-53));
}

/* The time between two short calls is mostly spent here. */
__attribute__((always_inline)) static inline void write_chunk(struct generator *generator,
                                                              const struct random_values *random,
                                                              size_t bytes, uint8_t *out)
{
    if (random->class == VALUES_FLOATING) {
        *(chunk *)out =
            (bytes == sizeof(float) ? shape_floats : shape_doubles)(draw(generator), random);
    } else if (random->count == (uint64_t)((unsigned __int128)1 << 8 * bytes)) {
        *(chunk *)out = (chunk)draw(generator);
    } else {
        for (size_t done = 0; done < sizeof(chunk); done += 2 * bytes) {
            const word_pair bits = draw(generator);

            for (size_t i = 0; i < 2; i++) {
                const uint64_t value =
                    random->first + (uint64_t)((unsigned __int128)bits[i] * random->count >> 64);
                __builtin_memcpy(out + done + i * bytes, &value, bytes);
            }
        }
    }
}

__attribute__((always_inline)) static inline void
write_values(struct random_values random, uint64_t round, uint8_t *out, uint64_t size, size_t bytes)
{
    struct generator generator = seed_generator(random.seed, round);
    uint8_t last[sizeof(chunk)];
    uint64_t done = 0;

    for (; done + sizeof(chunk) <= size; done += sizeof(chunk))
        write_chunk(&generator, &random, bytes, out + done);
    write_chunk(&generator, &random, bytes, last);
    copy(out + done, last, size - done);
}

static void write_random(const struct random_values *random, uint64_t round, uint8_t *out,
                         uint64_t size)
{
    if (random->bytes == 1)
        write_values(*random, round, out, size, 1);
    else if (random->bytes == 2)
        write_values(*random, round, out, size, 2);
    else if (random->bytes == 4)
        write_values(*random, round, out, size, 4);
    else
        write_values(*random, round, out, size, 8);
}

void mapping_write(const struct mapping *mapping, struct address_range part, uint64_t round,
                   uint8_t *out)
{
    const struct bytes *const bytes = &mapping->bytes;

    if (mapping->random.bytes) {
        write_random(&mapping->random, round, out, part.size);
        return;
    }
    if (!bytes->size)
        return;
    const uint64_t phase = (part.address - mapping->address) % bytes->size;
    const uint64_t period = MIN_OF(bytes->size, part.size);
    const uint64_t first = MIN_OF(bytes->size - phase, period);

    copy(out, bytes->data + phase, first);
    copy(out + first, bytes->data, period - first);
    for (uint64_t done = period; mapping->repeats && done < part.size; done *= 2)
        copy(out + done, out, MIN_OF(done, part.size - done));
}
