/* Writes CSV (RFC 4180) cell by cell. A stream that failed says so through ferror. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define CSV_CONTENT_TYPE "text/csv; charset=utf-8"

/* Starts as (struct csv){.out = stream}. */
struct csv {
    FILE *out;
    bool in_row;
};

/* NULL is an empty cell. An apostrophe goes before whatever a spreadsheet would run as a formula,
 * so numbers must not come this way. */
void csv_text(struct csv *csv, const char *text);

/* An empty cell unless finite. */
void csv_real(struct csv *csv, double real);

void csv_integer(struct csv *csv, int64_t integer);

void csv_end_row(struct csv *csv);
