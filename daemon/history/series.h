/* A benchmark's history, as GET /v1/series gives it. */
#pragma once

#include "daemon/history/change.h"
#include "daemon/store/history.h"

/* A replay has this label alone, with the id of its original, and belongs to no series. */
#define SERIES_REPLAY_LABEL "replay_of"

struct series_query {
    struct result_filter filter; /* has a name */
    const char *by;              /* a label's key; NULL for time */
    const char *key;             /* NULL for the values that comparisons judge */
    double threshold;
    size_t limit; /* of jobs to read */
};

bool series_print(struct store *store, const struct series_query *query, FILE *out,
                  struct error *err);

struct reading series_reading(const struct stored_job *job, const struct stored_value *value);
