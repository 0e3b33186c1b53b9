/* Shared by the files of the store. */
#pragma once

#include "daemon/store/record.h"
#include "daemon/store/writer.h"

struct writer *store_writer(struct store *store);

/* A connection for one short read. On failure returns NULL and fills err. */
struct database *store_borrow_reader(struct store *store, struct error *err);

/* False, with err filled, if any of the reading failed. */
bool store_return_reader(struct store *store, struct database *db, struct error *err);

/* The same, for a read that made json: gives it back, or frees it if the reading failed. */
json_t *store_return_json(struct store *store, struct database *db, json_t *json,
                          struct error *err);

/* The id in table contents of this JSON text, which is added if it is new. */
int64_t store_intern(struct database *db, const char *hash, const char *json, size_t size);

/* Adds an ended job, and counts it in its batch. Returns its key. */
int64_t store_insert_record(struct database *db, const struct job_ref *ref, int64_t host,
                            const struct arrival *arrival, const struct record *record);

/* Removes batches whose last job never reached the queue, as soon as writing works. */
bool store_drop_partial_batches(struct store *store, struct error *err);

/* Removes the file of a backup that was cut short. */
void store_drop_partial_backup(const struct store *store);

/* These columns of table jobs, for what store_find_results would find. */
sqlite3_stmt *store_search(struct database *db, const struct result_filter *filter, int64_t cursor,
                           size_t rows, const char *columns);

/* Whether a comparison gives this measurement of a job a verdict. */
bool store_is_judged(size_t position, const char *key);
