/* Functions that show how they were called, and functions that go wrong. */
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

double many(long a, double b, int c, float d, long e, long f, long g, const uint8_t *h, long i,
            double j, double k, double l, double m, double n, double o, float p, int q, double r)
{
    return (double)(a + 2L * c + 3 * e + 4 * f + 5 * g + 6L * h[1] + 7 * i + 8L * q) + b + 2 * d +
           3 * j + 4 * k + 5 * l + 6 * m + 7 * n + 8 * o + 9 * p + 10 * r;
}

double variadic(int count, ...)
{
    va_list list;
    double sum = 0;

    va_start(list, count);
    while (count--)
        sum += va_arg(list, double);
    va_end(list);
    return sum;
}

long double extended(double value)
{
    return 2.0L * value;
}

uintptr_t stack_misalignment(void)
{
    return (uintptr_t)__builtin_frame_address(0) % 16;
}

uint64_t chain(uint64_t value, uint64_t turns)
{
    while (turns--)
        __asm__ volatile(".rept 10; imul %0, %0; .endr" : "+r"(value));
    return value;
}

/* Slow on a buffer that it has not seen, and quick on one that it has. */
uint64_t slow_when_fresh(uint8_t *bytes, uint64_t first, uint64_t second)
{
    const uint64_t turns = bytes[first] || bytes[second] ? 0 : 200;

    bytes[first] = bytes[second] = 1;
    return chain(3, turns);
}

void trap_unless_fresh(uint8_t *bytes, uint64_t first, uint64_t second)
{
    if (bytes[first] || bytes[second])
        __builtin_trap();
    bytes[first] = bytes[second] = 1;
}

uintptr_t address_of(const void *buffer)
{
    return (uintptr_t)buffer;
}

void fill_with_index(uint8_t *bytes, uint64_t size)
{
    for (uint64_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)i;
}

uint64_t trap_on_repeat(const uint64_t *value)
{
    static uint64_t last[2];

    if (*value == last[0] || *value == last[1])
        __builtin_trap();
    last[1] = last[0];
    return last[0] = *value;
}

uint64_t largest(const int32_t *values, uint64_t count, int32_t sign)
{
    int32_t best = INT32_MIN;

    for (uint64_t i = 0; i < count; i++)
        best = sign * values[i] > best ? sign * values[i] : best;
    return (uint64_t)(int64_t)best;
}

uint8_t peek(const uint8_t *bytes, int64_t index)
{
    return bytes[index];
}

void poke(uint8_t *bytes, int64_t index)
{
    bytes[index] = 1;
}

void poke_constant(void)
{
    static const uint8_t constant[4] = {1, 2, 3, 4};
    const uint8_t *volatile address = constant;

    *(uint8_t *)address = 0;
}

int64_t divide(int64_t dividend, int64_t divisor)
{
    return dividend / divisor;
}

uint8_t smash(uint64_t size)
{
    uint8_t local[32], *volatile address = local;

    memset(address, 1, size);
    return local[5];
}

/* NOLINTNEXTLINE(misc-no-recursion) */
uint64_t descend(uint64_t depth)
{
    volatile uint8_t frame[1000];

    frame[0] = 1;
    return depth ? descend(depth - 1) + frame[0] : 0;
}

int call_pointer(int (*function)(void))
{
    return function() + 1;
}

void ask_kernel(void)
{
    __asm__ volatile("mov $39, %%eax; syscall" : : : "rax", "rcx", "r11");
}

void fail_later(void)
{
    static int calls;

    if (++calls == 3)
        __builtin_trap();
}

/* Compares each of the provided functions with a loop, at the very end of a buffer and at its very
 * start. Returns 0, or what went wrong. */
uint64_t check_library(uint8_t *area, const uint8_t *noise, uint8_t *model, uint64_t area_size)
{
    volatile uint8_t *const expected = model;
    uint64_t state = 1;

    for (uint64_t round = 1; round <= 3000; round++) {
        state = state * 6364136223846793005ULL + 1442695040888963407ULL;
        const uint64_t size = round <= 1200 ? round / 2 : (state >> 20) % (area_size >> state % 9);
        const uint64_t span = size + 300 < area_size ? size + 300 : area_size;
        const uint64_t base = round % 2 ? area_size - span : 0, slack = span - size;
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): size is at most span */
        const uint64_t from = base + (state >> 40) % (slack + 1);
        const uint64_t to =
            round % 3 ? base + round % 2 * slack : base + (state >> 50) % (slack + 1);

        for (uint64_t i = base; i < base + span; i++)
            area[i] = expected[i] = noise[i] | 1;
        for (uint64_t i = 0; i < size; i++)
            expected[to + i] = round % 5 ? noise[from + i] | 1 : 0xa5;
        if ((round % 5 ? memmove(area + to, area + from, size) : memset(area + to, 0xa5, size)) !=
            area + to)
            return round << 8 | 1;
        for (uint64_t i = base; i < base + span; i++)
            if (area[i] != expected[i])
                return round << 8 | 2;
        if (memcmp(area + to, model + to, size) != 0)
            return round << 8 | 3;
        if (!size)
            continue;
        const uint64_t odd = round % 4 ? (state >> 30) % size : size - 1;
        area[to + odd] = 0;
        if (memcmp(area + to, model + to, size) >= 0 || memcmp(model + to, area + to, size) <= 0 ||
            memcmp(area + to, model + to, odd) != 0 || strlen((char *)area + to) != odd)
            return round << 8 | 4;
        if (memcpy(model + from, area + to, size) != model + from ||
            memcmp(model + from, area + to, size) != 0)
            return round << 8 | 5;
    }
    return 0;
}

/* Breaks the calling convention, as handwritten code may. */
__asm__(".text\n.globl careless\n.type careless, @function\n"
        "careless: movzbl (%rdi), %eax; xor %ebx, %ebx; ret\n.size careless, . - careless");
