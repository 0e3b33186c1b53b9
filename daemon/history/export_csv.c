/* A row for each measurement, and one for each job that has none. */
#include <stdlib.h>
#include <string.h>

#include "daemon/history/csv.h"
#include "daemon/history/export_format.h"
#include "daemon/store/text.h"
#include "proto/macros.h"

/* Paths in the job. A column's heading is the last part of its path. */
static const char *const leading_columns[] = {"id", "ended_at", "name", "state", "result.stable"};
static const char *const measurement_columns[] = {"key", "per_snippet", "per_instruction",
                                                  "low", "high",        "samples"};
static const char *const trailing_columns[] = {
    "labels",
    "batch",
    "index",
    "result.host.hostname",
    "result.host.cpu_model",
    "result.host.core_type",
    "result.clock",
    "result.code_hash",
    "result.validation.repetitions",
};

static void write_cell(struct csv *csv, const json_t *value)
{
    if (json_is_integer(value)) {
        csv_integer(csv, json_integer_value(value));
    } else if (json_is_real(value)) {
        csv_real(csv, json_real_value(value));
    } else if (json_is_boolean(value) || json_object_size(value)) {
        char *const text = json_dumps(value, text_as_given(value));
        csv_text(csv, text);
        free(text);
    } else {
        csv_text(csv, json_string_value(value));
    }
}

static void write_cells(struct csv *csv, const json_t *json, const char *const *paths, size_t count)
{
    for (size_t i = 0; i < count; i++)
        write_cell(csv, path_member(json, paths[i]));
}

static void write_headings(struct csv *csv, const char *const *paths, size_t count)
{
    for (size_t i = 0; i < count; i++)
        csv_text(csv, strchr(paths[i], '.') ? strrchr(paths[i], '.') + 1 : paths[i]);
}

/* The labels that were asked for; their headings if labels is NULL. */
static void write_labels(struct csv *csv, const char *keys, const json_t *labels)
{
    while (keys && *(keys += strspn(keys, ", "))) {
        const size_t length = strcspn(keys, ",");
        json_t *const cell = labels ? json_incref(json_object_getn(labels, keys, length))
                                    : json_sprintf("label.%.*s", (int)length, keys);
        write_cell(csv, cell);
        json_decref(cell);
        keys += length;
    }
}

static bool begin(struct exporter *exporter, struct error *err)
{
    struct csv csv = {.out = exporter->out};

    (void)err;
    write_headings(&csv, leading_columns, COUNT_OF(leading_columns));
    write_headings(&csv, measurement_columns, COUNT_OF(measurement_columns));
    csv_text(&csv, "problem");
    write_headings(&csv, trailing_columns, COUNT_OF(trailing_columns));
    for (enum validation_counter i = 0; i < VALIDATION_COUNT; i++)
        csv_text(&csv, result_validation_name(i));
    write_labels(&csv, exporter->options.columns, NULL);
    csv_end_row(&csv);
    return true;
}

static void write_row(const struct exporter *exporter, const json_t *job, const json_t *measurement)
{
    const json_t *const validation = path_member(job, "result.validation");
    json_t *const fault = export_fault(exporter, job);
    struct csv csv = {.out = exporter->out};

    write_cells(&csv, job, leading_columns, COUNT_OF(leading_columns));
    write_cells(&csv, measurement, measurement_columns, COUNT_OF(measurement_columns));
    write_cell(&csv, fault);
    write_cells(&csv, job, trailing_columns, COUNT_OF(trailing_columns));
    for (enum validation_counter i = 0; i < VALIDATION_COUNT; i++)
        write_cell(&csv, json_object_get(validation, result_validation_name(i)));
    write_labels(&csv, exporter->options.columns, json_object_get(job, "labels"));
    csv_end_row(&csv);
    json_decref(fault);
}

static bool write_rows(struct exporter *exporter, json_t *job, struct error *err)
{
    const json_t *const measurements = path_member(job, "result.measurements");
    const char *const wanted = exporter->options.key;
    const json_t *measurement = NULL;
    size_t index = 0;

    (void)err;
    if (!json_array_size(measurements))
        write_row(exporter, job, NULL);
    json_array_foreach (measurements, index, measurement)
        if (!wanted || !strcmp(wanted, path_text(measurement, "key")))
            write_row(exporter, job, measurement);
    return true;
}

const struct export_format csv_format = {
    .name = "csv",
    .content_type = CSV_CONTENT_TYPE,
    .detail = DETAIL_BRIEF,
    .begin = begin,
    .write = write_rows,
};
