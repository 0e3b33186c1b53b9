#include "daemon/store/roster.h"

#include <stdlib.h>

#include "daemon/store/internal.h"

struct roster {
    struct database *db;
    struct roster_rules rules;
    int64_t failed, unstable;
    sqlite3_stmt *reading;
    struct roster_entry entry;
};

struct roster *roster_create(struct roster_rules rules, struct error *err)
{
    struct roster *const roster = malloc(sizeof *roster);

    if (!roster) {
        error_out_of_memory(err);
        return NULL;
    }
    *roster = (struct roster){
        .db = database_open("", true, err), .rules = rules, .entry = {.family = -1}};
    if (roster->db) {
        /* The transaction is never committed, so pages reach the file only if the cache is full.
         * A column that is joined to an id needs its type, or SQLite cannot use its index. */
        database_script(
            roster->db,
            "PRAGMA journal_mode = OFF; BEGIN;"
            "CREATE TABLE names (id INTEGER PRIMARY KEY, name UNIQUE, mode, cpu, inputs);"
            "CREATE TABLE variants (id INTEGER PRIMARY KEY, name INTEGER, mode, cpu, inputs,"
            " jobs, UNIQUE (name, mode, cpu, inputs));"
            "CREATE TABLE members (variant INTEGER, repetition, job,"
            " PRIMARY KEY (variant, repetition)) WITHOUT ROWID;"
            "CREATE TABLE titles (title PRIMARY KEY, claims) WITHOUT ROWID");
        if (database_finish(roster->db, err))
            return roster;
    }
    roster_destroy(roster);
    return NULL;
}

void roster_destroy(struct roster *roster)
{
    if (roster)
        database_close(roster->db);
    free(roster);
}

enum { JOB_NAME, JOB_MODE, JOB_CPU, JOB_INPUTS, JOB_FAILED, JOB_UNSTABLE };

/* Counts the job if it is not. */
static bool check_usable(struct roster *roster, sqlite3_stmt *job)
{
    const bool failed = sqlite3_column_int(job, JOB_FAILED);
    const bool unstable = sqlite3_column_int(job, JOB_UNSTABLE) && !roster->rules.keep_unstable;

    roster->failed += failed;
    roster->unstable += unstable;
    return !failed && !unstable;
}

static void add_row(struct roster *roster, const char *id, sqlite3_stmt *job)
{
    struct sql_value values[JOB_INPUTS + 2] = {0};

    for (int i = JOB_NAME; i <= JOB_INPUTS; i++)
        values[i] = sql_text(sql_column_text(job, i));
    values[JOB_NAME] = sql_integer(
        database_integer(roster->db,
                         "INSERT INTO names VALUES (NULL, ?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET"
                         " mode = iif(mode = ?2, mode, NULL), cpu = iif(cpu = ?3, cpu, NULL),"
                         " inputs = iif(inputs = ?4, inputs, NULL) RETURNING id",
                         values));

    if (roster->rules.repetitions && !check_usable(roster, job))
        return;

    sqlite3_stmt *const variant =
        database_row(roster->db,
                     "INSERT INTO variants VALUES (NULL, ?, ?, ?, ?, 1)"
                     " ON CONFLICT DO UPDATE SET jobs = jobs + 1 RETURNING id, jobs - 1",
                     values);
    if (variant && (roster->rules.repetitions ||
                    (sqlite3_column_int64(variant, 1) == 0 && check_usable(roster, job))))
        database_run(roster->db, "INSERT INTO members VALUES (?, ?, ?)",
                     SQL_VALUES(sql_integer(sqlite3_column_int64(variant, 0)),
                                sql_integer(sqlite3_column_int64(variant, 1)), sql_text(id)));
}

bool roster_add(struct roster *roster, struct store *store, const struct job_ref *ref,
                struct error *err)
{
    struct database *const reader = store_borrow_reader(store, err);
    char id[JOB_ID_SIZE];

    if (!reader)
        return false;
    id_format(ref, id);

    sqlite3_stmt *const job =
        database_row(reader,
                     "SELECT name, mode, ifnull(cpu_model, '') || ifnull(' ' || core_type, ''),"
                     " ifnull(inputs, ''),"
                     " state <> 'done', state = 'done' AND NOT stable AND clock <> 'imported'"
                     " FROM jobs JOIN hosts ON hosts.id = host WHERE jobs.id = ?",
                     SQL_VALUES(sql_text(id)));
    if (job)
        add_row(roster, id, job);
    const bool added = database_finish(roster->db, err);
    return store_return_reader(store, reader, err) && added;
}

void roster_count_faults(const struct roster *roster, int64_t *failed, int64_t *unstable)
{
    *failed = roster->failed;
    *unstable = roster->unstable;
}

bool roster_next(struct roster *roster, const struct roster_entry **out, struct error *err)
{
    enum { JOB, NAME, MODE, CPU, INPUTS, FAMILY, REPETITION, REPETITIONS };
    struct roster_entry *const entry = &roster->entry;

    *out = NULL;
    if (!roster->reading)
        roster->reading = database_query(
            roster->db,
            "SELECT job, n.name, iif(n.mode IS NULL, v.mode, NULL), iif(n.cpu IS NULL, v.cpu, "
            "NULL),"
            " iif(n.inputs IS NULL, v.inputs, NULL), n.id - 1, repetition, jobs FROM variants v"
            " CROSS JOIN names n ON n.id = v.name CROSS JOIN members ON variant = v.id"
            " ORDER BY v.name, v.mode, v.cpu, v.inputs, repetition",
            NULL);

    sqlite3_stmt *const row = roster->reading;
    if (!database_next(roster->db, row))
        return database_finish(roster->db, err);
    const int64_t family = sqlite3_column_int64(row, FAMILY);
    const int64_t repetition = sqlite3_column_int64(row, REPETITION);
    *entry = (struct roster_entry){
        .name = sql_column_text(row, NAME),
        .mode = sql_column_text(row, MODE),
        .cpu = sql_column_text(row, CPU),
        .inputs = sql_column_text(row, INPUTS),
        .family = family,
        .variant = family == entry->family ? entry->variant + (repetition == 0) : 0,
        .repetition = repetition,
        .repetitions = sqlite3_column_int64(row, REPETITIONS),
    };
    id_parse_job(sql_column_text(row, JOB), &entry->ref);
    *out = entry;
    return true;
}

int64_t roster_claim(struct roster *roster, const char *title)
{
    char hash[HASH_TEXT_SIZE];

    hex_hash(title, strlen(title), hash);
    return database_integer(roster->db,
                            "INSERT INTO titles VALUES (?, 1)"
                            " ON CONFLICT DO UPDATE SET claims = claims + 1 RETURNING claims",
                            SQL_VALUES(sql_text(hash)));
}
