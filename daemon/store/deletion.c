#include "daemon/store/deletion.h"

#include "daemon/store/clock.h"
#include "daemon/store/internal.h"
#include "proto/macros.h"

/* A piece takes the writer a few milliseconds. */
enum { PIECE_JOBS = 200 };

struct piece {
    const struct job_ref *refs;
    size_t count;
    bool dry_run;
    const char *owner;
    size_t deleted, kept, foreign;
};

static void delete_piece(struct database *db, void *context)
{
    struct piece *const piece = context;
    char id[JOB_ID_SIZE];

    piece->deleted = piece->kept = piece->foreign = 0;
    for (size_t i = 0; i < piece->count; i++) {
        id_format(&piece->refs[i], id);
        sqlite3_stmt *const row =
            database_row(db,
                         "SELECT EXISTS (SELECT 1 FROM queue WHERE submission = batch)"
                         " OR EXISTS (SELECT 1 FROM comparison_queue WHERE base = ended)"
                         " OR EXISTS (SELECT 1 FROM comparison_queue WHERE head = ended),"
                         " ?2 NOT NULL AND submitter IS NOT ?2 FROM jobs WHERE id = ?1",
                         SQL_VALUES(sql_text(id), sql_text(piece->owner)));
        if (!row)
            continue;
        const bool keep = sqlite3_column_int(row, 0);
        const bool foreign = sqlite3_column_int(row, 1);
        sqlite3_reset(row);
        ++*(foreign ? &piece->foreign : keep ? &piece->kept : &piece->deleted);
        if (!foreign && !keep && !piece->dry_run)
            database_run(db, "DELETE FROM jobs WHERE id = ?", SQL_VALUES(sql_text(id)));
    }
}

static bool count_piece(struct store *store, struct piece *piece, struct error *err)
{
    struct database *const db = store_borrow_reader(store, err);

    if (!db)
        return false;
    delete_piece(db, piece);
    return store_return_reader(store, db, err);
}

bool store_delete_jobs(struct store *store, const struct job_ref *refs, size_t count,
                       struct deletion *deletion, struct error *err)
{
    struct piece piece = {
        .refs = refs, .count = count, .dry_run = deletion->dry_run, .owner = deletion->owner};

    if (!(piece.dry_run ? count_piece(store, &piece, err)
                        : writer_run(store_writer(store), delete_piece, &piece, err)))
        return false;
    deletion->deleted += piece.deleted;
    deletion->kept += piece.kept;
    deletion->foreign += piece.foreign;
    return true;
}

static struct result_filter ended_before(const struct result_filter *filter, int64_t time_us)
{
    struct result_filter narrowed = *filter;

    narrowed.until_us = MIN_OF(filter->until_us, time_us);
    return narrowed;
}

bool store_delete_results(struct store *store, const struct result_filter *filter,
                          struct deletion *deletion, struct error *err)
{
    const struct result_filter present = ended_before(filter, clock_now_us(CLOCK_REALTIME));
    struct job_page page = {0};

    do {
        if (!store_find_results(store, &present, page.next, LIMIT_PAGE_ITEMS, &page, err))
            return false;
        for (size_t i = 0; i < page.count; i += PIECE_JOBS) {
            if (deletion->gave_up(deletion->context))
                return error_set(err, ERROR_BUSY, "the deletion was cut short; ask again");
            if (!store_delete_jobs(store, page.refs + i, MIN_OF(page.count - i, PIECE_JOBS),
                                   deletion, err))
                return false;
        }
    } while (page.next);
    return true;
}

struct old_reports {
    int64_t before_us;
    bool more;
};

/* One comparison at a time, since it may have thousands of items. */
static void delete_reports(struct database *db, void *context)
{
    struct old_reports *const reports = context;
    const struct sql_value *const before = SQL_VALUES(sql_integer(reports->before_us));
    sqlite3_stmt *const row =
        database_row(db,
                     "SELECT id FROM comparisons WHERE submitted < ?"
                     " AND NOT EXISTS (SELECT 1 FROM comparison_queue WHERE comparison = id)",
                     before);

    reports->more = row != NULL;
    if (!row) {
        database_run(db, "DELETE FROM batches WHERE total = 0 AND submitted < ?", before);
        return;
    }
    const struct job_ref ref = id_ref(sql_column_text(row, 0), POSITION_WHOLE_BATCH);
    const struct sql_value *const id = SQL_VALUES(sql_text(ref.submission));
    sqlite3_reset(row);
    database_run(db, "DELETE FROM comparison_items WHERE comparison = ?", id);
    database_run(db, "DELETE FROM comparisons WHERE id = ?", id);
}

bool store_delete_reports(struct store *store, int64_t before_us, const struct deletion *deletion,
                          struct error *err)
{
    struct old_reports reports = {.before_us = before_us, .more = true};

    while (reports.more && !deletion->gave_up(deletion->context))
        if (!writer_run(store_writer(store), delete_reports, &reports, err))
            return false;
    return true;
}

bool store_matches_all(struct store *store, const struct result_filter *filter, bool *out,
                       struct error *err)
{
    const int64_t now_us = clock_now_us(CLOCK_REALTIME);
    const struct result_filter present = ended_before(filter, now_us);
    struct job_page page = {0};
    int64_t matches = 0;

    /* A job's time is taken before its commit: both counts must see those under way. */
    if (!writer_run(store_writer(store), delete_piece, &(struct piece){0}, err))
        return false;
    do {
        if (!store_find_results(store, &present, page.next, LIMIT_PAGE_ITEMS, &page, err))
            return false;
        matches += (int64_t)page.count;
    } while (page.next);

    struct database *const db = store_borrow_reader(store, err);
    if (!db)
        return false;
    *out = matches && !database_integer(db, "SELECT 1 FROM jobs WHERE ended < ? LIMIT 1 OFFSET ?",
                                        SQL_VALUES(sql_integer(now_us), sql_integer(matches)));
    return store_return_reader(store, db, err);
}
