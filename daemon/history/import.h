/* Stores the results of llvm-exegesis as ended jobs. */
#pragma once

#include "daemon/store/store.h"

struct import_request {
    struct arrival arrival;
    const char *text; /* YAML */
    size_t size;
    json_t *labels;       /* checked labels for every job; may be NULL */
    const char *hostname; /* NULL for each document's cpu_name */
};

/* Gives {"stored", "duplicates", "rejected_total", "rejected", "batch"}, which the caller owns. A
 * broken document is no failure. On failure returns NULL; some documents may have been stored, and
 * trying again stores the rest. */
json_t *import_exegesis(struct store *store, const struct import_request *request,
                        struct error *err);
