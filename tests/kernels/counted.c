/* Kernels with varied control flow. Each is long f(long size), and makes its own input. */
#include <immintrin.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#define SEPARATE __attribute__((noinline))

enum { CAPACITY = 4096, SIDE = 16 };

static uint32_t values[CAPACITY];
static uint8_t bytes[CAPACITY];

static uint32_t next_random(uint32_t *state)
{
    *state = *state * 1664525 + 1013904223;
    return *state >> 8;
}

SEPARATE static void fill(long size)
{
    uint32_t state = 7;

    for (long i = 0; i < size; i++)
        bytes[i] = (uint8_t)(values[i] = next_random(&state));
}

long sum(long size)
{
    long total = 0;

    fill(size);
    for (long i = 0; i < size; i++)
        if (values[i] & 4)
            total += values[values[i] % 32];
    return total;
}

long matrix(long size)
{
    static double left[SIDE][SIDE], product[SIDE][SIDE];
    const long side = size % SIDE + 1;

    for (long i = 0; i < side * side; i++)
        left[i / side][i % side] = (double)i * 0.25;
    for (long i = 0; i < side; i++)
        for (long k = 0; k < side; k++)
            for (long j = 0; j < side; j++)
                product[i][j] += left[i][k] * left[k][j];
    return (long)product[side - 1][side / 2];
}

SEPARATE static void partition_sort(uint32_t *first, long count) /* NOLINT(misc-no-recursion) */
{
    if (count < 2)
        return;
    const uint32_t pivot = first[count - 1];
    long smaller = 0;
    for (long i = 0; i < count; i++) {
        const uint32_t value = first[i];
        if (value <= pivot) {
            first[i] = first[smaller];
            first[smaller++] = value;
        }
    }
    partition_sort(first, smaller - 1);
    partition_sort(first + smaller, count - smaller);
}

long quicksort(long size)
{
    fill(size);
    partition_sort(values, size);
    return values[size / 2];
}

long fibonacci(long size) /* NOLINT(misc-no-recursion) */
{
    return size < 6 ? 1 : fibonacci(size * 5 / 8) + fibonacci(size / 2 + 1);
}

long interpreter(long size)
{
    uint64_t accumulator = 1;

    fill(size);
    for (long i = 0; i < size; i++) {
        switch (bytes[i] % 9) {
        case 0:
            accumulator += 3;
            break;
        case 1:
            accumulator *= 5;
            __attribute__((fallthrough));
        case 2:
            accumulator ^= (uint64_t)i;
            break;
        case 3:
            accumulator >>= 1;
            break;
        case 4:
            i += (long)(accumulator & 1);
            break;
        case 6:
            accumulator /= bytes[i];
            break;
        case 7:
            accumulator = ~accumulator;
            break;
        default:
            accumulator -= values[i];
        }
    }
    return (long)accumulator;
}

long threaded(long size)
{
    static const void *const steps[] = {&&add, &&flip, &&shift};
    long accumulator = 0, at = 0;

    fill(size);
add:
    accumulator += at;
flip:
    accumulator ^= 0x55;
    if (at == size)
        return accumulator;
    goto *steps[bytes[at++] % 3];
shift:
    accumulator /= 2;
    goto *steps[accumulator & 1];
}

static long twice(long value)
{
    return value * 2 % 1001;
}

static long halve(long value)
{
    return value & 1 ? value * 3 + 1 : value / 2;
}

SEPARATE static long apply(long (*step)(long), long value)
{
    return step(value + 1);
}

long pointers(long size)
{
    static long (*volatile const steps[])(long) = {twice, halve};
    long value = size;

    for (long i = 0; i < size; i++)
        value = steps[value % 3 == 0](apply(steps[i & 1], value));
    return value;
}

long tail_calls(long size);

SEPARATE static long tail_partner(long size) /* NOLINT(misc-no-recursion) */
{
    return size <= 0 ? size : tail_calls(size - 3);
}

SEPARATE long tail_calls(long size) /* NOLINT(misc-no-recursion) */
{
    return size <= 0 ? 7 : tail_partner(size - 1);
}

__attribute__((cold, noinline)) static long complain(long at)
{
    return values[at] % 1000;
}

long cold_part(long size)
{
    long total = 0;

    fill(size);
    for (long i = 0; i < size; i++)
        total += bytes[i] < 24 ? complain(i) * complain(i / 2) : 1;
    return total;
}

long copies(long size)
{
    const size_t length = (size_t)size;

    fill(size);
    memcpy(values, bytes, length);
    memmove(bytes + 3, bytes, length / 2);
    memset(bytes, 1, length / 8);
    return memcmp(values, bytes, length) > 0;
}

long checksum(long size)
{
    uint32_t remainder = ~0U;

    fill(size);
    for (long i = 0; i < size / 4; i++) {
        remainder ^= bytes[i];
        for (int bit = 0; bit < 8; bit++)
            remainder = remainder & 1 ? remainder >> 1 ^ 0xedb88320 : remainder >> 1;
    }
    return remainder;
}

/* gcc clears and copies these with rep. */
long records(long size)
{
    static struct record {
        long fields[64];
    } table[4];

    for (long i = 0; i < size / 16; i++) {
        struct record fresh = {{0}};

        fresh.fields[i % 64] = table[i / 2 % 4].fields[i / 2 % 64] + i;
        table[i % 4] = fresh;
    }
    return table[size % 4].fields[size % 4];
}

SEPARATE static long double weigh(int count, ...)
{
    long double total = 0;
    va_list weights;

    va_start(weights, count);
    while (count--)
        total = total / 3 + va_arg(weights, double);
    va_end(weights);
    return total;
}

long variadic(long size)
{
    double *const scratch = __builtin_alloca((size_t)size * sizeof *scratch);

    scratch[0] = 1;
    for (long i = 1; i < size / 4; i++)
        scratch[i] = (double)weigh((int)(i % 4), scratch[i - 1], 2.5, scratch[i / 2]);
    return size < 4 ? 0 : (long)(scratch[size / 4 - 1] * 1000);
}

/* A tail under a mask, and a gather under one that depends on the data. */
__attribute__((target("avx512f"))) long masked(long size)
{
    __m512i total = _mm512_setzero_si512();

    fill(size);
    for (long i = 0; i < size; i += 16) {
        const __mmask16 inside = size - i < 16 ? (__mmask16)((1 << (size - i)) - 1) : 0xffff;
        const __m512i loaded = _mm512_maskz_loadu_epi32(inside, values + i);
        const __mmask16 odd = _mm512_mask_test_epi32_mask(inside, loaded, _mm512_set1_epi32(1));
        const __m512i indexes = _mm512_and_si512(loaded, _mm512_set1_epi32(15));

        total =
            _mm512_add_epi32(total, _mm512_mask_i32gather_epi32(loaded, odd, indexes, values, 4));
    }
    return _mm512_reduce_add_epi32(total);
}

/* Sorts, interprets, calls and checks, size times over. */
long mixture(long size)
{
    long total = 0;

    for (long i = 0; i < size; i++)
        total += quicksort(1000 + i % 50) + interpreter(4000) % 7 + pointers(500) + checksum(2000);
    return total;
}

/* One short loop, at which callgrind is fastest. */
long streaming(long size)
{
    uint32_t hash = 0;

    fill(CAPACITY);
    for (long round = 0; round < size * 8; round++)
        for (long i = 0; i < CAPACITY; i++)
            hash = hash * 33 + values[i];
    return hash;
}
