/* Each function needs something else of a linker. All take a buffer of at least 1024 bytes and its
 * size, so that a test can compare them with the same code linked in the usual way. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define KERNEL(name) uint64_t name(uint8_t *bytes, uint64_t size)
#define APART __attribute__((noinline))

static const uint32_t primes[] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53};
static const char *const words[] = {"zero", "one", "two", "three", "four", "five", "six", "seven"};
uint32_t weights[8] = {1, 2, 3, 4, 5, 6, 7, 8};
uint64_t tentative; /* a common symbol with -fcommon */
static uint32_t histogram[256];
static _Alignas(4096) uint8_t aligned[64] = {1};
_Thread_local uint64_t shared_by_thread = 7;
static _Thread_local uint32_t private_to_thread[4];
extern int optional(void) __attribute__((weak));

KERNEL(constants)
{
    double sum = 0;

    for (uint64_t i = 0; i < size; i++)
        sum += primes[bytes[i] % 16] * 0.25 + (uint8_t)words[bytes[i] % 8][2];
    bytes[0] = 0;
    return (uint64_t)sum;
}

KERNEL(variables)
{
    uint8_t *volatile address = aligned;

    for (uint64_t i = 0; i < size; i++)
        tentative += (uint64_t)weights[i % 8]++ * ++histogram[bytes[i]];
    bytes[1] = *address;
    return tentative + (uintptr_t)address % 4096 + (optional ? 1 : 0);
}

KERNEL(thread_locals)
{
    for (uint64_t i = 0; i < size; i++)
        shared_by_thread += private_to_thread[bytes[i] % 4]++;
    bytes[2] = (uint8_t)shared_by_thread;
    return shared_by_thread;
}

KERNEL(jump_table)
{
    uint64_t value = 1;

    for (uint64_t i = 0; i < size; i++) {
        switch (bytes[i] % 8) {
        case 0:
            value += i;
            break;
        case 1:
            value *= 3;
            break;
        case 2:
            value ^= value >> 7;
            break;
        case 3:
            value -= 11;
            break;
        case 4:
            bytes[i] = (uint8_t)value;
            break;
        case 5:
            value = value << 5 | value >> 59;
            break;
        default:
            value /= 3;
        }
    }
    return value;
}

/* The table and the strings of this one lie beside those of the others, which never call it. */
KERNEL(talkative)
{
    switch (bytes[0]) {
    case 0:
        return (uint64_t)puts("none");
    case 1:
        return (uint64_t)printf("%lu", size);
    case 2:
        return bytes[2] = 4;
    case 3:
        return size * 9;
    case 4:
        return size / 7;
    default:
        return 5;
    }
}

APART static uint64_t doubled(uint64_t value)
{
    return 2 * value + 1;
}

APART uint64_t squared(uint64_t value)
{
    return value * value + 3;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
APART static uint64_t fibonacci(uint64_t n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

KERNEL(calls)
{
    static uint64_t (*const steps[])(uint64_t) = {doubled, squared};
    uint64_t value = fibonacci(size % 7 + 8);

    for (uint64_t i = 0; i < size; i++)
        value = steps[bytes[i] % 2](value);
    bytes[3] = (uint8_t)value;
    return squared(value);
}

__attribute__((cold, noinline)) static uint64_t seldom(uint64_t value)
{
    return value * 0x9e3779b97f4a7c15ULL;
}

KERNEL(cold_part)
{
    uint64_t value = 0;

    for (uint64_t i = 0; i < size; i++) {
        if (bytes[i] > 250) {
            value ^= seldom(value + i);
            bytes[i] = (uint8_t)seldom(value);
        }
        value += bytes[i];
    }
    return value;
}

KERNEL(library_calls)
{
    uint8_t copy[300];
    const uint64_t part = size % 100 + 150;
    uint64_t length = 0;

    memcpy(copy, bytes, part);
    memmove(bytes + 3, bytes, size / 2);
    memset(bytes + 600, 0, part);
    while (bytes[length])
        length++;
    return (memcmp(copy, bytes, part) > 0) + 2 * !memcmp(copy, bytes + 3, part) + 4 * length;
}

KERNEL(compiler_helpers)
{
    unsigned __int128 wide;
    uint64_t bits = 0;

    memcpy(&wide, bytes, sizeof wide);
    for (uint64_t i = 0; i < size; i++)
        bits += (uint64_t)__builtin_popcountll(bytes[i] * size);
    const double _Complex product =
        __builtin_complex(1.0 * bytes[0], 2.0) * __builtin_complex(3.0, 1.0 * bytes[1]);
    const __float128 quad = (__float128)size / 3 + bytes[2] * (__float128)0.5;
    bytes[4] = (uint8_t)(wide % (size + 1));
    bytes[5] = quad > 7 ? (uint8_t)(uint64_t)(quad - 1) : 0;
    return bits + (uint64_t)(wide / (size + 3)) + (uint64_t) __imag__ product;
}
