#include "daemon/code/corpus.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool add_instruction(struct corpus *corpus, const struct bytes *code,
                            const struct instruction *instruction, struct error *err)
{
    const ZydisInstructionCategory category = instruction->info.meta.category;

    if (!instruction->valid) {
        error_set(err, ERROR_UNSUPPORTED,
                  "starts no instruction that Zydis knows, so decoding it cannot be timed");
        return decode_blame(code, instruction->offset, err);
    }
    if (corpus->code.size + instruction->length > corpus->capacity) {
        const size_t capacity = 2 * (corpus->capacity + ZYDIS_MAX_INSTRUCTION_LENGTH);
        uint8_t *const grown = realloc(corpus->code.data, capacity);

        if (!grown)
            return error_out_of_memory(err);
        corpus->code.data = grown;
        corpus->capacity = capacity;
    }
    memcpy(corpus->code.data + corpus->code.size, code->data + instruction->offset,
           instruction->length);
    corpus->code.size += instruction->length;
    corpus->count++;
    corpus->by_class[form_classify(instruction)]++;
    corpus->branches |= category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_CALL ||
                        category == ZYDIS_CATEGORY_UNCOND_BR || category == ZYDIS_CATEGORY_RET;
    return true;
}

bool corpus_add(struct corpus *corpus, const struct bytes *code, struct error *err)
{
    struct instruction instruction;

    for (uint32_t offset = 0; offset < code->size; offset += instruction.length) {
        decode_at(code, offset, &instruction);
        if (!add_instruction(corpus, code, &instruction, err))
            return false;
    }
    return true;
}

bool corpus_add_snippet(struct corpus *corpus, const struct bytes *code, struct error *err)
{
    struct decoding decoding;
    struct instruction instruction = {0};
    bool ok = decode_code(code, &decoding, err);

    while (ok && decode_next(&decoding, &instruction))
        if (decoding.reachable[instruction.offset] ||
            (instruction.valid && decoding.indirect_count))
            ok = add_instruction(corpus, code, &instruction, err);
    decode_free(&decoding);
    return ok;
}

/* Nanoseconds an instruction; all NAN if they are not known. */
struct pace {
    double value, low, high;
    bool stable;
};

static struct pace pace_of(const struct measurement *cycles, double nanoseconds, uint64_t count,
                           bool stable)
{
    const double value = count ? nanoseconds / (double)count : NAN;
    const double scale = value / cycles->per_snippet;

    return (struct pace){value, cycles->low * scale, cycles->high * scale, stable};
}

static json_t *pace_json(struct pace pace)
{
    return json_pack("{so? so? so? so? sb}", "ns_per_instruction", json_real(pace.value), "low",
                     json_real(pace.low), "high", json_real(pace.high), "mips",
                     json_real(1000 / pace.value), "stable", pace.stable);
}

static json_t *summary_json(const struct corpus *corpus, uint64_t executed, struct pace decoding,
                            struct pace execution)
{
    const ZyanU64 version = ZydisGetVersion();
    const struct pace combined = {decoding.value + execution.value, decoding.low + execution.low,
                                  decoding.high + execution.high,
                                  decoding.stable && execution.stable};
    json_t *const classes = json_object();

    for (enum form_class class = 0; class < FORM_CLASS_COUNT; class ++)
        json_object_set_new(classes, form_class_name(class), json_integer(corpus->by_class[class]));
    return json_pack("{so sI sI so so? so so so}", "decoder",
                     json_sprintf("Zydis %u.%u.%u", ZYDIS_VERSION_MAJOR(version),
                                  ZYDIS_VERSION_MINOR(version), ZYDIS_VERSION_PATCH(version)),
                     "instructions", (json_int_t)corpus->count, "bytes",
                     (json_int_t)corpus->code.size, "classes", classes, "executed",
                     executed ? json_integer((json_int_t)executed) : NULL, "decoding",
                     pace_json(decoding), "execution", pace_json(execution), "combined",
                     pace_json(combined));
}

static struct measurement scaled(const char *key, const struct measurement *from, double factor)
{
    struct measurement out = {.per_snippet = from->per_snippet * factor,
                              .per_instruction = from->per_instruction * factor,
                              .low = from->low * factor,
                              .high = from->high * factor,
                              .sample_count = from->sample_count};

    snprintf(out.key, sizeof out.key, "%s", key);
    return out;
}

/* The decoder's time comes first, since it is what the mode is for. */
static bool add_measurements(struct decoder_time *time, struct result *result)
{
    enum { ADDED = 3 };
    struct measurement *const all = calloc(result->measurement_count + ADDED, sizeof *all);
    const struct measurement *const run = &result->measurements[0];

    if (!all)
        return false;
    all[0] = scaled("decode_cycles", &time->cycles, 1);
    all[0].samples = time->cycles.samples;
    time->cycles.samples = NULL;
    all[1] = scaled("decode_ns", &time->cycles, time->nanoseconds / time->cycles.per_snippet);
    all[2] = scaled("combined_cycles", &time->cycles, 1);
    all[2].per_snippet += run->per_snippet;
    all[2].per_instruction += run->per_instruction;
    all[2].low += run->low;
    all[2].high += run->high;
    memcpy(all + ADDED, result->measurements, result->measurement_count * sizeof *all);
    free(result->measurements);
    result->measurements = all;
    result->measurement_count += ADDED;
    return true;
}

bool corpus_report(const struct corpus *corpus, uint64_t executed, struct decoder_time *time,
                   struct result *result)
{
    struct measurement *const run = &result->measurements[0];
    const json_t *const own_ns = json_object_get(result->details, "nanoseconds");
    const double run_ns = own_ns ? json_number_value(own_ns)
                                 : run->per_snippet * time->nanoseconds / time->cycles.per_snippet;
    json_t *const summary = summary_json(
        corpus, executed, pace_of(&time->cycles, time->nanoseconds, corpus->count, !time->unstable),
        pace_of(run, run_ns, executed, result->stable));

    time->cycles.per_instruction = time->cycles.per_snippet / corpus->count;
    run->per_instruction = executed ? run->per_snippet / (double)executed : NAN;
    result->stable = result->stable && !time->unstable;
    return json_object_set_new(result->details, "decode", summary) == 0 &&
           (!time->unstable ||
            !json_object_set_new(result->details, "unstable",
                                 json_sprintf("decoding: %s", time->unstable))) &&
           add_measurements(time, result);
}
