#include "daemon/store/inputs.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/store/text.h"

static void print_bytes(FILE *out, const struct bytes *bytes)
{
    char hash[HASH_TEXT_SIZE];

    hex_hash(bytes->data, bytes->size, hash);
    fputs(hash, out);
}

static bool print_registers(FILE *out, const struct register_set *registers)
{
    json_t *const json = registers_to_json(registers);
    const bool ok = json_dumpf(json, out, JSON_COMPACT | JSON_SORT_KEYS) == 0;

    json_decref(json);
    return ok;
}

static void print_argument(FILE *out, const struct argument *argument)
{
    const struct buffer *const buffer = &argument->buffer;
    const struct random_values *const random = &buffer->random;

    fprintf(out, "\n%s %" PRIx64, argument_kind_name(argument->kind), argument->bits);
    if (argument->kind != ARGUMENT_BUFFER)
        return;
    fprintf(out, " %x %x %s %" PRIx64 " %x %d %" PRIx64 " %" PRIx64 " %a %a ", buffer->size,
            buffer->alignment, argument_access_name(buffer->access), random->seed, random->bytes,
            random->class, random->first, random->count, random->low, random->width);
    print_bytes(out, &buffer->pattern);
}

static void print_rest(FILE *out, const struct job *job)
{
    if (job->has_memory)
        fputs("\nmemory", out);
    for (size_t i = 0; i < job->memory.count; i++) {
        const struct memory_region *const region = &job->memory.regions[i];

        fprintf(out, "\n%" PRIx64 " %" PRIx64 " %x ", region->address, region->size,
                region->backing);
        print_bytes(out, &region->fill);
    }
    for (size_t set = 0; set < job->arg_set_count; set++) {
        if (set)
            fputs("\nthen", out);
        for (size_t i = 0; i < job->arg_sets[set].count; i++)
            print_argument(out, &job->arg_sets[set].items[i]);
    }
    for (const char *next = job->init; next && *next; next++)
        if (!isspace((unsigned char)*next))
            fputc(tolower((unsigned char)*next), out);
}

bool inputs_hash(const struct job *job, char out[HASH_TEXT_SIZE])
{
    struct text_buffer buffer;
    bool ok = text_buffer_open(&buffer);

    if (ok) {
        print_rest(buffer.out, job);
        ok = !job->registers.count || print_registers(buffer.out, &job->registers);
    }

    char *const text = text_buffer_close(&buffer);
    ok = ok && text;
    out[0] = '\0';
    if (ok && buffer.size)
        hex_hash(text, buffer.size, out);
    free(text);
    return ok;
}
