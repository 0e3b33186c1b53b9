/* What tests/bench/functions.c times. Each takes two buffers and a count. */
#include <stdint.h>
#include <string.h>

#define KERNEL(name, first_type, second_type)                                                      \
    uint64_t name(const first_type *restrict a, second_type b[restrict], uint64_t n)

KERNEL(dot, float, const float)
{
    float sum = 0;

    for (uint64_t i = 0; i < n; i++)
        sum += a[i] * b[i];
    return (uint64_t)sum;
}

KERNEL(distance, uint8_t, const uint8_t)
{
    uint32_t sum = 0;

    for (uint64_t i = 0; i < n; i++)
        sum += (uint32_t)(a[i] > b[i] ? a[i] - b[i] : b[i] - a[i]);
    return sum;
}

KERNEL(hash, uint8_t, const uint64_t)
{
    uint64_t value = b[0];

    for (uint64_t i = 0; i < n; i++)
        value = (value ^ a[i]) * 0x100000001b3ULL;
    return value;
}

KERNEL(table_crc, uint8_t, const uint32_t)
{
    uint32_t value = ~0U;

    for (uint64_t i = 0; i < n; i++)
        value = b[(value ^ a[i]) & 0xff] ^ value >> 8;
    return value;
}

KERNEL(gcd, uint32_t, const uint32_t)
{
    uint32_t x = a[n], y = b[n + 1];

    while (y) {
        const uint32_t rest = x % y;
        x = y;
        y = rest;
    }
    return x;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
KERNEL(fibonacci, uint8_t, const uint8_t)
{
    return n < 2 ? a[n] + b[n] : fibonacci(a, b, n - 1) + fibonacci(a, b, n - 2);
}

KERNEL(count_words, uint8_t, const uint8_t)
{
    uint64_t words = 0;

    for (uint64_t i = 0; i < n; i++) {
        if (a[i] < b[0])
            continue;
        words++;
        while (i < n && a[i] >= 32)
            i++;
    }
    return words;
}

KERNEL(multiply, float, float)
{
    for (uint64_t row = 0; row < n; row++) {
        for (uint64_t column = 0; column < n; column++) {
            float sum = 0;

            for (uint64_t k = 0; k < n; k++)
                sum += a[row * n + k] * a[k * n + column];
            b[row * n + column] = sum;
        }
    }
    return 0;
}

KERNEL(scale, float, float)
{
    for (uint64_t i = 0; i < n; i++)
        b[i] = 2.5F * a[i] + 1;
    return 0;
}

KERNEL(histogram, uint8_t, uint32_t)
{
    for (uint64_t i = 0; i < n; i++)
        b[a[i]]++;
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
KERNEL(quicksort, uint8_t, int32_t)
{
    while (n > 1) {
        const int32_t pivot = b[(n - 1) / 2];
        int64_t low = -1, high = (int64_t)n;

        for (;;) {
            while (b[++low] < pivot)
                continue;
            while (b[--high] > pivot)
                continue;
            if (low >= high)
                break;
            const int32_t other = b[low];
            b[low] = b[high];
            b[high] = other;
        }
        quicksort(a, b, (uint64_t)high + 1);
        b += high + 1;
        n -= (uint64_t)high + 1;
    }
    return 0;
}

KERNEL(copy, uint8_t, uint8_t)
{
    memcpy(b, a, n);
    return 0;
}

KERNEL(fill, uint8_t, uint8_t)
{
    memset(b, a[0], n);
    return 0;
}

KERNEL(compare, uint8_t, const uint8_t)
{
    return memcmp(a, b, n) < 0;
}

KERNEL(length, char, const uint8_t)
{
    return strlen(a + 65535 - n) + b[0];
}
