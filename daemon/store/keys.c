#include "daemon/store/keys.h"

#include <stdlib.h>

#include "daemon/store/clock.h"
#include "daemon/store/internal.h"
#include "daemon/store/text.h"

struct key_row {
    const struct origin *origin;
    const struct job_ref *work; /* or a reply */
    char *reply;
    unsigned status;
};

static int64_t oldest_valid_us(void)
{
    return clock_now_us(CLOCK_REALTIME) - US_PER_SECOND * 3600 * LIMIT_KEY_HOURS;
}

static void insert_row(struct database *db, void *context)
{
    const struct key_row *const row = context;
    const struct job_ref *const work = row->work;

    database_run(db, "DELETE FROM idempotency_keys WHERE created < ?",
                 SQL_VALUES(sql_integer(oldest_valid_us())));
    database_run(db, "INSERT OR REPLACE INTO idempotency_keys VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                 SQL_VALUES(sql_text(row->origin->submitter), sql_text(row->origin->key),
                            sql_integer(clock_now_us(CLOCK_REALTIME)),
                            sql_text(row->origin->fingerprint),
                            work ? sql_text(work->submission) : sql_null(),
                            work ? sql_integer(work->position) : sql_null(),
                            sql_integer_if(!work, row->status), sql_text(row->reply)));
}

void store_insert_key(struct database *db, const struct origin *origin, const struct job_ref *work)
{
    if (origin->key[0])
        insert_row(db, &(struct key_row){.origin = origin, .work = work});
}

bool store_find_key(struct store *store, const struct origin *origin, struct key_use *out,
                    struct error *err)
{
    enum { FINGERPRINT, SUBMISSION, POSITION, STATUS, REPLY };
    struct database *const db = store_borrow_reader(store, err);
    bool ok = true;

    if (!db)
        return false;
    sqlite3_stmt *const row =
        database_row(db,
                     "SELECT fingerprint, submission, position, status, reply FROM idempotency_keys"
                     " WHERE submitter = ? AND key = ? AND created >= ?",
                     SQL_VALUES(sql_text(origin->submitter), sql_text(origin->key),
                                sql_integer(oldest_valid_us())));
    if (row)
        snprintf(out->fingerprint, sizeof out->fingerprint, "%s",
                 sql_column_text(row, FINGERPRINT));
    if (row && sql_column_text(row, SUBMISSION)) {
        out->work = id_ref(sql_column_text(row, SUBMISSION), sqlite3_column_int(row, POSITION));
    } else if (row) {
        out->status = (unsigned)sqlite3_column_int(row, STATUS);
        out->reply = json_loads(sql_column_text(row, REPLY), 0, NULL);
        ok = out->reply || error_out_of_memory(err);
    }
    return store_return_reader(store, db, err) && ok;
}

bool store_keep_reply(struct store *store, const struct origin *origin, unsigned status,
                      const json_t *reply, struct error *err)
{
    struct key_use stored = {0};
    const bool searched = store_find_key(store, origin, &stored, err);

    json_decref(stored.reply);
    if (!searched || stored.fingerprint[0])
        return searched;

    struct key_row row = {
        .origin = origin, .reply = json_dumps(reply, TEXT_EXACT), .status = status};
    const bool ok = row.reply ? writer_run(store_writer(store), insert_row, &row, err)
                              : error_out_of_memory(err);
    free(row.reply);
    return ok;
}
