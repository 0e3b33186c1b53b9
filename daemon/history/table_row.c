#include "daemon/history/table_row.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/history/path.h"
#include "daemon/history/tolerance.h"
#include "proto/macros.h"

static const char *const value_keys[] = {"latency", "inverse_throughput", "uops"};
static const char *const form_columns[] = {"mnemonic", "extension", "isa_set", "class", "encoding"};

static bool is_stable(const json_t *object)
{
    return json_is_true(json_object_get(object, "stable"));
}

/* A job is not stable if any of its values is not, but the others may be. */
static bool is_value_stable(const json_t *job, const json_t *finding)
{
    const json_t *const pairs = json_object_get(finding, "pairs");
    bool stable = pairs || is_stable(finding);

    for (size_t i = 0; i < json_array_size(pairs); i++)
        stable &= is_stable(json_array_get(pairs, i));
    return stable || is_stable(job);
}

/* Without their snippets, which the job has. */
static json_t *brief_pairs(const json_t *pairs)
{
    json_t *brief = pairs ? json_array() : NULL;
    const json_t *pair;
    size_t i;

    json_array_foreach (pairs, i, pair)
        json_array_append_new(
            brief, json_pack("{ss ss ss sO ss? sb}", "from", path_text(pair, "from"), "to",
                             path_text(pair, "to"), "kind", path_text(pair, "kind"), "cycles",
                             json_object_get(pair, "cycles"), "bound", path_text(pair, "bound"),
                             "stable", is_stable(pair)));
    return brief;
}

static json_t *cell_of(const json_t *job, const char *key, const json_t *measurement)
{
    const json_t *const finding = json_object_get(json_object_get(job, "details"), key);
    const char *const bound = path_text(finding, "bound");

    return json_pack("{sf sf sf ss ss* sb ss so*}", "value", path_number(measurement, "value"),
                     "low", path_number(measurement, "low"), "high",
                     path_number(measurement, "high"), "bound", bound ? bound : "exact", "why",
                     path_text(finding, "why"), "stable", is_value_stable(job, finding), "job",
                     path_text(job, "id"), "pairs", brief_pairs(json_object_get(finding, "pairs")));
}

static json_t *empty_row(const json_t *form, const json_t *job)
{
    json_t *const row = json_pack("{ss}", "form", path_text(form, "text"));
    int failed = 0;

    for (size_t i = 0; i < COUNT_OF(form_columns); i++)
        failed |= json_object_set(row, form_columns[i], json_object_get(form, form_columns[i]));
    failed |= json_object_update_new(row, json_pack("{ss? ss? sn sn sn s{}}", "host",
                                                    path_text(job, "host"), "cpu_model",
                                                    path_text(job, "cpu_model"), "latency",
                                                    "inverse_throughput", "uops", "unavailable"));
    if (!failed)
        return row;
    json_decref(row);
    return NULL;
}

/* Fills in what no newer job has spoken of. */
static bool add_job(json_t *row, const json_t *job)
{
    const json_t *const reasons = path_member(job, "details.unavailable");
    json_t *const unavailable = json_object_get(row, "unavailable");
    int failed = 0;

    for (size_t i = 0; i < COUNT_OF(value_keys); i++) {
        const char *const key = value_keys[i];
        const json_t *const value = json_object_get(json_object_get(job, "measurements"), key);

        if (!json_is_null(json_object_get(row, key)) || json_object_get(unavailable, key))
            continue;
        if (value)
            failed |= json_object_set_new(row, key, cell_of(job, key, value));
        else if (json_object_get(reasons, key))
            failed |= json_object_set(unavailable, key, json_object_get(reasons, key));
    }
    return !failed;
}

json_t *table_rows(const json_t *form, const json_t *jobs)
{
    json_t *const rows = json_array();
    const json_t *job;
    json_t *row = NULL;
    bool ok = true;
    size_t i;

    json_array_foreach (jobs, i, job) {
        json_t *const error = json_object_get(job, "error");
        const bool first = !json_equal(json_object_get(row, "host"), json_object_get(job, "host"));

        /* An error is shown only in place of any result: the job may have asked the impossible. */
        if (ok && first) {
            row = empty_row(form, job);
            ok = !json_array_append_new(rows, row) &&
                 (!error || !json_object_set(row, "error", error));
        }
        if (!ok)
            break;
        if (!error) {
            json_object_del(row, "error");
            ok = add_job(row, job);
        }
    }
    if (ok)
        return rows;
    json_decref(rows);
    return NULL;
}

static void write_cell_heading(struct csv *csv, const char *name)
{
    static const char *const suffixes[] = {"", "_bound", "_stable"};
    char heading[32];

    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        snprintf(heading, sizeof heading, "%s%s", name, suffixes[i]);
        csv_text(csv, heading);
    }
}

/* The digits that the JSON has. */
static void write_measured(struct csv *csv, double value)
{
    char digits[32];

    snprintf(digits, sizeof digits, "%.6g", value);
    csv_real(csv, strtod(digits, NULL));
}

static void write_cell(struct csv *csv, const json_t *cell)
{
    write_measured(csv, path_number(cell, "value"));
    csv_text(csv, path_text(cell, "bound"));
    csv_text(csv, !json_is_object(cell) ? NULL : is_stable(cell) ? "true" : "false");
}

void table_write_heading(struct csv *csv)
{
    csv_text(csv, "form");
    for (size_t i = 0; i < COUNT_OF(form_columns); i++)
        csv_text(csv, form_columns[i]);
    for (size_t i = 0; i < COUNT_OF(value_keys); i++)
        write_cell_heading(csv, value_keys[i]);
    csv_text(csv, "host");
    csv_text(csv, "cpu_model");
    csv_text(csv, "state");
    csv_text(csv, "detail");
    csv_end_row(csv);
}

static void write_line(struct csv *csv, const char *form, const json_t *row, const char *state,
                       const char *detail)
{
    csv_text(csv, form);
    for (size_t i = 0; i < COUNT_OF(form_columns); i++)
        csv_text(csv, path_text(row, form_columns[i]));
    for (size_t i = 0; i < COUNT_OF(value_keys); i++)
        write_cell(csv, json_object_get(row, value_keys[i]));
    csv_text(csv, path_text(row, "host"));
    csv_text(csv, path_text(row, "cpu_model"));
    csv_text(csv, state);
    csv_text(csv, detail);
    csv_end_row(csv);
}

void table_write_row(struct csv *csv, const json_t *row)
{
    const json_t *const error = json_object_get(row, "error");

    write_line(csv, path_text(row, "form"), row, error ? "failed" : "done",
               error ? path_text(error, "detail") : path_text(row, "unavailable.latency"));
}

void table_write_skipped(struct csv *csv, const json_t *form)
{
    write_line(csv, path_text(form, "text"), form, "skipped", path_text(form, "detail"));
}

const char *diff_verdict_name(enum diff_verdict verdict)
{
    static const char *const names[DIFF_VERDICT_COUNT] = {"same",         "slower",    "faster",
                                                          "inconclusive", "only_base", "only_head"};

    return names[verdict];
}

static enum diff_verdict judge(const json_t *base, const json_t *head, double tolerance)
{
    if (!json_is_object(base) || !json_is_object(head))
        return json_is_object(base) ? DIFF_ONLY_BASE : DIFF_ONLY_HEAD;
    if (tolerance_allows(path_number(base, "value"), path_number(head, "value"), tolerance))
        return DIFF_SAME;
    if (!is_stable(base) || !is_stable(head) ||
        !json_equal(json_object_get(base, "bound"), json_object_get(head, "bound")))
        return DIFF_INCONCLUSIVE;
    return path_number(head, "value") > path_number(base, "value") ? DIFF_SLOWER : DIFF_FASTER;
}

json_t *diff_rows(struct diff *diff, const json_t *base, const json_t *head)
{
    json_t *const items = json_array();
    int failed = 0;

    for (size_t i = 0; i < COUNT_OF(value_keys); i++) {
        json_t *const before = json_object_get(base, value_keys[i]);
        json_t *const after = json_object_get(head, value_keys[i]);

        if (!json_is_object(before) && !json_is_object(after))
            continue;
        const enum diff_verdict verdict = judge(before, after, diff->tolerance);
        diff->counts[verdict]++;
        if (verdict != DIFF_SAME || diff->lists_same)
            failed |= json_array_append_new(
                items,
                json_pack("{ss ss ss so? sO? sO?}", "form", path_text(base ? base : head, "form"),
                          "key", value_keys[i], "verdict", diff_verdict_name(verdict), "ratio",
                          json_real(path_number(after, "value") / path_number(before, "value")),
                          "base", before, "head", after));
    }
    if (!failed)
        return items;
    json_decref(items);
    return NULL;
}

void diff_write_heading(struct csv *csv)
{
    csv_text(csv, "form");
    csv_text(csv, "key");
    csv_text(csv, "verdict");
    csv_text(csv, "ratio");
    write_cell_heading(csv, "base");
    write_cell_heading(csv, "head");
    csv_end_row(csv);
}

void diff_write_item(struct csv *csv, const json_t *item)
{
    csv_text(csv, path_text(item, "form"));
    csv_text(csv, path_text(item, "key"));
    csv_text(csv, path_text(item, "verdict"));
    write_measured(csv, path_number(item, "ratio"));
    write_cell(csv, json_object_get(item, "base"));
    write_cell(csv, json_object_get(item, "head"));
    csv_end_row(csv);
}
