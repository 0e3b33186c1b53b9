/* The jobs behind the instruction table. */
#pragma once

#include "daemon/store/store.h"

struct table_source {
    const char *hostname; /* NULL for all */
    const char *batch;    /* NULL for the newest jobs */
};

/* The text of each form that has a job, as an array that the caller owns; NULL on failure. */
json_t *store_list_forms(struct store *store, struct error *err);

/* The newest job of the form in each mode, and its newest failure, by host and then newest first.
 * Each is {"id", "host", "cpu_model", "stable", "error", "measurements", "details"}, where
 * measurements has {"value", "low", "high"} by key. The caller owns the array; NULL on failure. */
json_t *store_read_form(struct store *store, const char *form, const struct table_source *source,
                        struct error *err);

/* Refuses a host or batch that the store has never seen, as ERROR_NOT_FOUND. */
bool store_check_source(struct store *store, const struct table_source *source, struct error *err);
