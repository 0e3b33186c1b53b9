#include "daemon/store/record.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/store/inputs.h"
#include "daemon/store/text.h"
#include "proto/bulk_json.h"

/* Below this, a hash and its index cost more than a second copy. */
enum { SMALLEST_PART_BYTES = 256 };

const char *record_early_name(const struct job *job, char buffer[HASH_TEXT_SIZE])
{
    if (job->name || !job->code.size)
        return job->name ? job->name : job->symbol;
    hex_hash(job->code.data, job->code.size, buffer);
    return buffer;
}

static char *final_name(const struct job *job, const struct result *result)
{
    const char *const code_hash = result->code_hash;
    const char *const only_function =
        json_string_value(json_object_get(json_object_get(result->details, "summary"), "symbol"));
    char hash[HASH_TEXT_SIZE];
    const char *const early = record_early_name(job, hash);

    if (early || code_hash[0])
        return strdup(early ? early : only_function ? only_function : code_hash);
    hex_hash(job->text ? job->text : "", job->text ? strlen(job->text) : 0, hash);
    return strdup(hash);
}

/* Takes over json. */
static bool add_part(struct record *record, const char *object, const char *member, char *json)
{
    struct part *const grown = reallocarray(record->parts, record->part_count + 1, sizeof *grown);

    if (!grown) {
        free(json);
        return false;
    }
    record->parts = grown;

    struct part *const part = &grown[record->part_count++];
    *part = (struct part){
        .object = object, .member = strdup(member), .json = json, .size = strlen(json)};
    hex_hash(json, part->size, part->hash);
    record->bytes += part->size;
    return part->member != NULL;
}

/* Makes parts of the large members, and the text of an object of the rest. */
static bool split(struct record *record, const char *object, json_t *members, size_t flags,
                  char **rest)
{
    struct text_buffer text;
    const char *separator = "";
    const char *member = NULL;
    json_t *value = NULL;
    bool ok = true;

    if (!text_buffer_open(&text))
        return false;
    fputc('{', text.out);
    json_object_foreach (members, member, value) {
        char *const json = bulk_json_dump(value, flags);
        if (!json) {
            ok = false;
        } else if (strlen(json) >= SMALLEST_PART_BYTES) {
            ok = add_part(record, object, member, json) && ok;
        } else {
            fprintf(text.out, "%s\"%s\":%s", separator, member, json);
            separator = ",";
            free(json);
        }
    }
    fputc('}', text.out);
    *rest = text_buffer_close(&text);
    return *rest && ok;
}

/* NULL when out of memory. */
static char *print_samples(const struct measurement *measurement)
{
    struct text_buffer text;

    if (!text_buffer_open(&text))
        return NULL;
    fputc('[', text.out);
    for (uint32_t i = 0; i < measurement->sample_count; i++) {
        if (i)
            fputc(',', text.out);
        text_real(text.out, measurement->samples[i]);
    }
    fputc(']', text.out);
    return text_buffer_close(&text);
}

static bool add_measurements(struct record *record, const struct result *result)
{
    record->measurements = calloc(result->measurement_count + 1, sizeof *record->measurements);
    if (!record->measurements)
        return false;
    for (size_t i = 0; i < result->measurement_count; i++) {
        const struct measurement *const from = &result->measurements[i];
        struct record_measurement *const to = &record->measurements[record->measurement_count++];
        const bool taken = !from->unavailable[0];

        *to = (struct record_measurement){.key = strdup(from->key),
                                          .per_snippet = taken ? from->per_snippet : NAN,
                                          .per_instruction = taken ? from->per_instruction : NAN,
                                          .low = taken ? from->low : NAN,
                                          .high = taken ? from->high : NAN,
                                          .sample_count = taken ? from->sample_count : 0};
        if (!to->key || (taken && from->samples && !(to->samples = print_samples(from))))
            return false;
        record->bytes += to->samples ? strlen(to->samples) : 0;
    }
    return true;
}

static bool add_reason(json_t *reasons, const char *key, const char *reason)
{
    return !reason[0] || json_object_set_new(reasons, key, json_string(reason)) == 0;
}

static bool add_details(struct record *record, const struct result *result)
{
    json_t *const reasons = json_object();
    json_t *const details = json_pack("{so}", "unavailable", reasons);
    bool ok = details && (!result->details || json_object_update(details, result->details) == 0);

    for (size_t i = 0; ok && i < result->measurement_count; i++)
        ok = add_reason(reasons, result->measurements[i].key, result->measurements[i].unavailable);
    for (enum validation_counter i = 0; ok && i < VALIDATION_COUNT; i++)
        ok = add_reason(reasons, result_validation_name(i), result->validation[i].unavailable);
    ok = ok && split(record, "result", details, TEXT_MEASURED, &record->details);
    json_decref(details);
    return ok;
}

static bool add_result(struct record *record, const struct result *result)
{
    record->cpu = result->cpu;
    record->clock = result->clock;
    record->stable = result->stable;
    record->dropped = result->dropped;
    record->repetitions = result->repetitions;
    for (size_t i = 0; i < VALIDATION_COUNT; i++)
        record->validation[i] =
            result->validation[i].unavailable[0] ? -1 : (int64_t)result->validation[i].count;
    if (result->code) {
        char *const code = bulk_json_dump(result->code, TEXT_MEASURED);
        if (!code || !add_part(record, "result", "code", code))
            return false;
    }
    return add_measurements(record, result) && add_details(record, result) &&
           (!result->start ||
            split(record, "result.start", result->start, TEXT_MEASURED, &record->start));
}

bool record_build(const struct ending *ending, struct record *out)
{
    const struct job *const job = ending->job;

    *out = (struct record){
        .state = STATE_CANCELLED,
        .mode = job->mode,
        .name = final_name(job, ending->result),
        .labels = job->labels ? json_dumps(job->labels, TEXT_EXACT) : strdup("{}"),
    };
    memcpy(out->form, ending->result->form, sizeof out->form);
    memcpy(out->code_hash, ending->result->code_hash, sizeof out->code_hash);
    if (!out->name || !out->labels || !inputs_hash(job, out->inputs) ||
        !split(out, "job", job->json, text_as_given(job->json), &out->request))
        return false;
    if (ending->error->code == ERROR_CANCELLED)
        return true;
    if (ending->error->code == ERROR_NONE) {
        out->state = STATE_DONE;
        return add_result(out, ending->result);
    }
    json_t *const error = error_to_json(ending->error);
    out->state = STATE_FAILED;
    out->error = json_dumps(error, TEXT_EXACT);
    json_decref(error);
    return out->error != NULL;
}

void record_free(struct record *record)
{
    for (size_t i = 0; i < record->part_count; i++) {
        free(record->parts[i].member);
        free(record->parts[i].json);
    }
    for (size_t i = 0; i < record->measurement_count; i++) {
        free(record->measurements[i].key);
        free(record->measurements[i].samples);
    }
    free(record->parts);
    free(record->measurements);
    free(record->name);
    free(record->labels);
    free(record->request);
    free(record->error);
    free(record->details);
    free(record->start);
}
