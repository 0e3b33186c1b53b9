/* The values of a batch's jobs, for analysing them together. */
#pragma once

#include "daemon/store/store.h"

struct reading_keys {
    const char *names[LIMIT_ANALYSIS_KEYS];
    uint32_t count;
};

/* One job that is done. */
struct reading {
    char *name;
    double values[LIMIT_ANALYSIS_KEYS]; /* by key; NAN if the job has none */
    bool bounds[LIMIT_ANALYSIS_KEYS];   /* the value is only a bound */
    bool stable;
    bool earlier; /* not of the batch, but a repeat of one of its forms from before it */
    char id[JOB_ID_SIZE];
    char subject[HASH_TEXT_SIZE]; /* the same for jobs that repeat each other */
};

struct readings {
    struct reading *items;
    uint32_t count;
};

/* The batch's jobs in their order. Among them, for each form, its last stable results from before
 * the batch on the same CPU model. The caller frees out, also on failure. */
bool store_load_readings(struct store *store, const char *batch, const struct reading_keys *keys,
                         struct readings *out, struct error *err);

void readings_free(struct readings *readings);
