/* What the writers of export formats share. They read jobs in the API's own JSON form. */
#pragma once

#include "daemon/history/export.h"
#include "daemon/history/path.h"
#include "daemon/store/roster.h"

struct exporter {
    const struct export_format *format;
    struct export_options options;
    struct store *store;
    FILE *out;
    struct roster *roster;            /* NULL unless the format goes by name */
    const struct roster_entry *entry; /* of the job being written, if it does */
    int64_t written;                  /* entries so far; the format counts them */
    void *state;                      /* state_size zeroed bytes for the format */

    FILE *job_stream;
    char *job_text;
    size_t job_size;
};

struct export_format {
    const char *name, *content_type;
    enum { EXPORT_AS_LISTED, EXPORT_FIRST_BY_NAME, EXPORT_ALL_BY_NAME } order;
    enum job_detail detail;
    size_t state_size;
    bool (*write)(struct exporter *exporter, json_t *job, struct error *err);
    /* These may be NULL. */
    bool (*begin)(struct exporter *exporter, struct error *err);
    bool (*end)(struct exporter *exporter, struct error *err);
    void (*release)(struct exporter *exporter);
};

extern const struct export_format csv_format, exegesis_format, gbench_format, bmf_format,
    bmf1_format, github_action_format;

/* Why none of the job's values may be written; NULL if they may. The caller frees it. */
json_t *export_fault(const struct exporter *exporter, const json_t *job);

/* The job's measurement of this key; NULL unless it has a value. */
const json_t *export_find(const json_t *job, const char *key);

/* Whether the key's unit is the cycle. */
bool export_key_is_cycles(const char *key);

/* Steps through the measurements that are wanted and have a value; start with index 0. NULL after
 * the last, and for a job that has a fault. */
const json_t *export_next_value(const struct exporter *exporter, const json_t *job, size_t *index);
