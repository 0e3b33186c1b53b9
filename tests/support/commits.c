#include "tests/support/commits.h"

#include <sqlite3.h>

#include "proto/macros.h"
#include "tests/support/require.h"

/* Takes over sql. */
static void execute(sqlite3 *db, char *sql)
{
    REQUIRE(sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK, "%s", sqlite3_errmsg(db));
    sqlite3_free(sql);
}

void commits_copy(const char *database, int commits)
{
    static const char *const tables[] = {"parts", "measurements", "samples", "validation"};
    sqlite3 *db = NULL;

    REQUIRE(sqlite3_open(database, &db) == SQLITE_OK, "cannot open %s", database);
    execute(db, sqlite3_mprintf("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                                "PRAGMA cache_size = -200000; PRAGMA temp_store = MEMORY; BEGIN;"
                                "CREATE TEMP TABLE next_jobs AS SELECT * FROM jobs;"
                                "CREATE TEMP TABLE next_batches AS SELECT * FROM batches"));
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        execute(db, sqlite3_mprintf("CREATE TEMP TABLE next_%s AS SELECT * FROM %s", tables[i],
                                    tables[i]));
    for (int commit = 1; commit < commits; commit++) {
        execute(db, sqlite3_mprintf(
                        "UPDATE next_batches SET id = 'f%027x';"
                        "INSERT INTO batches SELECT * FROM next_batches;"
                        "UPDATE next_jobs SET ended = ended + 60000000, batch = 'f%027x',"
                        " id = 'f%027x-' || position, labels = json_set(labels, '$.commit', '%d');"
                        "INSERT INTO jobs SELECT * FROM next_jobs",
                        commit, commit, commit, commit));
        for (size_t i = 0; i < COUNT_OF(tables); i++)
            execute(db, sqlite3_mprintf("UPDATE next_%s SET job = job + 60000000;"
                                        "INSERT INTO %s SELECT * FROM next_%s",
                                        tables[i], tables[i], tables[i]));
    }
    execute(db, sqlite3_mprintf("COMMIT"));
    sqlite3_close(db);
}
