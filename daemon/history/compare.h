/* Compares the jobs of two values of a label. */
#pragma once

#include "daemon/store/history.h"

struct compare_terms {
    const char *label, *base, *head;
    struct result_filter filter; /* for both sides; has room for one more label */
    struct tolerance tolerance;
    json_t *thresholds, *absolutes; /* numbers by name, which replace those of tolerance */
    unsigned must_match;            /* a bit for each job_output */
    bool measures;                  /* order new runs, and judge no stored value */
};

/* The caller frees out either way. Too many jobs or benchmarks are ERROR_TOO_LARGE. */
bool compare_plan(struct store *store, const struct compare_terms *terms, struct comparison *out,
                  struct error *err);

/* Whether it has ended, compared something, and found nothing that fails a build. */
bool compare_passed(const struct comparison *comparison);

/* id may be NULL. */
void compare_print(FILE *out, const struct comparison *comparison, const char *id, bool started);
