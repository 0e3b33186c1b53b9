#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/code/linker/program.h"
#include "proto/limits.h"
#include "proto/macros.h"

/* The functions that we provide, for vectors of each size. */
EMBED_FILE(provided_16, BUILD_DIR "/linker/provided-16.o");
EMBED_FILE(provided_32, BUILD_DIR "/linker/provided-32.o");
EMBED_FILE(provided_64, BUILD_DIR "/linker/provided-64.o");

enum { OUTPUT_DESCRIPTOR = 3, MAX_INPUT_BYTES = LIMIT_NAME_BYTES + 1 + LIMIT_OBJECT_BYTES };

void refuse(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fputs(LINKED_INVALID, stderr);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

void refuse_size(const char *what, int limit_mib)
{
    fprintf(stderr, LINKED_TOO_LARGE "%s more than %d MiB, which is the limit", what, limit_mib);
    exit(EXIT_FAILURE);
}

static _Noreturn void refuse_memory(void)
{
    refuse_size("linking the object takes", 3 * (LIMIT_MEMORY_BYTES >> 20));
}

void *allocate(size_t count, size_t size)
{
    void *const memory = calloc(count + 1, size);

    if (!memory)
        refuse_memory();
    return memory;
}

char *format_text(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        refuse_memory();
    va_end(arguments);
    return text;
}

/* libelf wants memory that is aligned and that it may write. */
static struct bytes copy_of(const char *start, const char *end)
{
    const size_t size = (size_t)(end - start);

    return (struct bytes){memcpy(allocate(size, 1), start, size), size};
}

/* As the C library does, this avoids 64-byte vectors on the cores whose clock they slow. */
static struct bytes choose_provided(void)
{
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2"))
        return copy_of(provided_16, provided_16_end);
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
        (__builtin_cpu_is("amd") || __builtin_cpu_supports("avx512bf16")))
        return copy_of(provided_64, provided_64_end);
    return copy_of(provided_32, provided_32_end);
}

int main(void)
{
    static char input[MAX_INPUT_BYTES + 1];
    struct program program = {0};
    const size_t size = fread(input, 1, MAX_INPUT_BYTES, stdin), name_size = strlen(input) + 1;

    if (name_size > size)
        return EXIT_FAILURE;
    const struct bytes object = copy_of(input + name_size, input + size);
    const struct bytes provided = choose_provided();

    identify_file(&object);
    elf_version(EV_CURRENT);
    unit_read(&object, &program.units[UNIT_OBJECT]);
    unit_read(&provided, &program.units[UNIT_PROVIDED]);
    place_units(&program);
    relocate_units(&program);
    names_choose_entry(&program, input);
    pieces_find(&program);
    if (program.entry)
        reach_from_entry(&program);
    output_write(&program, OUTPUT_DESCRIPTOR);
    return EXIT_SUCCESS;
}
