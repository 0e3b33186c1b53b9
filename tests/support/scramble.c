#include "tests/support/scramble.h"

#include <Zydis/Zydis.h>
#include <string.h>

#include "tests/support/require.h"

enum { MOST_BYTES = 32, MOST_INSTRUCTIONS = 4, TIMEOUT_MS = 20 };

static void draw(uint8_t *bytes, size_t count, unsigned *seed)
{
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)(rand_r(seed) >> 8);
}

/* Most bytes begin an old one-byte instruction, so half begin with an escape to the others. */
static size_t draw_instruction(uint8_t bytes[MOST_BYTES], unsigned *seed)
{
    static const uint8_t escapes[] = {0x0f, 0x0f, 0x66, 0xf3, 0xc4, 0xc5, 0x62, 0xd9};
    const size_t choice = (size_t)(rand_r(seed) >> 8) % (2 * sizeof escapes);
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    do {
        draw(bytes, ZYDIS_MAX_INSTRUCTION_LENGTH, seed);
        if (choice < sizeof escapes)
            bytes[0] = escapes[choice];
    } while (ZYAN_FAILED(ZydisDecoderDecodeInstruction(
        &decoder, NULL, bytes, ZYDIS_MAX_INSTRUCTION_LENGTH, &instruction)));
    return instruction.length;
}

static void print_code(FILE *out, enum scramble_kind kind, unsigned *seed)
{
    uint8_t bytes[MOST_BYTES];

    for (int left = kind == SCRAMBLE_BYTES ? 1 : 1 + (rand_r(seed) >> 8) % MOST_INSTRUCTIONS; left;
         left--) {
        const size_t size = kind == SCRAMBLE_BYTES ? 1 + (size_t)(rand_r(seed) >> 8) % MOST_BYTES
                                                   : draw_instruction(bytes, seed);
        if (kind == SCRAMBLE_BYTES)
            draw(bytes, size, seed);
        for (size_t i = 0; i < size; i++)
            fprintf(out, "%02x", bytes[i]);
    }
}

size_t scramble_count(const json_t *tally, const char *outcome)
{
    return (size_t)json_integer_value(json_object_get(tally, outcome));
}

void scramble_run(struct http *http, enum scramble_kind kind, size_t count, unsigned *seed,
                  json_t *tally)
{
    char *text = NULL;
    size_t size = 0, index = 0;
    FILE *const out = open_memstream(&text, &size);
    json_t *job = NULL;

    fprintf(out, "{\"defaults\": {\"timeout_ms\": %d}, \"jobs\": [", TIMEOUT_MS);
    for (size_t i = 0; i < count; i++) {
        fprintf(out, "%s{\"hex\": \"", i ? "," : "");
        print_code(out, kind, seed);
        fputs("\"}", out);
    }
    fputs("]}", out);
    fclose(out);

    json_t *const ended = http_run_batch(http, text);
    REQUIRE(json_array_size(ended) == count, "%zu of %zu ended", json_array_size(ended), count);
    json_array_foreach (ended, index, job) {
        const char *const outcome =
            json_at(job, "result") ? "done" : json_text_at(job, "error.code");
        if (!strcmp(outcome, "internal"))
            printf("%s: %s\n", json_text_at(job, "job.hex"), json_text_at(job, "error.detail"));
        json_object_set_new(tally, outcome,
                            json_integer((json_int_t)scramble_count(tally, outcome) + 1));
    }
    json_decref(ended);
    free(text);
}
