/* Reads each field of a job by itself. job.c checks how they go together. */
#include "proto/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"
#include "proto/result.h"
#include "proto/spelling.h"

enum { HIGHEST_CPU = 8191 };

/* In the order of their enums. */
static const char *const syntaxes[] = {"auto", "intel", "att", NULL};
static const char *const modes[] = {"cycles", "latency", "inverse_throughput", "uops", "count",
                                    "decode", NULL};
static const char *const repetitions[] = {"loop", "duplicate", "min", NULL};
static const char *const aggregates[] = {"median", "min", "mean", NULL};

const char *job_mode_name(enum job_mode mode)
{
    return modes[mode];
}

bool job_check_object_size(size_t size, struct error *err)
{
    return size <= LIMIT_OBJECT_BYTES ||
           error_set(err, ERROR_TOO_LARGE, "the object is over %d MiB; try `strip --strip-debug`",
                     LIMIT_OBJECT_BYTES >> 20);
}

static bool check_short_text(const json_t *value, size_t least, struct error *err)
{
    if (!json_is_string(value))
        return error_set(err, ERROR_INVALID, "give a string, in quotes");
    if (json_string_length(value) < least || json_string_length(value) > LIMIT_NAME_BYTES)
        return error_set(err, ERROR_INVALID, "give %zu to %d bytes of text", least,
                         LIMIT_NAME_BYTES);
    return true;
}

static bool read_name(json_t *value, struct job *job, struct error *err)
{
    job->name = json_string_value(value);
    return check_short_text(value, 1, err);
}

static bool read_labels(json_t *value, struct job *job, struct error *err)
{
    const char *key;
    const json_t *text;

    if (json_object_size(value) > LIMIT_LABELS)
        return error_set(err, ERROR_INVALID, "a job has at most %d labels", LIMIT_LABELS);
    json_object_foreach (value, key, text) {
        if (!*key || strlen(key) > LIMIT_NAME_BYTES)
            return error_set(err, ERROR_INVALID, "a key has 1 to %d bytes", LIMIT_NAME_BYTES);
        if (!check_short_text(text, 0, err))
            return error_locate_member(err, "/labels", key);
    }
    job->labels = value;
    return true;
}

static bool read_code(json_t *value, enum job_source source, struct job *job, struct error *err)
{
    if (job->text)
        return error_set(err, ERROR_INVALID,
                         "a job has only one of asm, hex, instruction and object; leave one out");
    job->source = source;
    job->text = json_string_value(value);
    return true;
}

static bool read_asm(json_t *value, struct job *job, struct error *err)
{
    return read_code(value, SOURCE_ASM, job, err);
}

static bool read_instruction(json_t *value, struct job *job, struct error *err)
{
    return check_short_text(value, 1, err) && read_code(value, SOURCE_INSTRUCTION, job, err);
}

static bool read_forms(json_t *value, struct job *job, struct error *err)
{
    size_t known = json_object_get(value, "mnemonics") != NULL;

    known += json_object_get(value, "extensions") != NULL;
    if (json_object_size(value) > known)
        return error_set(err, ERROR_INVALID, "give only \"mnemonics\" and \"extensions\"");
    if (!read_code(value, SOURCE_FORMS, job, err))
        return false;
    job->text = "";
    return form_filter_read(value, "/forms", &job->forms, err);
}

typedef bool bytes_parser(const char *text, struct bytes *out, struct error *err);

/* Malformed code is the job's fault, and not the request's: it leaves out empty. */
static bool decode_code(bytes_parser *parse, const char *text, struct bytes *out, struct error *err)
{
    struct error fault;

    return parse(text, out, &fault) || fault.code == ERROR_INVALID || error_out_of_memory(err);
}

static bool read_hex(json_t *value, struct job *job, struct error *err)
{
    return read_code(value, SOURCE_HEX, job, err) &&
           decode_code(hex_parse_bytes, job->text, &job->code, err);
}

static bool read_object(json_t *value, struct job *job, struct error *err)
{
    return read_code(value, SOURCE_OBJECT, job, err) &&
           decode_code(hex_parse_base64, job->text, &job->object, err) &&
           job_check_object_size(job->object.size, err);
}

static bool read_symbol(json_t *value, struct job *job, struct error *err)
{
    job->symbol = json_string_value(value);
    return check_short_text(value, 1, err);
}

static bool make_arg_sets(size_t count, struct job *job, struct error *err)
{
    if (job->arg_sets)
        return error_set(err, ERROR_INVALID, "a job has either args or arg_sets; leave one out");
    if (!count || count > LIMIT_ARGUMENT_SETS)
        return error_set(err, ERROR_INVALID, "give 1 to %d lists of arguments",
                         LIMIT_ARGUMENT_SETS);
    job->arg_sets = calloc(count, sizeof *job->arg_sets);
    job->arg_set_count = job->arg_sets ? count : 0;
    return job->arg_sets || error_out_of_memory(err);
}

static bool read_args(json_t *value, struct job *job, struct error *err)
{
    return make_arg_sets(1, job, err) && arguments_parse(value, "/args", job->arg_sets, err);
}

static bool read_arg_sets(json_t *value, struct job *job, struct error *err)
{
    bool ok = make_arg_sets(json_array_size(value), job, err);

    for (size_t i = 0; ok && i < job->arg_set_count; i++) {
        char pointer[32];

        snprintf(pointer, sizeof pointer, "/arg_sets/%zu", i);
        ok = arguments_parse(json_array_get(value, i), pointer, &job->arg_sets[i], err);
    }
    return ok;
}

static bool read_registers(json_t *value, struct job *job, struct error *err)
{
    const char *name;
    const json_t *given;

    json_object_foreach (value, name, given) {
        struct number number;
        struct register_value assigned;

        if (!number_from_json(given, &number, err) ||
            !register_assign(name, &number, &assigned, err) ||
            !registers_add(&job->registers, &assigned, err))
            return error_locate_member(err, "/registers", name);
    }
    return true;
}

static bool read_memory(json_t *value, struct job *job, struct error *err)
{
    job->has_memory = true;
    return memory_map_parse(value, &job->memory, err);
}

static bool read_counters(json_t *value, struct job *job, struct error *err)
{
    const size_t count = json_array_size(value);

    if (count > LIMIT_COUNTERS)
        return error_set(err, ERROR_INVALID, "a job has at most %d counters", LIMIT_COUNTERS);
    job->counters = calloc(count + 1, sizeof *job->counters);
    if (!job->counters)
        return error_out_of_memory(err);
    for (size_t i = 0; i < count; i++) {
        const char *const name = json_string_value(json_array_get(value, i));
        bool repeated = false;

        if (!name || !*name || strlen(name) >= MEASUREMENT_KEY_SIZE) {
            error_set(err, ERROR_INVALID,
                      "give an event's name, of 1 to %d bytes; GET /v1/events lists them",
                      MEASUREMENT_KEY_SIZE - 1);
            return error_locate(err, "/counters/%zu", i);
        }
        for (size_t j = 0; j < i && job->counters[j] && !repeated; j++)
            repeated = !strcmp(job->counters[j], name);
        if (!repeated)
            job->counters[job->counter_count++] = name;
    }
    return true;
}

static bool read_code_address(json_t *value, struct job *job, struct error *err)
{
    struct number number;

    return number_from_json(value, &number, err) &&
           number_to_address(&number, &job->controls.code_address, err) &&
           memory_check_code_address(job->controls.code_address, err);
}

static bool read_precision(json_t *value, struct job *job, struct error *err)
{
    job->controls.precision = json_number_value(value);
    if (job->controls.precision <= 0 || job->controls.precision >= 1)
        return error_set(err, ERROR_INVALID, "give a fraction above 0 and below 1: 0.01 is 1%%");
    return true;
}

static bool read_on(json_t *value, struct job *job, struct error *err)
{
    return target_read_wish(value, &job->on, err);
}

#define AT(member) .offset = offsetof(struct job, member)

const struct job_field job_fields[] = {
    {"asm", FIELD_STRING, .read = read_asm},
    {"hex", FIELD_STRING, .read = read_hex},
    {"instruction", FIELD_STRING, .read = read_instruction},
    {"object", FIELD_STRING, .read = read_object},
    {"symbol", FIELD_STRING, .read = read_symbol},
    {"args", FIELD_OBJECTS, .read = read_args},
    {"arg_sets", FIELD_OBJECTS, .read = read_arg_sets},
    {"forms", FIELD_OBJECT, .read = read_forms},
    {"name", FIELD_STRING, .read = read_name},
    {"labels", FIELD_OBJECT, .read = read_labels},
    {"syntax", FIELD_CHOICE, .choices = syntaxes, AT(syntax)},
    {"mode", FIELD_CHOICE, .choices = modes, AT(mode)},
    {"registers", FIELD_OBJECT, .read = read_registers},
    {"memory", FIELD_OBJECTS, .read = read_memory},
    {"init", FIELD_STRING, AT(init)},
    {"counters", FIELD_STRINGS, .read = read_counters},
    {"timeout_ms", FIELD_INTEGER, 1, LIMIT_TIMEOUT_MS, AT(controls.timeout_ms)},
    {"cpu", FIELD_INTEGER, 0, HIGHEST_CPU, AT(cpu)},
    {"on", FIELD_OBJECT, .read = read_on},
    {"unroll", FIELD_INTEGER, 1, LIMIT_UNROLL, AT(controls.unroll)},
    {"loops", FIELD_INTEGER, 1, LIMIT_LOOPS, AT(controls.loops)},
    {"repetition", FIELD_CHOICE, .choices = repetitions, AT(controls.repetition)},
    {"code_address", FIELD_ADDRESS, .read = read_code_address},
    {"alignment_offset", FIELD_INTEGER, 0, MEMORY_PAGE_BYTES - 1, AT(controls.alignment_offset)},
    {"samples", FIELD_INTEGER, 1, LIMIT_SAMPLES, AT(controls.samples)},
    {"precision", FIELD_NUMBER, .read = read_precision},
    {"aggregate", FIELD_CHOICE, .choices = aggregates, AT(controls.aggregate)},
    {"raw_samples", FIELD_BOOLEAN, AT(controls.raw_samples)},
    {"harness", FIELD_BOOLEAN, AT(controls.harness)},
};
const size_t job_field_count = COUNT_OF(job_fields);

const struct job_field *job_field_find(const char *name, struct error *err)
{
    struct spelling search = {.typed = name};

    for (size_t i = 0; i < job_field_count; i++)
        if (!strcmp(name, job_fields[i].name))
            return &job_fields[i];
    for (size_t i = 0; i < job_field_count; i++)
        spelling_offer(&search, job_fields[i].name);
    if (search.nearest)
        error_set(err, ERROR_INVALID, "unknown field; did you mean \"%s\"?", search.nearest);
    else
        error_set(err, ERROR_INVALID,
                  "unknown field; code goes in \"asm\", \"hex\" or \"object\", and /openapi.json "
                  "lists the rest");
    error_locate_member(err, "", name);
    return NULL;
}

/* What the value should have been, or NULL if it is of this kind or its reader will say. */
static const char *expected_form(enum job_field_kind kind, const json_t *value)
{
    switch (kind) {
    case FIELD_STRING:
        return json_is_string(value) ? NULL : "a string";
    case FIELD_BOOLEAN:
        return json_is_boolean(value) ? NULL : "true or false, without quotes";
    case FIELD_NUMBER:
        return json_is_number(value) ? NULL : "a number, without quotes";
    case FIELD_OBJECT:
        return json_is_object(value) ? NULL : "an object, as in {\"key\": \"value\"}";
    case FIELD_STRINGS:
        return json_is_array(value) ? NULL : "a list of strings, in [ ]";
    case FIELD_OBJECTS:
        return json_is_array(value) ? NULL : "a list of objects, in [ ]";
    default:
        return NULL;
    }
}

static bool read_field(const struct job_field *field, json_t *value, struct job *job,
                       struct error *err)
{
    const char *const expected = expected_form(field->kind, value);
    void *const member = (char *)job + field->offset;

    if (expected)
        return error_set(err, ERROR_INVALID, "give %s", expected);
    if (field->read)
        return field->read(value, job, err);
    if (field->kind == FIELD_CHOICE)
        return spelling_choose(field->choices, json_string_value(value), member, err);
    if (field->kind == FIELD_INTEGER)
        return number_bounded(value, field->min, field->max, member, err);
    if (field->kind == FIELD_BOOLEAN)
        *(bool *)member = json_is_true(value);
    else
        *(const char **)member = json_string_value(value);
    return true;
}

bool job_read_fields(json_t *json, struct job *job, struct error *err)
{
    const char *name;
    json_t *value;

    if (!json_is_object(json))
        return error_invalid(err, "", "a job is a JSON object such as {\"asm\": \"nop\"}");
    json_object_foreach (json, name, value) {
        const struct job_field *const field = job_field_find(name, err);

        if (!field)
            return false;
        if (!json_is_null(value) && !read_field(field, value, job, err))
            return err->pointer[0] ? false : error_locate_member(err, "", name);
    }
    return true;
}
