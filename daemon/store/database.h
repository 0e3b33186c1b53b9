/* One SQLite connection with its prepared statements, for one thread at a time. The first failure
 * sticks: later calls do nothing, and database_finish reports it. */
#pragma once

#include <sqlite3.h>
#include <string.h>

#include "proto/error.h"

struct database;

struct sql_value {
    enum { SQL_END, SQL_NULL, SQL_INTEGER, SQL_REAL, SQL_TEXT } type;
    int64_t integer;
    double real;
    const char *text; /* not copied: it must last until database_finish */
    size_t size;
};

#define SQL_VALUES(...) ((const struct sql_value[]){__VA_ARGS__, {.type = SQL_END}})

static inline struct sql_value sql_null(void)
{
    return (struct sql_value){.type = SQL_NULL};
}

static inline struct sql_value sql_integer(int64_t integer)
{
    return (struct sql_value){.type = SQL_INTEGER, .integer = integer};
}

static inline struct sql_value sql_integer_if(bool present, int64_t integer)
{
    return present ? sql_integer(integer) : sql_null();
}

/* NAN is stored as NULL. */
static inline struct sql_value sql_real(double real)
{
    return (struct sql_value){.type = SQL_REAL, .real = real};
}

static inline struct sql_value sql_span(const char *text, size_t size)
{
    return (struct sql_value){.type = SQL_TEXT, .text = text, .size = size};
}

static inline struct sql_value sql_text(const char *text)
{
    return text ? sql_span(text, strlen(text)) : sql_null();
}

/* "" is stored as NULL. */
static inline struct sql_value sql_text_if_any(const char *text)
{
    return sql_text(*text ? text : NULL);
}

/* NULL for SQL's NULL. Lasts until the statement moves on. */
static inline const char *sql_column_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

/* On failure returns NULL and fills err. */
struct database *database_open(const char *path, bool writable, struct error *err);

/* Accepts NULL. */
void database_close(struct database *db);

/* Binds values, which may be NULL or more than sql uses. The statement is kept under the address
 * of sql, which must therefore be a constant. */
sqlite3_stmt *database_query(struct database *db, const char *sql, const struct sql_value *values);

/* For SQL that was put together at run time. Lasts until the next such call. */
sqlite3_stmt *database_query_once(struct database *db, const char *sql,
                                  const struct sql_value *values);

/* Moves to the next row. False at the end, and on failure. */
bool database_next(struct database *db, sqlite3_stmt *statement);

/* database_query, moved to its first row; NULL if there is none. */
sqlite3_stmt *database_row(struct database *db, const char *sql, const struct sql_value *values);

/* The first column of the first row; 0 if there is none. */
int64_t database_integer(struct database *db, const char *sql, const struct sql_value *values);

/* Runs a statement that gives no rows. After an INSERT, returns the new row's id. */
int64_t database_run(struct database *db, const char *sql, const struct sql_value *values);

/* Runs any number of statements, and keeps none. */
void database_script(struct database *db, const char *sql);

/* While a statement runs, gave_up is asked now and then, and fails it by returning true. */
void database_watch(struct database *db, bool (*gave_up)(void *context), void *context);

/* For the one connection that writes: it checkpoints, and waits briefly for readers if it must. */
void database_keep_log_short(struct database *db);

/* Ends all queries. After a failure, also rolls back, fills err and returns false; the connection
 * is then as new. */
bool database_finish(struct database *db, struct error *err);
