/* The functions of <string.h> that compilers call on their own. Their time is part of a user's
 * result, so they are built for each vector size, WIDTH, and work as a C library's do: a short
 * range is two accesses that may overlap, and a long one is a loop of aligned stores. */
#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifndef WIDTH
#define WIDTH 16
#endif

#define INLINE __attribute__((always_inline)) static inline
#define UNALIGNED(name, type) typedef type name __attribute__((aligned(1), may_alias))
/* NOLINTBEGIN(bugprone-macro-parentheses): name is being declared */
#define VECTOR(name, bytes)                                                                        \
    typedef char name __attribute__((vector_size(bytes), aligned(1), may_alias))
/* NOLINTEND(bugprone-macro-parentheses) */
#define AT(type, address) (*(type *)(address))
#define LIKELY(condition) __builtin_expect(condition, 1)

UNALIGNED(bytes2, uint16_t);
UNALIGNED(bytes4, uint32_t);
UNALIGNED(bytes8, uint64_t);
VECTOR(bytes16, 16);
VECTOR(bytes32, 32);
VECTOR(vector, WIDTH);

#define STEP ((size_t)WIDTH)
#define BLOCK (4 * STEP)

/* The sizes from which glibc uses the string instructions on a core with such vectors. */
enum { REP_MOVE_BYTES = WIDTH == 64 ? 2112 : 256 * WIDTH, REP_STORE_BYTES = 2048, PAGE = 4096 };

#define MOVE_ENDS(type)                                                                            \
    do {                                                                                           \
        const type head = AT(const type, from), tail = AT(const type, from + size - sizeof(type)); \
        AT(type, to) = head;                                                                       \
        AT(type, to + size - sizeof(type)) = tail;                                                 \
    } while (0)

INLINE void move_short(char *to, const char *from, size_t size)
{
    if (WIDTH > 32 && size >= 32)
        MOVE_ENDS(bytes32);
    else if (WIDTH > 16 && size >= 16)
        MOVE_ENDS(bytes16);
    else if (size >= 8)
        MOVE_ENDS(bytes8);
    else if (size >= 4)
        MOVE_ENDS(bytes4);
    else if (size >= 2)
        MOVE_ENDS(bytes2);
    else if (size)
        *to = *from;
}

struct block {
    vector a, b, c, d;
};

INLINE struct block load_block(const char *from)
{
    const vector *const vectors = (const vector *)from;

    return (struct block){vectors[0], vectors[1], vectors[2], vectors[3]};
}

INLINE void store_block(char *to, struct block block)
{
    volatile vector *const vectors = (volatile vector *)to;

    vectors[0] = block.a;
    vectors[1] = block.b;
    vectors[2] = block.c;
    vectors[3] = block.d;
}

INLINE void move_forward(char *to, const char *from, size_t size)
{
    const vector head = AT(const vector, from);
    const struct block tail = load_block(from + size - BLOCK);
    char *const last = to + size - BLOCK;
    char *at = (char *)((uintptr_t)to | (STEP - 1)) + 1;

    for (from += at - to; at < last; at += BLOCK, from += BLOCK)
        store_block(at, load_block(from));
    store_block(last, tail);
    AT(vector, to) = head;
}

INLINE void move_backward(char *to, const char *from, size_t size)
{
    const struct block head = load_block(from);
    const vector tail = AT(const vector, from + size - STEP);
    char *at = (char *)((uintptr_t)(to + size - BLOCK - 1) & -STEP);

    for (from += at - to; at > to; at -= BLOCK, from -= BLOCK)
        store_block(at, load_block(from));
    store_block(to, head);
    AT(vector, to + size - STEP) = tail;
}

INLINE void move_long(char *to, const char *from, size_t size)
{
    const uintptr_t ahead = (uintptr_t)to - (uintptr_t)from;
    const bool apart = ahead >= size && -ahead >= size;

    if (apart && size > REP_MOVE_BYTES)
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
    /* A load that follows a store to the same place in another page has to wait for it. */
    else if (ahead < size || (apart && ahead % PAGE < BLOCK))
        move_backward(to, from, size);
    else
        move_forward(to, from, size);
}

void *memmove(void *dest, const void *src, size_t n)
{
    char *const to = dest;
    const char *const from = src;
    const size_t size = n;

    if (size < STEP) {
        move_short(to, from, size);
    } else if (LIKELY(size <= 2 * STEP)) {
        MOVE_ENDS(vector);
    } else if (size <= BLOCK) {
        const vector second = AT(const vector, from + STEP);
        const vector third = AT(const vector, from + size - 2 * STEP);

        MOVE_ENDS(vector);
        AT(vector, to + STEP) = second;
        AT(vector, to + size - 2 * STEP) = third;
    } else if (size <= 2 * BLOCK) {
        const struct block head = load_block(from), tail = load_block(from + size - BLOCK);

        store_block(to, head);
        store_block(to + size - BLOCK, tail);
    } else {
        move_long(to, from, size);
    }
    return dest;
}

void *memcpy(void *dest, const void *src, size_t n) __attribute__((alias("memmove")));

#define SET_ENDS(type, value) (AT(type, to) = AT(type, to + size - sizeof(type)) = (value))

INLINE void set_short(char *to, char byte, size_t size)
{
    const uint64_t eight = (uint8_t)byte * 0x0101010101010101ULL;

    if (WIDTH > 32 && size >= 32)
        SET_ENDS(bytes32, (bytes32){0} + byte);
    else if (WIDTH > 16 && size >= 16)
        SET_ENDS(bytes16, (bytes16){0} + byte);
    else if (size >= 8)
        SET_ENDS(bytes8, eight);
    else if (size >= 4)
        SET_ENDS(bytes4, (uint32_t)eight);
    else if (size >= 2)
        SET_ENDS(bytes2, (uint16_t)eight);
    else if (size)
        *to = byte;
}

void *memset(void *s, int c, size_t n)
{
    char *to = s;
    size_t size = n;

    if (size < STEP) {
        set_short(to, (char)c, size);
        return s;
    }
    const vector value = (vector){0} + (char)c;
    const struct block block = {value, value, value, value};
    if (LIKELY(size <= 2 * STEP)) {
        SET_ENDS(vector, value);
    } else if (size <= BLOCK) {
        SET_ENDS(vector, value);
        AT(vector, to + STEP) = AT(vector, to + size - 2 * STEP) = value;
    } else if (size <= REP_STORE_BYTES) {
        char *const last = to + size - BLOCK;

        store_block(to, block);
        for (char *at = (char *)((uintptr_t)(to + BLOCK) & -STEP); at < last; at += BLOCK)
            store_block(at, block);
        store_block(last, block);
    } else {
        __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(c) : "memory");
    }
    return s;
}

/* Comparing gains nothing from the widest vectors, whose results go through a mask register. */
#if WIDTH > 16
#define LANES ((size_t)32)
typedef bytes32 lanes;
#define BITS_OF(comparison) ((uint32_t)_mm256_movemask_epi8((__m256i)(comparison)))
#define LEAST(a, b) ((lanes)_mm256_min_epu8((__m256i)(a), (__m256i)(b)))
#define ALL_LANES UINT32_MAX
#else
#define LANES ((size_t)16)
typedef bytes16 lanes;
#define BITS_OF(comparison) ((uint32_t)_mm_movemask_epi8((__m128i)(comparison)))
#define LEAST(a, b) ((lanes)_mm_min_epu8((__m128i)(a), (__m128i)(b)))
#define ALL_LANES UINT16_MAX
#endif
#define EQUAL_AT(offset) (AT(const lanes, a + (offset)) == AT(const lanes, b + (offset)))

INLINE int difference_at(const uint8_t *a, const uint8_t *b, size_t offset, uint32_t unequal)
{
    offset += (size_t)__builtin_ctz(unequal);
    return a[offset] - b[offset];
}

/* Reading beyond the end is harmless within a page. */
INLINE int compare_short(const uint8_t *a, const uint8_t *b, size_t size)
{
    if (LIKELY(size && (uintptr_t)a % PAGE <= PAGE - LANES &&
               (uintptr_t)b % PAGE <= PAGE - LANES)) {
        const uint32_t unequal = ~BITS_OF(EQUAL_AT(0)) & ((1U << size) - 1);
        return unequal ? difference_at(a, b, 0, unequal) : 0;
    }
    size_t at = 0;
    while (at + 8 <= size && AT(const bytes8, a + at) == AT(const bytes8, b + at))
        at += 8;
    while (at < size && a[at] == b[at])
        at++;
    return at < size ? a[at] - b[at] : 0;
}

int memcmp(const void *s1, const void *s2, size_t n)
{
    const uint8_t *const a = s1, *const b = s2;
    size_t at = 0;
    uint32_t unequal;

    if (n < LANES)
        return compare_short(a, b, n);
    while (at + 4 * LANES <= n &&
           BITS_OF(EQUAL_AT(at) & EQUAL_AT(at + LANES) & EQUAL_AT(at + 2 * LANES) &
                   EQUAL_AT(at + 3 * LANES)) == ALL_LANES)
        at += 4 * LANES;
    for (; at + LANES < n; at += LANES)
        if ((unequal = BITS_OF(EQUAL_AT(at)) ^ ALL_LANES))
            return difference_at(a, b, at, unequal);
    unequal = BITS_OF(EQUAL_AT(n - LANES)) ^ ALL_LANES;
    return unequal ? difference_at(a, b, n - LANES, unequal) : 0;
}

int bcmp(const void *s1, const void *s2, size_t n) __attribute__((alias("memcmp")));

/* Aligned reads never cross into another page. */
size_t strlen(const char *s)
{
    const lanes *at = (const lanes *)((uintptr_t)s & -LANES);
    uint32_t zeroes = BITS_OF(*at == 0) >> (uintptr_t)s % LANES;

    if (zeroes)
        return (size_t)__builtin_ctz(zeroes);
#pragma GCC unroll 4
    for (size_t i = 1; i <= 4; i++)
        if (!LIKELY(!(zeroes = BITS_OF(at[i] == 0))))
            return (size_t)((const char *)&at[i] - s) + (size_t)__builtin_ctz(zeroes);
    at = (const lanes *)((uintptr_t)&at[5] & -(4 * LANES));
    while (!BITS_OF(LEAST(LEAST(at[0], at[1]), LEAST(at[2], at[3])) == 0))
        at += 4;
    while (!BITS_OF(*at == 0))
        at++;
    return (size_t)((const char *)at - s) + (size_t)__builtin_ctz(BITS_OF(*at == 0));
}

/* A program reaches its C library through the PLT, so these are what the linker resolves to. */
#define THROUGH_PLT(name)                                                                          \
    __asm__(".pushsection .data.rel.ro, \"aw\"\n.balign 8\n1: .quad " #name "\n.popsection\n"      \
            ".pushsection .text.plt, \"ax\"\n.balign 16\n.globl " #name ".plt\n" #name             \
            ".plt: jmp *1b(%rip)\n.size " #name ".plt, . - " #name ".plt\n.popsection")

THROUGH_PLT(memcpy);
THROUGH_PLT(memmove);
THROUGH_PLT(memset);
THROUGH_PLT(memcmp);
THROUGH_PLT(bcmp);
THROUGH_PLT(strlen);
