#include "daemon/http/terms.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/history/item.h"
#include "daemon/http/results.h"
#include "proto/macros.h"
#include "proto/spelling.h"

#define BODY_FORM "a comparison is {\"base\": \"4f2a\", \"head\": \"9c1e\"}"

/* NAN unless text is a number that is not negative. rest gets what follows it and any spaces. */
static double parse_amount(const char *text, const char **rest)
{
    char *end = NULL;
    const double number = strtod(text, &end);

    *rest = end + strspn(end, " ");
    return end != text && isfinite(number) && number >= 0 ? number : NAN;
}

bool terms_read_threshold(const struct request *request, const char *name, double *out,
                          struct error *err)
{
    const char *const text = request_parameter(request, name);
    const char *rest = NULL;

    if (!text)
        return true;
    const double number = parse_amount(text, &rest);
    const bool percent = !strcmp(rest, "%");
    *out = percent ? number / 100 : number;
    /* A bare 2 is far more often meant as 2% than as 200%, and would then let everything pass. */
    return (percent ? !isnan(number) : !*rest && number <= 1) ||
           error_set(err, ERROR_INVALID,
                     "%.80s: give a fraction from 0 to 1 such as 0.02, or a percentage such as 2%% "
                     "(2%%25 in a URL)",
                     name);
}

static bool read_absolute(const struct request *request, const char *name, double *out,
                          struct error *err)
{
    const char *const text = request_parameter(request, name);
    const char *rest = NULL;

    if (!text)
        return true;
    *out = parse_amount(text, &rest);
    return (!isnan(*out) && !*rest) ||
           error_set(err, ERROR_INVALID,
                     "%.80s: give a number from 0, such as 0.5 for half a cycle", name);
}

typedef bool bound_reader(const struct request *request, const char *name, double *out,
                          struct error *err);

/* Reads "prefix.NAME" for every NAME. */
static bool read_by_name(const struct request *request, const char *prefix, bound_reader *read,
                         json_t **out, struct error *err)
{
    const char *name = NULL;
    const json_t *value = NULL;

    *out = json_object();
    json_object_foreach (request->query, name, value) {
        double bound = 0;

        if (strncmp(name, prefix, strlen(prefix)) != 0)
            continue;
        if (!read(request, name, &bound, err))
            return false;
        if (json_object_set_new(*out, name + strlen(prefix), json_real(bound)) != 0)
            return error_out_of_memory(err);
    }
    return true;
}

static bool read_must_match(const struct request *request, unsigned *out, struct error *err)
{
    const char *next = request_parameter(request, "must_match");

    while (next && *(next += strspn(next, ", "))) {
        const size_t length = strcspn(next, ", ");
        enum job_output output = 0;

        while (output < OUTPUT_COUNT && (strlen(item_output_names[output]) != length ||
                                         strncasecmp(next, item_output_names[output], length) != 0))
            output++;
        if (output == OUTPUT_COUNT)
            return error_set(err, ERROR_INVALID,
                             "must_match: give any of rax, xmm0, st0 and buffers");
        *out |= 1U << output;
        next += length;
    }
    return true;
}

/* An empty value is most often a variable that a build script did not set. */
static bool require_text(const char *text, const char *name, const char *example, struct error *err)
{
    return (text && *text) || error_set(err, ERROR_INVALID, "%s: %s; give %s", name,
                                        text ? "empty" : "missing", example);
}

bool terms_read(const struct request *request, struct compare_terms *out, struct error *err)
{
    const char *const label = request_parameter(request, "label");

    *out = (struct compare_terms){.label = label ? label : "commit",
                                  .base = request_parameter(request, "base"),
                                  .head = request_parameter(request, "head"),
                                  .tolerance.threshold = TERMS_DEFAULT_THRESHOLD};
    return require_text(out->label, "label", "a label's key, such as commit", err) &&
           require_text(out->base, "base", "the label's value before the change", err) &&
           require_text(out->head, "head", "the label's value after the change", err) &&
           terms_read_threshold(request, "threshold", &out->tolerance.threshold, err) &&
           read_absolute(request, "absolute", &out->tolerance.absolute, err) &&
           read_by_name(request, "threshold.", terms_read_threshold, &out->thresholds, err) &&
           read_by_name(request, "absolute.", read_absolute, &out->absolutes, err) &&
           read_must_match(request, &out->must_match, err) &&
           results_read_filter(request, &out->filter, err) &&
           (out->filter.label_count < LIMIT_LABEL_FILTERS ||
            error_set(err, ERROR_INVALID, "filter by at most %d further labels",
                      LIMIT_LABEL_FILTERS - 1));
}

void terms_free(struct compare_terms *terms)
{
    json_decref(terms->thresholds);
    json_decref(terms->absolutes);
}

/* Sets "field" or "field.suffix". A null value stands for an absent one. */
static bool adopt_value(json_t *query, const char *field, const char *suffix, json_t *value,
                        struct error *err)
{
    if (json_is_null(value))
        return true;
    if (!json_is_string(value) && !json_is_number(value))
        return error_set(err, ERROR_INVALID, "give a string or a number");

    json_t *const name = json_sprintf("%s%s%s", field, suffix ? "." : "", suffix ? suffix : "");
    json_t *const text = json_is_string(value) ? json_incref(value)
                                               : json_sprintf("%.15g", json_number_value(value));
    const bool ok = json_object_set_new(query, json_string_value(name), text) == 0;
    json_decref(name);
    return ok || error_out_of_memory(err);
}

static bool adopt_labels(json_t *query, json_t *labels, struct error *err)
{
    const char *key = NULL;
    json_t *value = NULL;

    if (!json_is_object(labels))
        return error_set(err, ERROR_INVALID, "give an object such as {\"compiler\": \"gcc\"}");
    json_object_foreach (labels, key, value)
        if (!adopt_value(query, "label", key, value, err))
            return error_locate_member(err, "/labels", key);
    return true;
}

static bool adopt_benchmarks(json_t *query, json_t *benchmarks, struct error *err)
{
    const char *name = NULL, *field = NULL;
    json_t *bounds = NULL, *value = NULL;
    bool ok = json_is_object(benchmarks);

    json_object_foreach (benchmarks, name, bounds) {
        ok = ok && json_is_object(bounds);
        json_object_foreach (bounds, field, value)
            ok = ok && (!strcmp(field, "threshold") || !strcmp(field, "absolute")) &&
                 adopt_value(query, field, name, value, err);
    }
    return ok ||
           error_set(err, ERROR_INVALID,
                     "give an object such as {\"dot\": {\"threshold\": 0.05, \"absolute\": 2}}");
}

static bool adopt_must_match(json_t *query, json_t *list, struct error *err)
{
    char joined[64] = "";
    size_t used = 0;

    if (!json_is_array(list))
        return adopt_value(query, "must_match", NULL, list, err);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *const word = json_string_value(json_array_get(list, i));

        if (!word || used + strlen(word) + 1 >= sizeof joined)
            return error_set(err, ERROR_INVALID, "give a list such as [\"rax\", \"buffers\"]");
        used += (size_t)snprintf(joined + used, sizeof joined - used, "%s,", word);
    }
    return json_object_set_new(query, "must_match", json_string(joined)) == 0 ||
           error_out_of_memory(err);
}

static bool adopt_field(json_t *query, const char *name, json_t *value, struct error *err)
{
    static const struct {
        const char *name;
        bool (*adopt)(json_t *query, json_t *value, struct error *err); /* NULL for a plain value */
    } fields[] = {
        {"label", NULL},
        {"base", NULL},
        {"head", NULL},
        {"threshold", NULL},
        {"absolute", NULL},
        {"name", NULL},
        {"mode", NULL},
        {"host", NULL},
        {"since", NULL},
        {"until", NULL},
        {"labels", adopt_labels},
        {"benchmarks", adopt_benchmarks},
        {"must_match", adopt_must_match},
    };
    struct spelling search = {.typed = name};

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (!strcmp(name, fields[i].name))
            return fields[i].adopt && !json_is_null(value)
                       ? fields[i].adopt(query, value, err)
                       : adopt_value(query, name, NULL, value, err);
        spelling_offer(&search, fields[i].name);
    }
    if (search.nearest)
        return error_set(err, ERROR_INVALID, "unknown field; did you mean \"%s\"?", search.nearest);
    return error_set(
        err, ERROR_INVALID,
        "unknown field; wait, gate and format go in the query, and /openapi.json lists "
        "the fields");
}

bool terms_adopt_body(struct request *request, struct error *err)
{
    size_t size = 0;
    const char *const text = request_text(request, &size);
    json_error_t fault;
    json_t *const body = json_loadb(text, size, JSON_REJECT_DUPLICATES, &fault);
    bool ok = json_is_object(body) || error_set(err, ERROR_INVALID, "%s; " BODY_FORM,
                                                body ? "the body is no object" : fault.text);
    const char *name = NULL;
    json_t *value = NULL;

    json_object_foreach (body, name, value)
        ok = ok && (adopt_field(request->query, name, value, err) ||
                    (!err->pointer[0] && error_locate_member(err, "", name)));
    json_decref(body);
    request_drop_body(request);
    return ok;
}
