/* Every query seeks in an index of form_jobs, so its time does not grow with the history. */
#include "daemon/store/table.h"

#include "daemon/store/internal.h"
#include "proto/bulk_json.h"

static json_t *finish(struct store *store, struct database *db, json_t *list, bool complete,
                      struct error *err)
{
    if (store_return_reader(store, db, err) && ((list && complete) || error_out_of_memory(err)))
        return list;
    json_decref(list);
    return NULL;
}

json_t *store_list_forms(struct store *store, struct error *err)
{
    struct database *const db = store_borrow_reader(store, err);
    bool complete = true;

    if (!db)
        return NULL;
    json_t *const forms = json_array();
    sqlite3_stmt *const row =
        database_query(db,
                       "WITH RECURSIVE forms (text) AS (SELECT min(form) FROM form_jobs UNION ALL"
                       " SELECT (SELECT min(form) FROM form_jobs WHERE form > text) FROM forms"
                       " WHERE text NOT NULL) SELECT text FROM forms WHERE text NOT NULL",
                       NULL);
    while (database_next(db, row))
        complete &= !json_array_append_new(forms, json_string(sql_column_text(row, 0)));
    return finish(store, db, forms, complete, err);
}

static json_t *read_measurements(struct database *db, int64_t job)
{
    json_t *const measurements = json_object();
    sqlite3_stmt *const row = database_query(db,
                                             "SELECT key, per_snippet, low, high FROM measurements "
                                             "WHERE job = ? AND per_snippet NOT NULL",
                                             SQL_VALUES(sql_integer(job)));

    while (database_next(db, row))
        json_object_set_new(measurements, sql_column_text(row, 0),
                            json_pack("{sf sf sf}", "value", sqlite3_column_double(row, 1), "low",
                                      sqlite3_column_double(row, 2), "high",
                                      sqlite3_column_double(row, 3)));
    return measurements;
}

/* Takes over rest. The code, which is most of a result, is left out. */
static json_t *add_details(struct database *db, int64_t job, json_t *rest)
{
    sqlite3_stmt *const part = database_query(
        db,
        "SELECT member, json FROM parts JOIN contents ON id = content WHERE job = ?"
        " AND object = 'result' AND member IN ('latency', 'inverse_throughput', 'unavailable')",
        SQL_VALUES(sql_integer(job)));

    while (database_next(db, part))
        json_object_set_new(rest, sql_column_text(part, 0),
                            bulk_json_load_text(sql_column_text(part, 1), 0));
    return rest;
}

static json_t *read_job(struct database *db, int64_t job)
{
    enum { ID, HOSTNAME, CPU_MODEL, STABLE, ERROR, DETAILS };
    sqlite3_stmt *const row =
        database_row(db,
                     "SELECT jobs.id, hostname, cpu_model, stable, error, ifnull(details, '{}')"
                     " FROM jobs JOIN hosts ON hosts.id = host WHERE ended = ?",
                     SQL_VALUES(sql_integer(job)));

    if (!row)
        return NULL;
    return json_pack("{ss ss? ss? sb so* so so}", "id", sql_column_text(row, ID), "host",
                     sql_column_text(row, HOSTNAME), "cpu_model", sql_column_text(row, CPU_MODEL),
                     "stable", sqlite3_column_int(row, STABLE), "error",
                     bulk_json_load_text(sql_column_text(row, ERROR), 0), "measurements",
                     read_measurements(db, job), "details",
                     add_details(db, job, bulk_json_load_text(sql_column_text(row, DETAILS), 0)));
}

json_t *store_read_form(struct store *store, const char *form, const struct table_source *source,
                        struct error *err)
{
    static const char of_batch[] =
        "SELECT max(job) AS newest FROM form_jobs INDEXED BY form_jobs_by_batch WHERE form = ?1"
        " AND batch = ?3 AND hostname = ifnull(?2, hostname) GROUP BY hostname, outcome"
        " ORDER BY hostname, newest DESC";
    static const char newest[] =
        "WITH RECURSIVE names (name) AS (SELECT ifnull(?2, min(hostname)) FROM form_jobs"
        " WHERE form = ?1 UNION ALL SELECT (SELECT min(hostname) FROM form_jobs WHERE form = ?1"
        " AND hostname > name) FROM names WHERE name NOT NULL AND ?2 IS NULL)"
        " SELECT (SELECT max(job) FROM form_jobs WHERE form = ?1 AND hostname = name"
        " AND outcome = column1) AS newest FROM names,"
        " (VALUES ('cycles'), ('latency'), ('inverse_throughput'), ('uops'), ('failed'))"
        " ORDER BY name, newest DESC";
    struct database *const db = store_borrow_reader(store, err);
    bool complete = true;

    if (!db)
        return NULL;
    json_t *const jobs = json_array();
    sqlite3_stmt *const row = database_query(
        db, source->batch ? of_batch : newest,
        SQL_VALUES(sql_text(form), sql_text(source->hostname), sql_text(source->batch)));
    while (database_next(db, row))
        if (sqlite3_column_type(row, 0) != SQLITE_NULL)
            complete &= !json_array_append_new(jobs, read_job(db, sqlite3_column_int64(row, 0)));
    return finish(store, db, jobs, complete, err);
}

bool store_check_source(struct store *store, const struct table_source *source, struct error *err)
{
    struct batch_progress progress;

    if (source->batch && !store_read_batch(store, source->batch, &progress, err))
        return false;
    if (!source->hostname)
        return true;
    struct database *const db = store_borrow_reader(store, err);
    if (!db)
        return false;
    sqlite3_stmt *const row =
        database_row(db, "SELECT max(hostname = ?), group_concat(DISTINCT hostname) FROM hosts",
                     SQL_VALUES(sql_text(source->hostname)));
    const bool known = row && (sqlite3_column_int(row, 0) ||
                               error_set(err, ERROR_NOT_FOUND,
                                         "no host is called \"%.80s\"; those with results are %s",
                                         source->hostname, sql_column_text(row, 1)));
    return store_return_reader(store, db, err) && known;
}
