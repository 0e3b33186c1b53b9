#include "daemon/history/exegesis_document.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/history/path.h"
#include "daemon/store/text.h"
#include "proto/hex.h"
#include "proto/job.h"
#include "proto/result.h"
#include "proto/spelling.h"

enum { LONGEST_NAME = 200, LONGEST_WORD = MEASUREMENT_KEY_SIZE - 1 };

enum shape { TEXT, WORD, MODE, HEX, COUNT, REAL, WORDS, MAPPING, MAPPINGS };

/* A table of fields ends at a NULL name. */
struct field {
    const char *name;
    enum shape shape;
    bool required;
    const struct field *fields; /* of a mapping */
    const char *old_name;
};

static const struct field key_fields[] = {
    {"instructions", WORDS, .required = true},
    {"config", .shape = TEXT},
    {"register_initial_values", WORDS, .required = true},
    {0},
};

static const struct field counter_fields[] = {
    {"instructions-retired", .shape = COUNT},
    {"l1d-cache-load-misses", .shape = COUNT},
    {"l1d-cache-store-misses", .shape = COUNT},
    {"l1i-cache-load-misses", .shape = COUNT},
    {"data-tlb-load-misses", .shape = COUNT},
    {"data-tlb-store-misses", .shape = COUNT},
    {"instruction-tlb-load-misses", .shape = COUNT},
    {"branch-prediction-misses", .shape = COUNT},
    {0},
};

static const struct field measurement_fields[] = {
    {"key", WORD, .required = true, .old_name = "debug_string"},
    {"value", REAL, .required = true},
    {"per_snippet_value", .shape = REAL},
    {"validation_counters", MAPPING, .fields = counter_fields},
    {0},
};

static const struct field document_fields[] = {
    {"mode", MODE, .required = true},
    {"key", MAPPING, .required = true, .fields = key_fields},
    {"cpu_name", WORD, .required = true},
    {"llvm_triple", WORD, .required = true},
    {"num_repetitions", .shape = COUNT},
    {"min_instructions", .shape = COUNT},
    {"measurements", MAPPINGS, .required = true, .fields = measurement_fields},
    {"error", TEXT, .required = true},
    {"info", .shape = TEXT},
    {"assembled_snippet", .shape = HEX},
    {0},
};

static json_t *refuse(struct error *err, const char *complaint)
{
    error_set(err, ERROR_INVALID, "%s", complaint);
    return NULL;
}

/* LLVM writes a negative count if the longer run counted less than the shorter. */
static json_t *check_number(const char *text, enum shape shape, struct error *err)
{
    char *end = NULL;

    errno = 0;
    json_t *const number =
        shape == COUNT ? json_integer(strtoll(text, &end, 10)) : json_real(strtod(text, &end));
    if (number && end != text && !*end && !errno)
        return number;
    json_decref(number);
    error_set(err, ERROR_INVALID, "\"%.40s\" is not a %s", text,
              shape == COUNT ? "whole number" : "finite number such as 1.5");
    return NULL;
}

static json_t *check_mode(const char *text, struct error *err)
{
    for (enum job_mode mode = MODE_LATENCY; mode <= MODE_UOPS; mode++)
        if (!strcasecmp(text, job_mode_name(mode)))
            return json_string(job_mode_name(mode));
    error_set(err, ERROR_INVALID, "give latency, inverse_throughput or uops, not \"%.40s\"", text);
    return NULL;
}

static json_t *check_scalar(json_t *value, enum shape shape, struct error *err)
{
    const char *const text = json_string_value(value);
    const size_t length = json_string_length(value);

    if (!text)
        return refuse(err, "give one value, not a list or a mapping");
    if (shape == COUNT || shape == REAL)
        return check_number(text, shape, err);
    if (shape == WORD && (!length || length > LONGEST_WORD))
        return refuse(err, "give text of 1 to 255 bytes");
    if (shape == HEX && (length % 2 || text[strspn(text, "0123456789abcdefABCDEF")]))
        return refuse(err, "give pairs of hex digits; is the file cut short?");
    if (shape == MODE)
        return check_mode(text, err);
    return json_incref(value);
}

static bool check_names(json_t *mapping, const struct field *fields, struct error *err)
{
    const char *name = NULL;
    const json_t *value = NULL;

    json_object_foreach (mapping, name, value) {
        struct spelling search = {.typed = name};
        const struct field *field = fields;

        for (; field->name && strcmp(field->name, name) != 0 &&
               (!field->old_name || strcmp(field->old_name, name) != 0);
             field++)
            spelling_offer(&search, field->name);
        if (!field->name && search.nearest)
            return error_set(err, ERROR_INVALID, "unknown key \"%.80s\"; did you mean %s?", name,
                             search.nearest);
        if (!field->name)
            return error_set(err, ERROR_INVALID,
                             "unknown key \"%.80s\"; llvm-exegesis 14 to 22 have none such", name);
    }
    return true;
}

// NOLINTBEGIN(misc-no-recursion): as deep as the tables of fields
static json_t *check_value(json_t *value, enum shape shape, const struct field *fields,
                           struct error *err);

static json_t *check_mapping(json_t *mapping, const struct field *fields, struct error *err)
{
    if (!json_is_object(mapping))
        return refuse(err, "give a mapping, with lines such as \"key: value\"");
    if (!check_names(mapping, fields, err))
        return NULL;

    json_t *const checked = json_object();
    for (const struct field *field = fields; field->name; field++) {
        json_t *const old = field->old_name ? json_object_get(mapping, field->old_name) : NULL;
        json_t *const given = old ? old : json_object_get(mapping, field->name);
        if (!given && !field->required)
            continue;

        json_t *const value = given ? check_value(given, field->shape, field->fields, err)
                                    : refuse(err, "missing; llvm-exegesis always writes it");
        if (json_object_set_new(checked, field->name, value) != 0) {
            error_set(err, ERROR_INVALID, "%s: %s", field->name, err->message);
            json_decref(checked);
            return NULL;
        }
    }
    return checked;
}

static json_t *check_value(json_t *value, enum shape shape, const struct field *fields,
                           struct error *err)
{
    json_t *item = NULL;
    size_t index = 0;

    if (shape == MAPPING)
        return check_mapping(value, fields, err);
    if (shape != WORDS && shape != MAPPINGS)
        return check_scalar(value, shape, err);
    /* To LLVM, a key without a value is an empty list. */
    if (!json_is_array(value) && !(json_is_string(value) && !json_string_length(value)))
        return refuse(err, "give a list");

    json_t *const list = json_array();
    json_array_foreach (value, index, item) {
        if (json_array_append_new(
                list, check_value(item, shape == WORDS ? WORD : MAPPING, fields, err)) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}
// NOLINTEND(misc-no-recursion)

json_t *exegesis_document_check(json_t *parsed, struct error *err)
{
    error_out_of_memory(err); /* unless a check says otherwise */
    if (!json_is_object(parsed))
        return refuse(err, "this is not a result of llvm-exegesis, which starts with the lines "
                           "\"---\" and \"mode: ...\"");

    json_t *const document = check_mapping(parsed, document_fields, err);
    if (!document)
        return NULL;
    if (!json_array_size(path_member(document, "key.instructions")))
        refuse(err, "key: instructions: the list is empty");
    else if (json_array_size(json_object_get(document, "measurements")) > LIMIT_COUNTERS)
        error_set(err, ERROR_INVALID, "measurements: there are more than %d", LIMIT_COUNTERS);
    else
        return document;
    json_decref(document);
    return NULL;
}

/* "CMP64rr; SBB64rr", or "IMUL64rr x8". */
static void print_instructions(FILE *out, const json_t *instructions, bool with_operands)
{
    for (size_t first = 0, next = 0; first < json_array_size(instructions); first = next) {
        const char *const text = json_string_value(json_array_get(instructions, first));
        const char *const stop = with_operands ? "" : " ";
        const size_t length = strcspn(text, stop);

        for (const char *other; (other = json_string_value(json_array_get(instructions, ++next)));)
            if (strcspn(other, stop) != length || strncmp(other, text, length) != 0)
                break;
        fprintf(out, "%s%.*s", first ? "; " : "", (int)length, text);
        if (next - first > 1)
            fprintf(out, " x%zu", next - first);
    }
}

json_t *exegesis_document_name(const json_t *document)
{
    const json_t *const config = path_member(document, "key.config");
    /* llvm-exegesis picks new registers on each run, and explains only what it has generated. */
    const bool generated =
        json_string_length(config) || json_string_length(json_object_get(document, "info"));
    struct text_buffer buffer;

    if (text_buffer_open(&buffer)) {
        print_instructions(buffer.out, path_member(document, "key.instructions"), !generated);
        if (json_string_length(config))
            fprintf(buffer.out, " [%s]", json_string_value(config));
    }
    char *const text = text_buffer_close(&buffer);
    json_t *const name = hex_shorten(json_string(text), LONGEST_NAME);

    free(text);
    return name;
}
