#include "daemon/store/database.h"

#include <stdlib.h>

#include "daemon/store/courtesy.h"

enum { MAX_STATEMENTS = 96, BUSY_TIMEOUT_MS = 2000, WATCHED_STEPS = 1000 };

enum { CHECKPOINT_PAGES = 2000, READERS_WAIT_MS = 100 };

struct database {
    sqlite3 *connection;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } kept[MAX_STATEMENTS];
    size_t kept_count;
    sqlite3_stmt *once;
    struct error failure;
    bool (*gave_up)(void *context);
    void *watcher;
    struct courtesy courtesy;
    int overlong_log_pages;
};

static bool check(struct database *db, int status)
{
    if (status != SQLITE_OK && !db->failure.code)
        error_set(&db->failure, ERROR_STORAGE, "database: %s", sqlite3_errmsg(db->connection));
    return status == SQLITE_OK;
}

struct database *database_open(const char *path, bool writable, struct error *err)
{
    struct database *const db = calloc(1, sizeof *db);
    const int access = writable ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY;

    if (!db) {
        error_out_of_memory(err);
        return NULL;
    }
    if (!check(db, sqlite3_open_v2(path, &db->connection, access | SQLITE_OPEN_NOMUTEX, NULL))) {
        *err = db->failure;
        database_close(db);
        return NULL;
    }
    sqlite3_busy_timeout(db->connection, BUSY_TIMEOUT_MS);
    return db;
}

void database_close(struct database *db)
{
    if (!db)
        return;
    for (size_t i = 0; i < db->kept_count; i++)
        sqlite3_finalize(db->kept[i].statement);
    sqlite3_finalize(db->once);
    sqlite3_close(db->connection);
    free(db);
}

static int bind_value(sqlite3_stmt *statement, int index, const struct sql_value *value)
{
    switch (value->type) {
    case SQL_INTEGER:
        return sqlite3_bind_int64(statement, index, value->integer);
    case SQL_REAL:
        return sqlite3_bind_double(statement, index, value->real);
    case SQL_TEXT:
        return sqlite3_bind_text64(statement, index, value->text, value->size, SQLITE_STATIC,
                                   SQLITE_UTF8);
    default:
        return sqlite3_bind_null(statement, index);
    }
}

static sqlite3_stmt *bind_values(struct database *db, sqlite3_stmt *statement,
                                 const struct sql_value *values)
{
    const int count = values ? sqlite3_bind_parameter_count(statement) : 0;

    for (int i = 0; i < count && values[i].type != SQL_END; i++)
        if (!check(db, bind_value(statement, i + 1, &values[i])))
            return NULL;
    return statement;
}

sqlite3_stmt *database_query(struct database *db, const char *sql, const struct sql_value *values)
{
    size_t i = 0;

    if (db->failure.code)
        return NULL;
    while (i < db->kept_count && db->kept[i].sql != sql)
        i++;
    if (i == MAX_STATEMENTS) {
        error_set(&db->failure, ERROR_INTERNAL, "too many prepared statements");
        return NULL;
    }
    if (i == db->kept_count) {
        if (!check(db, sqlite3_prepare_v3(db->connection, sql, -1, SQLITE_PREPARE_PERSISTENT,
                                          &db->kept[i].statement, NULL)))
            return NULL;
        db->kept[db->kept_count++].sql = sql;
    }
    sqlite3_reset(db->kept[i].statement);
    return bind_values(db, db->kept[i].statement, values);
}

sqlite3_stmt *database_query_once(struct database *db, const char *sql,
                                  const struct sql_value *values)
{
    sqlite3_finalize(db->once);
    db->once = NULL;
    if (db->failure.code ||
        !check(db, sqlite3_prepare_v2(db->connection, sql, -1, &db->once, NULL)))
        return NULL;
    return bind_values(db, db->once, values);
}

bool database_next(struct database *db, sqlite3_stmt *statement)
{
    if (db->failure.code)
        return false;
    const int status = sqlite3_step(statement);
    if (status != SQLITE_ROW && status != SQLITE_DONE)
        check(db, status);
    return status == SQLITE_ROW;
}

sqlite3_stmt *database_row(struct database *db, const char *sql, const struct sql_value *values)
{
    sqlite3_stmt *const statement = database_query(db, sql, values);

    return database_next(db, statement) ? statement : NULL;
}

int64_t database_integer(struct database *db, const char *sql, const struct sql_value *values)
{
    sqlite3_stmt *const row = database_row(db, sql, values);
    const int64_t integer = row ? sqlite3_column_int64(row, 0) : 0;

    sqlite3_reset(row);
    return integer;
}

int64_t database_run(struct database *db, const char *sql, const struct sql_value *values)
{
    database_row(db, sql, values);
    return sqlite3_last_insert_rowid(db->connection);
}

void database_script(struct database *db, const char *sql)
{
    if (!db->failure.code)
        check(db, sqlite3_exec(db->connection, sql, NULL, NULL, NULL));
}

static int ask_watcher(void *context)
{
    struct database *const db = context;

    courtesy_give_way(&db->courtesy);
    return db->gave_up(db->watcher);
}

void database_watch(struct database *db, bool (*gave_up)(void *context), void *context)
{
    db->gave_up = gave_up;
    db->watcher = context;
    sqlite3_progress_handler(db->connection, WATCHED_STEPS, ask_watcher, db);
}

/* The log starts over only at a moment when no reader uses it, which never comes by itself while
 * readers overlap. Waiting for a long one is in vain, so the next try is at twice the size. */
static int after_commit(void *context, sqlite3 *connection, const char *name, int log_pages)
{
    struct database *const db = context;

    if (log_pages < CHECKPOINT_PAGES) {
        db->overlong_log_pages = 2 * CHECKPOINT_PAGES;
    } else if (log_pages < db->overlong_log_pages) {
        sqlite3_wal_checkpoint_v2(connection, name, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
    } else {
        sqlite3_busy_timeout(connection, READERS_WAIT_MS);
        if (sqlite3_wal_checkpoint_v2(connection, name, SQLITE_CHECKPOINT_RESTART, NULL, NULL) !=
            SQLITE_OK)
            db->overlong_log_pages = 2 * log_pages;
        sqlite3_busy_timeout(connection, BUSY_TIMEOUT_MS);
    }
    return SQLITE_OK;
}

void database_keep_log_short(struct database *db)
{
    sqlite3_wal_hook(db->connection, after_commit, db);
}

bool database_finish(struct database *db, struct error *err)
{
    for (size_t i = 0; i < db->kept_count; i++)
        sqlite3_reset(db->kept[i].statement);
    sqlite3_reset(db->once);
    if (!db->failure.code)
        return true;
    if (!sqlite3_get_autocommit(db->connection))
        sqlite3_exec(db->connection, "ROLLBACK", NULL, NULL, NULL);
    *err = db->failure;
    db->failure.code = ERROR_NONE;
    return false;
}
