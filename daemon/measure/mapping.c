/* Needs no C library: the child fills its memory with this, and the daemon compares with it. */
#include "daemon/measure/mapping.h"

#include "proto/macros.h"

#define GOLDEN_STEP 0x9e3779b97f4a7c15ULL

typedef uint8_t chunk __attribute__((vector_size(16), aligned(1), may_alias));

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

static uint64_t random_value(const struct random_values *random, uint64_t bits)
{
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } value = {bits};

    if (random->class == VALUES_INTEGER)
        return random->count
                   ? random->first + (uint64_t)((unsigned __int128)bits * random->count >> 64)
                   : bits;
    const double number = random->low + random->width * ((double)(int64_t)(bits >> 11) * 0x1p-53);
    if (random->bytes == sizeof(float))
        value.narrow = (float)number;
    else
        value.wide = number;
    return value.bits;
}

__attribute__((always_inline)) static inline void
write_values(struct random_values random, uint64_t state, uint8_t *out, uint64_t size, size_t bytes)
{
    for (uint64_t done = 0; done < size; done += bytes) {
        const uint64_t value = random_value(&random, mix(state += GOLDEN_STEP));
        __builtin_memcpy(out + done, &value, bytes);
    }
}

static void write_random(const struct random_values *random, uint64_t round, uint8_t *out,
                         uint64_t size)
{
    const uint64_t state = mix(mix(random->seed + GOLDEN_STEP) + round);

    if (random->bytes == 1)
        write_values(*random, state, out, size, 1);
    else if (random->bytes == 2)
        write_values(*random, state, out, size, 2);
    else if (random->bytes == 4)
        write_values(*random, state, out, size, 4);
    else
        write_values(*random, state, out, size, 8);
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
