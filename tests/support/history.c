#include "tests/support/history.h"

#include <sqlite3.h>
#include <stdarg.h>

#include "tests/support/quoted_json.h"
#include "tests/support/require.h"

struct daemon history_daemon;

static void start(void)
{
    daemon_start(&history_daemon, ARGS("--cpus", api_one_cpu()));
}

static void stop(void)
{
    daemon_stop(&history_daemon);
}

void history_add_fixture(TCase *tests)
{
    tcase_add_checked_fixture(tests, start, stop);
}

void history_restart(int signal_number)
{
    daemon_signal(&history_daemon, signal_number);
    daemon_launch(&history_daemon, ARGS("--cpus", api_one_cpu()));
}

struct id history_run(const char *name, const char *commit, const char *fields)
{
    char *text = NULL;
    struct id id;

    REQUIRE(asprintf(&text, "{%s}", fields) > 0, "out of memory");
    json_t *const request = quoted_json(text);
    json_object_update_missing_new(request, json_pack("{ss s{}}", "name", name, "labels"));
    if (commit)
        json_object_set_new(json_object_get(request, "labels"), "commit", json_string(commit));

    json_t *const job = http_run_job_json(history_daemon.http, request);
    snprintf(id.text, sizeof id.text, "%s", json_text_at(job, "id"));
    json_decref(job);
    free(text);
    return id;
}

/* The daemon is idle meanwhile. */
void history_edit(const char *sql_format, ...)
{
    sqlite3 *db = NULL;
    va_list arguments;

    va_start(arguments, sql_format);
    char *const sql = sqlite3_vmprintf(sql_format, arguments);
    va_end(arguments);
    sqlite3_open(history_daemon.database, &db);
    sqlite3_busy_timeout(db, 10000);
    REQUIRE(sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK, "%s", sqlite3_errmsg(db));
    sqlite3_close(db);
    sqlite3_free(sql);
}

struct id history_plant(const char *name, const char *commit, double value)
{
    const struct id id = history_run(name, commit, HISTORY_FAST);

    history_edit("BEGIN; UPDATE jobs SET stable = 1 WHERE id = '%s';"
                 "UPDATE measurements SET per_snippet = %f, low = %f, high = %f"
                 " WHERE job = (SELECT ended FROM jobs WHERE id = '%s'); COMMIT",
                 id.text, value, value, value, id.text);
    return id;
}

void history_rehost(const struct id *job, const char *field, const char *value)
{
    history_edit("INSERT INTO hosts (hash, description) SELECT hex(randomblob(16)),"
                 " json_set(description, '$.%s', '%s') FROM hosts"
                 " WHERE id = (SELECT host FROM jobs WHERE id = '%s');"
                 "UPDATE jobs SET host = last_insert_rowid() WHERE id = '%s'",
                 field, value, job->text, job->text);
}
