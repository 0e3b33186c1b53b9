/* Writes ended jobs in other tools' formats, a little at a time, in flat memory. For one thread at
 * a time. A stream that failed says so through ferror. */
#pragma once

#include "daemon/store/store.h"

#define EXPORT_FORMAT_NAMES "csv", "exegesis", "gbench", "bmf", "bmf1", "github-action"

/* The strings must outlive the export. */
struct export_options {
    const char *format;  /* one of EXPORT_FORMAT_NAMES */
    const char *key;     /* only this measurement; NULL for all */
    const char *columns; /* csv: labels that get a column each, between commas; may be NULL */
    bool keep_unstable;  /* write the values of unstable results like any others */
    uint32_t llvm;       /* exegesis: the version whose opcode names to use; 0 for the default */
};

struct exporter;

/* Writes the start of the file. On failure returns NULL and fills err. */
struct exporter *export_create(struct store *store, const struct export_options *options, FILE *out,
                               struct error *err);

/* Accepts NULL. */
void export_destroy(struct exporter *exporter);

const char *export_content_type(const struct exporter *exporter);

/* May hold the job back for export_drain. */
bool export_add(struct exporter *exporter, const struct job_ref *ref, struct error *err);

/* Once all are added: writes a little more, or the end of the file and sets finished. */
bool export_drain(struct exporter *exporter, bool *finished, struct error *err);

/* Jobs that a format of numbers alone has left out. Final once it has begun to drain. */
void export_count_left_out(const struct exporter *exporter, int64_t *failed, int64_t *unstable);
