/* Rows of the instruction table and of its diff, as JSON and as CSV. Pure. */
#pragma once

#include <jansson.h>

#include "daemon/history/csv.h"

/* One row for each host among jobs, which come from store_read_form; form is from form_to_json.
 * The caller owns the array; NULL when out of memory. */
json_t *table_rows(const json_t *form, const json_t *jobs);

void table_write_heading(struct csv *csv);
void table_write_row(struct csv *csv, const json_t *row);

/* For the JSON of form_skip_to_json. */
void table_write_skipped(struct csv *csv, const json_t *form);

enum diff_verdict {
    DIFF_SAME,
    DIFF_SLOWER,
    DIFF_FASTER,
    DIFF_INCONCLUSIVE, /* they differ, but one is not stable, or only one is a bound */
    DIFF_ONLY_BASE,
    DIFF_ONLY_HEAD,
    DIFF_VERDICT_COUNT,
};

struct diff {
    double tolerance;
    bool lists_same;
    size_t counts[DIFF_VERDICT_COUNT];
};

/* Counts each value of two rows of a form, either of which may be NULL, and returns the items to
 * list. The caller owns the array; NULL when out of memory. */
json_t *diff_rows(struct diff *diff, const json_t *base, const json_t *head);

const char *diff_verdict_name(enum diff_verdict verdict);

void diff_write_heading(struct csv *csv);
void diff_write_item(struct csv *csv, const json_t *item);
