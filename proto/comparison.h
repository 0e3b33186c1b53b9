/* A comparison's verdicts, and its JSON as people and test reports read it. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* Up to VERDICT_INCONCLUSIVE, two values were compared. */
enum comparison_verdict {
    VERDICT_SLOWER,
    VERDICT_FASTER,
    VERDICT_SAME,
    VERDICT_INCONCLUSIVE,
    VERDICT_NOT_COMPARABLE,
    VERDICT_NO_BASELINE,
    VERDICT_MISSING,
    VERDICT_FAILED,
    VERDICT_COUNT,
};

const char *comparison_verdict_name(enum comparison_verdict verdict);

/* An unknown name is VERDICT_FAILED. */
enum comparison_verdict comparison_verdict_parse(const char *name);

bool comparison_verdict_fails(enum comparison_verdict verdict);

enum { COMPARISON_CELL_SIZE = 64 };

/* An item's numbers; each is "" where it has none. */
struct comparison_cells {
    char base[COMPARISON_CELL_SIZE], head[COMPARISON_CELL_SIZE];
    char change[COMPARISON_CELL_SIZE];   /* "+5.0%" */
    char interval[COMPARISON_CELL_SIZE]; /* "+4.8% to +5.3%" */
    char outputs[COMPARISON_CELL_SIZE];  /* "output changed: rax, buffers" */
};

struct comparison_cells comparison_describe(const json_t *item);

/* A test case for each item. One more stands for the whole if that has a detail or has not ended,
 * so a report without failures is always a comparison that passed. */
void comparison_print_junit(FILE *out, const json_t *comparison);
