#include "daemon/fleet/report.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"
#include "proto/target.h"

#define HEX_DIGITS "0123456789abcdef"

enum { DEEPEST_VALUE = 16, MOST_MEASUREMENTS = 4 * LIMIT_COUNTERS };

static json_t *real_or_null(double real)
{
    return isfinite(real) ? json_real(real) : json_null();
}

/* Samples go as bytes: they are many, and numbers are slow to print and parse. */
static json_t *write_measurement(const struct measurement *from)
{
    return json_pack("[s s o o o o I o]", from->key, from->unavailable,
                     real_or_null(from->per_snippet), real_or_null(from->per_instruction),
                     real_or_null(from->low), real_or_null(from->high),
                     (json_int_t)from->sample_count,
                     from->samples ? hex_bytes_json((const uint8_t *)from->samples,
                                                    from->sample_count * sizeof *from->samples)
                                   : json_null());
}

static json_t *write_values(const struct result *result)
{
    json_t *const measurements = json_array(), *const validation = json_array();
    bool ok = true;

    for (size_t i = 0; i < result->measurement_count; i++)
        ok &= !json_array_append_new(measurements, write_measurement(&result->measurements[i]));
    for (size_t i = 0; i < VALIDATION_COUNT; i++) {
        const struct validation_count *const count = &result->validation[i];
        ok &= !json_array_append_new(validation, count->unavailable[0]
                                                     ? json_string(count->unavailable)
                                                     : json_integer((json_int_t)count->count));
    }
    json_t *const json = json_pack(
        "{si si sb so so sI sI sO* sO* sO*}", "cpu", result->cpu, "clock", (int)result->clock,
        "stable", result->stable, "measurements", measurements, "validation", validation, "dropped",
        (json_int_t)result->dropped, "repetitions", (json_int_t)result->repetitions, "code",
        result->code, "start", result->start, "details", result->details);
    if (ok)
        return json;
    json_decref(json);
    return NULL;
}

json_t *report_write(const struct result *result, const struct error *outcome)
{
    return json_pack("{ss ss so}", "code_hash", result->code_hash, "form", result->form,
                     outcome->code ? "error" : "values",
                     outcome->code ? error_to_json(outcome) : write_values(result));
}

static bool copy_text(const char *text, char *out, size_t size)
{
    return text && (size_t)snprintf(out, size, "%s", text) < size;
}

static bool fits_32_bits(json_int_t number)
{
    return number >= 0 && number <= UINT32_MAX;
}

static bool read_real(const json_t *json, double *out)
{
    *out = json_is_null(json) ? NAN : json_number_value(json);
    return json_is_null(json) || json_is_number(json);
}

static bool read_samples(const json_t *json, struct measurement *to)
{
    struct bytes bytes = {0};
    struct error ignored;

    if (json_is_null(json))
        return true;
    if (!json_is_string(json) || !hex_parse_bytes(json_string_value(json), &bytes, &ignored))
        return false;
    to->samples = (float *)bytes.data;
    return bytes.size == to->sample_count * sizeof *to->samples;
}

static bool read_measurement(json_t *json, struct result *result)
{
    const char *key = NULL, *unavailable = NULL;
    json_t *reals[4], *samples = NULL;
    json_int_t count = 0;

    if (json_unpack(json, "[s s o o o o I o !]", &key, &unavailable, &reals[0], &reals[1],
                    &reals[2], &reals[3], &count, &samples) != 0 ||
        !*key || strlen(key) >= MEASUREMENT_KEY_SIZE || !fits_32_bits(count))
        return false;
    struct measurement *const to = result_add_measurement(result, key);
    if (!to)
        return false;
    to->sample_count = (uint32_t)count;
    return copy_text(unavailable, to->unavailable, sizeof to->unavailable) &&
           read_real(reals[0], &to->per_snippet) && read_real(reals[1], &to->per_instruction) &&
           read_real(reals[2], &to->low) && read_real(reals[3], &to->high) &&
           read_samples(samples, to);
}

static bool read_validation(const json_t *json, struct validation_count *to)
{
    to->count = (uint64_t)json_integer_value(json);
    if (json_is_integer(json))
        return json_integer_value(json) >= 0;
    return json_string_length(json) &&
           copy_text(json_string_value(json), to->unavailable, sizeof to->unavailable);
}

/* NOLINTNEXTLINE(misc-no-recursion): it is bounded by levels. */
static bool is_shallow(json_t *json, int levels)
{
    const char *key = NULL;
    json_t *inner = NULL;
    size_t index = 0;

    json_object_foreach (json, key, inner)
        if (!levels || !is_shallow(inner, levels - 1))
            return false;
    json_array_foreach (json, index, inner)
        if (!levels || !is_shallow(inner, levels - 1))
            return false;
    return true;
}

/* The store prints the names of members as they are, and beside its own. */
static bool adopt_members(json_t *json, json_t **out)
{
    static const char *const own[] = {"host",       "cpu",       "clock", "stable", "measurements",
                                      "validation", "code_hash", "code",  "start",  "unavailable"};
    const char *name = NULL;
    json_t *value = NULL;

    json_object_foreach (json, name, value) {
        if (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")])
            return false;
        for (size_t i = 0; i < COUNT_OF(own); i++)
            if (!strcmp(name, own[i]))
                return false;
    }
    *out = json_incref(json);
    return !json || (json_is_object(json) && is_shallow(json, DEEPEST_VALUE));
}

/* Exports hand the bytes on to other programs. */
static bool has_sound_hex(const json_t *code)
{
    const json_t *const hex = json_object_get(code, "hex");
    const size_t length = json_string_length(hex);

    return !hex || (json_is_string(hex) && length % 2 == 0 &&
                    strspn(json_string_value(hex), HEX_DIGITS) == length);
}

static bool read_values(json_t *json, struct result *result)
{
    json_t *measurements = NULL, *validation = NULL, *code = NULL, *start = NULL, *details = NULL;
    json_int_t cpu = 0, clock = 0, dropped = 0, repetitions = 0;
    int stable = 0;

    if (json_unpack(json, "{sI sI sb so so sI sI s?o s?o s?o !}", "cpu", &cpu, "clock", &clock,
                    "stable", &stable, "measurements", &measurements, "validation", &validation,
                    "dropped", &dropped, "repetitions", &repetitions, "code", &code, "start",
                    &start, "details", &details) != 0)
        return false;
    bool ok = cpu >= -1 && cpu <= INT32_MAX &&
              (clock == CLOCK_KIND_TSC || clock == CLOCK_KIND_PMU) && fits_32_bits(dropped) &&
              repetitions >= 0 && json_is_array(measurements) &&
              json_array_size(measurements) <= MOST_MEASUREMENTS &&
              json_array_size(validation) == VALIDATION_COUNT;
    result->cpu = (int32_t)cpu;
    result->clock = clock == CLOCK_KIND_PMU ? CLOCK_KIND_PMU : CLOCK_KIND_TSC;
    result->stable = stable;
    result->dropped = (uint32_t)dropped;
    result->repetitions = (uint64_t)repetitions;
    for (size_t i = 0; ok && i < json_array_size(measurements); i++)
        ok = read_measurement(json_array_get(measurements, i), result);
    for (size_t i = 0; ok && i < VALIDATION_COUNT; i++)
        ok = read_validation(json_array_get(validation, i), &result->validation[i]);
    return ok && has_sound_hex(code) && adopt_members(code, &result->code) &&
           adopt_members(start, &result->start) && adopt_members(details, &result->details);
}

static bool read_error(json_t *json, struct error *out)
{
    const char *code = NULL, *detail = NULL, *symbol = "", *instruction = "", *address = NULL;
    json_int_t line = 0, offset = 0;

    if (json_unpack(json, "{ss ss s?I s?s s?I s?s s?s !}", "code", &code, "detail", &detail, "line",
                    &line, "symbol", &symbol, "offset", &offset, "instruction", &instruction,
                    "address", &address) != 0)
        return false;
    *out = (struct error){.code = ERROR_INTERNAL,
                          .line = (uint32_t)line,
                          .has_offset = json_object_get(json, "offset") != NULL,
                          .offset = (uint32_t)offset,
                          .has_address = address != NULL,
                          .address = address ? strtoull(address, NULL, 16) : 0};
    while (out->code > ERROR_NONE && strcmp(code, error_code_name(out->code)) != 0)
        out->code--;
    return out->code != ERROR_NONE && out->code != ERROR_CANCELLED && fits_32_bits(line) &&
           fits_32_bits(offset) && copy_text(detail, out->message, sizeof out->message) &&
           copy_text(symbol, out->symbol, sizeof out->symbol) &&
           copy_text(instruction, out->instruction, sizeof out->instruction);
}

bool report_read(json_t *json, struct result *result, struct error *outcome, struct error *err)
{
    const char *code_hash = NULL, *form = NULL;
    json_t *error = NULL, *values = NULL;

    *outcome = (struct error){0};
    return (json_unpack(json, "{ss ss s?o s?o !}", "code_hash", &code_hash, "form", &form, "error",
                        &error, "values", &values) == 0 &&
            !code_hash[strspn(code_hash, HEX_DIGITS)] &&
            copy_text(code_hash, result->code_hash, sizeof result->code_hash) &&
            copy_text(form, result->form, sizeof result->form) && !error != !values &&
            (error ? read_error(error, outcome) : read_values(values, result))) ||
           error_set(err, ERROR_INVALID, "the result is malformed");
}

bool report_check_host(json_t *host, struct error *err)
{
    const json_t *const core_type = json_object_get(host, "core_type");

    return (target_is_name(json_string_value(json_object_get(host, "hostname"))) &&
            target_is_name(json_string_value(json_object_get(host, "cpu_model"))) &&
            (json_is_null(core_type) || json_is_string(core_type)) && is_shallow(host, 1) &&
            json_dumpb(host, NULL, 0, JSON_COMPACT) <= REPORT_MOST_HOST_BYTES) ||
           error_set(err, ERROR_INVALID, "the description of the host is malformed");
}
