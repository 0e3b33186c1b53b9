#include "daemon/store/migrate.h"

#include <inttypes.h>
#include <stdio.h>

#include "proto/macros.h"

EMBED_FILE(migration_001, "schema/001_initial.sql");

/* user_version counts the migrations that a database has had. */
static const char *const migrations[] = {migration_001};

enum { APPLICATION_ID = 0x736e6970 /* "snip" */, SCHEMA_VERSION = COUNT_OF(migrations) };

bool migrate_check(struct database *db, struct error *err)
{
    const int64_t application = database_integer(db, "PRAGMA application_id", NULL);
    const int64_t version = database_integer(db, "PRAGMA user_version", NULL);
    const int64_t tables = database_integer(db, "SELECT count(*) FROM sqlite_schema", NULL);
    const bool is_new = application == 0 && version == 0 && tables == 0;

    if (!database_finish(db, err))
        return false;
    if (!is_new && (application != APPLICATION_ID || version < 0))
        return error_set(err, ERROR_STORAGE,
                         "this is another program's database; give --db another path");
    if (version > SCHEMA_VERSION)
        return error_set(err, ERROR_STORAGE,
                         "a newer snipbenchd wrote this database (schema %" PRId64
                         ", and this one knows %d); upgrade, or give --db another path",
                         version, SCHEMA_VERSION);
    return true;
}

bool migrate(struct database *db, struct error *err)
{
    const int64_t version = database_integer(db, "PRAGMA user_version", NULL);
    char stamp[96];

    if (!migrate_check(db, err))
        return false;
    database_script(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
    for (int next = (int)version; next < SCHEMA_VERSION; next++) {
        snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d",
                 APPLICATION_ID, next + 1);
        database_script(db, "BEGIN IMMEDIATE");
        database_script(db, migrations[next]);
        database_script(db, stamp);
        database_script(db, "COMMIT");
    }
    return database_finish(db, err);
}
