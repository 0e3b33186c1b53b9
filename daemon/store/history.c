/* Reads ended jobs as numbers. */
#include "daemon/store/history.h"

#include <math.h>
#include <stdlib.h>

#include "daemon/store/internal.h"
#include "proto/array.h"
#include "proto/bulk_json.h"

#define INDEXED_COLUMNS                                                                            \
    "ended, id, state, stable, mode, clock, inputs, code_hash, host, name, labels, judged_key,"    \
    " judged_value, judged_low, judged_high"

enum column {
    ENDED,
    ID,
    STATE,
    STABLE,
    MODE,
    CLOCK,
    INPUTS,
    CODE,
    HOST,
    NAME,
    LABELS,
    JUDGED_KEY,
    FAULT = JUDGED_KEY + 4,
    DETAILS
};

static bool copy_text(sqlite3_stmt *row, int column, char **out)
{
    const char *const text = sql_column_text(row, column);

    *out = text ? strdup(text) : NULL;
    return *out || !text;
}

static void copy_word(sqlite3_stmt *row, int column, char *out, size_t size)
{
    const char *const text = sql_column_text(row, column);

    if (text)
        memcpy(out, text, strnlen(text, size - 1));
}

static double real_or_nan(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? NAN
                                                           : sqlite3_column_double(row, column);
}

bool store_is_judged(size_t position, const char *key)
{
    return position == 0 || !strcmp(key, "latency") || !strcmp(key, "inverse_throughput");
}

/* The value and its interval follow the key's column. */
static bool add_value(sqlite3_stmt *row, int key_column, bool judged, struct stored_job *job)
{
    struct stored_value *const value = &job->values[job->value_count++];

    *value = (struct stored_value){.value = sqlite3_column_double(row, key_column + 1),
                                   .low = real_or_nan(row, key_column + 2),
                                   .high = real_or_nan(row, key_column + 3),
                                   .judged = judged};
    return copy_text(row, key_column, &value->key);
}

static bool read_values(struct database *db, sqlite3_stmt *job_row, const char *key,
                        struct stored_job *job)
{
    const char *const copied = sql_column_text(job_row, JUDGED_KEY);

    if (job->state != STATE_DONE)
        return true;
    if (copied && (!key || !strcmp(key, copied)))
        return add_value(job_row, JUDGED_KEY, true, job);

    sqlite3_stmt *const row = database_query(
        db,
        "SELECT position, key, per_snippet, low, high FROM measurements"
        " WHERE job = ? AND ifnull(key = ?, TRUE) AND per_snippet NOT NULL ORDER BY position",
        SQL_VALUES(sql_integer(job->ended), sql_text(key)));
    while (job->value_count < STORED_VALUES && database_next(db, row)) {
        const bool judged =
            store_is_judged((size_t)sqlite3_column_int(row, 0), sql_column_text(row, 1));

        if ((key || judged) && !add_value(row, 1, judged, job))
            return false;
    }
    return true;
}

static const char *host_text(const json_t *host, const char *key)
{
    const char *const text = json_string_value(json_object_get(host, key));

    return text ? text : "";
}

static bool read_host(struct database *db, const char *id, json_t *known, struct stored_job *job)
{
    if (!json_object_get(known, id)) {
        sqlite3_stmt *const row = database_row(db, "SELECT description FROM hosts WHERE id = ?",
                                               SQL_VALUES(sql_text(id)));
        json_object_set_new(known, id, json_loads(row ? sql_column_text(row, 0) : "{}", 0, NULL));
    }
    job->host = json_object_get(known, id);
    job->cpu_model = host_text(job->host, "cpu_model");
    job->core_type = host_text(job->host, "core_type");
    return job->host != NULL;
}

/* Only a function has outputs, and looking for a word costs less than parsing. */
static bool read_outputs(struct database *db, const char *details, struct stored_job *job)
{
    if (!details || !strstr(details, "\"returned\":"))
        return true;
    sqlite3_stmt *const row = database_row(
        db,
        "SELECT ?1 -> '$.returned.rax', ?1 -> '$.returned.xmm0', ?1 -> '$.returned.st0',"
        " (SELECT json_group_array(json_object('index', value ->> 'index', 'digest',"
        " value ->> 'digest')) FROM json_each(ifnull(?1 -> 'buffers',"
        " (SELECT contents.json FROM parts JOIN contents ON contents.id = content"
        " WHERE job = ?2 AND object = 'result' AND member = 'buffers')))"
        " WHERE type = 'object')", /* another machine may have sent anything */
        SQL_VALUES(sql_text(details), sql_integer(job->ended)));

    for (int i = 0; row && i < OUTPUT_COUNT; i++)
        if (!copy_text(row, i, &job->outputs[i]))
            return false;
    return true;
}

static bool read_job(sqlite3_stmt *row, struct stored_job *job)
{
    job->ended = sqlite3_column_int64(row, ENDED);
    job->stable = sqlite3_column_int(row, STABLE);
    job->state = STATE_DONE;
    while (job->state < STATE_CANCELLED &&
           strcmp(sql_column_text(row, STATE), store_state_name(job->state)) != 0)
        job->state++;
    copy_word(row, ID, job->id, sizeof job->id);
    copy_word(row, MODE, job->mode, sizeof job->mode);
    copy_word(row, CLOCK, job->clock, sizeof job->clock);
    copy_word(row, INPUTS, job->inputs, sizeof job->inputs);
    copy_word(row, CODE, job->code_hash, sizeof job->code_hash);
    return copy_text(row, NAME, &job->name) && copy_text(row, LABELS, &job->labels) &&
           copy_text(row, FAULT, &job->error);
}

static bool add_job(struct database *db, sqlite3_stmt *row, const char *key,
                    struct stored_jobs *jobs)
{
    struct stored_job *const grown = array_make_room(jobs->items, jobs->count, sizeof *grown);

    if (!grown)
        return false;
    jobs->items = grown;

    struct stored_job *const job = &grown[jobs->count++];
    *job = (struct stored_job){0};
    return read_job(row, job) && read_host(db, sql_column_text(row, HOST), jobs->hosts, job) &&
           read_values(db, row, key, job) && read_outputs(db, sql_column_text(row, DETAILS), job);
}

static bool read_jobs(struct store *store, const struct result_filter *filter, const char *columns,
                      const char *key, size_t limit, struct stored_jobs *out, struct error *err)
{
    struct database *const db = store_borrow_reader(store, err);
    bool ok = true;

    *out = (struct stored_jobs){.hosts = json_object()};
    if (!db)
        return false;
    sqlite3_stmt *const row = store_search(db, filter, 0, limit + 1, columns);
    while (ok && database_next(db, row)) {
        out->more = out->count == limit;
        ok = out->more || add_job(db, row, key, out);
    }
    return store_return_reader(store, db, err) && (ok || error_out_of_memory(err));
}

bool store_read_jobs(struct store *store, const struct result_filter *filter, const char *key,
                     size_t limit, struct stored_jobs *out, struct error *err)
{
    return read_jobs(store, filter, INDEXED_COLUMNS ", error, details", key, limit, out, err);
}

bool store_read_series(struct store *store, const struct result_filter *filter, const char *key,
                       size_t limit, struct stored_jobs *out, struct error *err)
{
    return read_jobs(store, filter, INDEXED_COLUMNS ", NULL, NULL", key, limit, out, err);
}

void store_free_jobs(struct stored_jobs *jobs)
{
    for (size_t i = 0; i < jobs->count; i++) {
        const struct stored_job *const job = &jobs->items[i];

        for (size_t j = 0; j < job->value_count; j++)
            free(job->values[j].key);
        for (size_t j = 0; j < OUTPUT_COUNT; j++)
            free(job->outputs[j]);
        free(job->name);
        free(job->labels);
        free(job->error);
    }
    free(jobs->items);
    json_decref(jobs->hosts);
    *jobs = (struct stored_jobs){0};
}

bool stored_job_is_exact(const struct stored_job *job)
{
    return job->stable && !strcmp(job->mode, job_mode_name(MODE_COUNT));
}

const struct stored_value *stored_value_find(const struct stored_job *job, const char *key)
{
    for (size_t i = 0; i < job->value_count; i++)
        if (!strcmp(job->values[i].key, key))
            return &job->values[i];
    return NULL;
}

static json_t *join_request(struct database *db, sqlite3_stmt *job)
{
    json_t *const request = json_loads(sql_column_text(job, 1), 0, NULL);
    sqlite3_stmt *const part =
        database_query(db,
                       "SELECT member, json FROM parts JOIN contents"
                       " ON id = content WHERE job = ? AND object = 'job'",
                       SQL_VALUES(sql_integer(sqlite3_column_int64(job, 0))));

    while (database_next(db, part)) {
        if (json_object_set_new(request, sql_column_text(part, 0),
                                bulk_json_load_text(sql_column_text(part, 1), JSON_DECODE_ANY)) !=
            0) {
            json_decref(request);
            return NULL;
        }
    }
    return request;
}

json_t *store_load_ended_request(struct store *store, const char *id, struct error *err)
{
    struct database *const db = store_borrow_reader(store, err);

    if (!db)
        return NULL;
    sqlite3_stmt *const job =
        database_row(db, "SELECT ended, request FROM jobs WHERE id = ?", SQL_VALUES(sql_text(id)));
    json_t *const request = job ? join_request(db, job) : NULL;
    if (!job)
        error_set(err, ERROR_NOT_FOUND, "there is no ended job %s", id);
    else if (!request)
        error_set(err, ERROR_STORAGE, "cannot read job %s back", id);
    return store_return_json(store, db, request, err);
}

json_t *store_load_ended_host(struct store *store, const char *id, struct error *err)
{
    struct database *const db = store_borrow_reader(store, err);

    if (!db)
        return NULL;
    sqlite3_stmt *const row = database_row(
        db, "SELECT description FROM jobs JOIN hosts ON hosts.id = host WHERE jobs.id = ?",
        SQL_VALUES(sql_text(id)));
    json_t *const host = row ? json_loads(sql_column_text(row, 0), 0, NULL) : NULL;
    if (!host)
        error_set(err, ERROR_NOT_FOUND, "there is no ended job %s", id);
    return store_return_json(store, db, host, err);
}
