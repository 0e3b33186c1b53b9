/* Small helpers that need no C library, so the runner uses them too. */
#pragma once

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))
#define MAX_OF(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(value, low, high) MIN_OF(MAX_OF(value, low), high)
#define ROUND_DOWN(value, unit) ((value) / (unit) * (unit))
#define ROUND_UP(value, unit) ROUND_DOWN((value) + (unit)-1, unit)

/* Puts a file into the program, from name up to name_end, with a NUL after it. The path is
 * relative to the project's root, and the Makefile must name it as a prerequisite. */
#define EMBED_FILE(name, path)                                                                     \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n" #name "_end:\n"             \
            ".byte 0\n.popsection");                                                               \
    extern const char name[], name##_end[] /* NOLINT(bugprone-macro-parentheses) */
