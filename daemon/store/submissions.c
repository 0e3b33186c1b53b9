/* Jobs and batches on their way into the queue, and while they are in it. */
#include "daemon/store/internal.h"

#include <stdlib.h>

#include "daemon/store/clock.h"
#include "daemon/store/keys.h"
#include "daemon/store/text.h"
#include "proto/bulk_json.h"
#include "proto/defaults.h"

/* A piece of a batch takes the writer a few milliseconds. */
enum { PIECE_JOBS = 2000, PIECE_BYTES = 1 << 20 };

static void insert_entry(struct database *db, const struct origin *origin, const char *submission,
                         int64_t position, int64_t submitted_us, const struct batch_entry *entry)
{
    database_run(
        db,
        "INSERT INTO queue (submission, position, submitted, submitter, cpu, request, target)"
        " VALUES (?, ?, ?, nullif(?, ''), ?, ?, ?)",
        SQL_VALUES(sql_text(submission), sql_integer(position), sql_integer(submitted_us),
                   sql_text(origin->submitter), sql_integer(entry->cpu),
                   sql_span(entry->text, entry->size), sql_text(entry->target)));
}

struct admission {
    struct write write;
    const struct origin *origin;
    struct job_ref ref;
    int64_t submitted_us;
    int32_t cpu;
    const char *target;
    char *request;
};

static void insert_job(struct database *db, void *context)
{
    const struct admission *const job = context;
    const struct batch_entry entry = {job->request, (uint32_t)strlen(job->request), job->cpu,
                                      job->target};

    insert_entry(db, job->origin, job->ref.submission, job->ref.position, job->submitted_us,
                 &entry);
    store_insert_key(db, job->origin, &job->ref);
}

struct admission *store_begin_job(struct store *store, const struct origin *origin,
                                  const struct job_ref *ref, const struct job *job,
                                  const char *target, struct error *err)
{
    struct admission *const admission = malloc(sizeof *admission);
    char *const request = bulk_json_dump(job->json, TEXT_EXACT);

    if (!admission || !request) {
        free(admission);
        free(request);
        error_out_of_memory(err);
        return NULL;
    }
    *admission = (struct admission){.write = {.apply = insert_job, .context = admission},
                                    .origin = origin,
                                    .ref = *ref,
                                    .submitted_us = clock_now_us(CLOCK_REALTIME),
                                    .cpu = job->cpu,
                                    .target = target,
                                    .request = request};
    writer_begin(store_writer(store), &admission->write);
    return admission;
}

bool store_await_job(struct store *store, struct admission *admission, struct error *err)
{
    const bool ok = writer_await(store_writer(store), &admission->write, err);

    free(admission->request);
    free(admission);
    return ok;
}

struct piece {
    const struct origin *origin;
    const char *id;
    const struct batch *batch;
    char *defaults, *skipped;
    int64_t submitted_us;
    uint32_t first, end;
};

static void insert_batch(struct database *db, const struct piece *piece)
{
    char hash[HASH_TEXT_SIZE];
    int64_t defaults = 0;

    if (piece->defaults) {
        hex_hash(piece->defaults, strlen(piece->defaults), hash);
        defaults = store_intern(db, hash, piece->defaults, strlen(piece->defaults));
    }
    database_run(db, "INSERT INTO batches (id, submitted, defaults) VALUES (?, ?, ?)",
                 SQL_VALUES(sql_text(piece->id), sql_integer(piece->submitted_us),
                            sql_integer_if(defaults != 0, defaults)));
    if (piece->skipped)
        database_run(db, "INSERT INTO sweeps (batch, skipped) VALUES (?, ?)",
                     SQL_VALUES(sql_text(piece->id), sql_text(piece->skipped)));
}

static void insert_piece(struct database *db, void *context)
{
    const struct piece *const piece = context;

    if (piece->first == 0)
        insert_batch(db, piece);
    for (uint32_t i = piece->first; i < piece->end; i++)
        insert_entry(db, piece->origin, piece->id, i, piece->submitted_us,
                     &piece->batch->entries[i]);
    if (piece->end < piece->batch->count)
        return;

    const struct job_ref whole = id_ref(piece->id, POSITION_WHOLE_BATCH);
    database_run(db, "UPDATE batches SET total = ? WHERE id = ?",
                 SQL_VALUES(sql_integer(piece->end), sql_text(piece->id)));
    store_insert_key(db, piece->origin, &whole);
}

/* Takes one piece of a half-written batch out again, once writing works. */
struct retraction {
    struct write write;
    struct job_ref first;
};

static void retract_piece(struct database *db, void *context)
{
    const struct job_ref *const first = &((const struct retraction *)context)->first;
    const struct sql_value *const values = SQL_VALUES(
        sql_text(first->submission), sql_integer(first->position), sql_integer(PIECE_JOBS));

    database_run(db,
                 "DELETE FROM queue WHERE submission = ?1 AND position BETWEEN ?2 AND ?2 + ?3 - 1",
                 values);
    database_run(db,
                 "DELETE FROM batches"
                 " WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM queue WHERE submission = ?1)",
                 values);
}

static void free_retraction(void *context, bool stored)
{
    (void)stored;
    free(context);
}

/* What this misses goes at the next start. */
static void retract_batch(struct store *store, const char *id, uint32_t written)
{
    for (uint32_t first = 0; first < written; first += PIECE_JOBS) {
        struct retraction *const piece = malloc(sizeof *piece);
        if (!piece)
            return;
        *piece = (struct retraction){
            .write = {.apply = retract_piece, .release = free_retraction, .context = piece},
            .first = id_ref(id, (int32_t)first)};
        writer_hand_over(store_writer(store), &piece->write, true);
    }
}

bool store_add_batch(struct store *store, const struct origin *origin, const char *id,
                     const struct batch *batch, struct error *err)
{
    struct piece piece = {.origin = origin,
                          .id = id,
                          .batch = batch,
                          .defaults = bulk_json_dump(batch->defaults, TEXT_EXACT),
                          .skipped = json_dumps(batch->skipped, TEXT_EXACT),
                          .submitted_us = clock_now_us(CLOCK_REALTIME)};
    bool ok = ((piece.defaults || !batch->defaults) && (piece.skipped || !batch->skipped)) ||
              error_out_of_memory(err);

    for (bool more = true; ok && more; more = piece.end < batch->count) {
        piece.first = piece.end;
        for (size_t bytes = 0; piece.end < batch->count && bytes < PIECE_BYTES &&
                               piece.end - piece.first < PIECE_JOBS;)
            bytes += batch->entries[piece.end++].size;
        ok = writer_run(store_writer(store), insert_piece, &piece, err);
    }
    if (!ok)
        retract_batch(store, id, piece.first);
    free(piece.defaults);
    free(piece.skipped);
    return ok;
}

bool store_drop_partial_batches(struct store *store, struct error *err)
{
    struct database *const db = store_borrow_reader(store, err);

    if (!db)
        return false;
    sqlite3_stmt *const row = database_query_once(
        db,
        "SELECT id, (SELECT ifnull(max(position), 0) + 1 FROM queue WHERE submission = id)"
        " FROM batches WHERE total IS NULL",
        NULL);
    while (database_next(db, row))
        retract_batch(store, sql_column_text(row, 0), (uint32_t)sqlite3_column_int(row, 1));
    return store_return_reader(store, db, err);
}

bool store_scan_queue(struct store *store, queue_visitor *visit, void *context, struct error *err)
{
    struct database *const db = store_borrow_reader(store, err);
    bool ok = true;

    if (!db)
        return false;
    sqlite3_stmt *const row =
        database_query(db,
                       "SELECT submission, position, ifnull(total, 1), cpu, ifnull(submitter, ''), "
                       "target FROM queue"
                       " LEFT JOIN batches ON batches.id = submission"
                       " WHERE position BETWEEN -1 AND ifnull(total, 0) - 1 ORDER BY serial",
                       NULL);
    while (ok && database_next(db, row)) {
        const struct job_ref ref = id_ref(sql_column_text(row, 0), sqlite3_column_int(row, 1));
        ok = visit(context, &ref, (uint32_t)sqlite3_column_int(row, 2), sqlite3_column_int(row, 3),
                   sql_column_text(row, 5), sql_column_text(row, 4), err);
    }
    return store_return_reader(store, db, err) && ok;
}

static json_t *parse_request(const char *text, const char *defaults_text, struct error *err)
{
    json_t *request = bulk_json_load_text(text, 0);
    json_t *const defaults = bulk_json_load_text(defaults_text, 0);

    if (!request || (defaults_text && !defaults) || !defaults_apply(defaults, request)) {
        error_set(err, ERROR_STORAGE, "cannot read a queued job back");
        json_decref(request);
        request = NULL;
    }
    json_decref(defaults);
    return request;
}

/* Of the jobs that "each" has made, every one is for a single CPU model. */
static void narrow_wish(json_t *request, const char *target)
{
    const char *const model = target_name(target, TARGET_CPU);

    if (model && json_object_get(json_object_get(request, "on"), "each"))
        json_object_set_new(request, "on", json_pack("{ss}", "cpu", model));
}

json_t *store_load_request(struct store *store, const struct job_ref *ref, struct arrival *arrival,
                           struct error *err)
{
    struct database *const db = store_borrow_reader(store, err);
    json_t *request = NULL;

    if (!db)
        return NULL;
    sqlite3_stmt *const row = database_row(
        db,
        "SELECT request, contents.json, queue.submitted, ifnull(submitter, ''), target FROM queue"
        " LEFT JOIN batches ON batches.id = submission"
        " LEFT JOIN contents ON contents.id = defaults"
        " WHERE submission = ? AND position = ?",
        SQL_VALUES(sql_text(ref->submission), sql_integer(ref->position)));
    if (row)
        request = parse_request(sql_column_text(row, 0), sql_column_text(row, 1), err);
    else
        error_set(err, ERROR_NOT_FOUND, "the job is not in the queue");
    if (request)
        narrow_wish(request, sql_column_text(row, 4));
    if (row && arrival) {
        arrival->submitted_us = sqlite3_column_int64(row, 2);
        snprintf(arrival->submitter, sizeof arrival->submitter, "%s", sql_column_text(row, 3));
    }
    return store_return_json(store, db, request, err);
}

bool store_read_batch(struct store *store, const char *id, struct batch_progress *out,
                      struct error *err)
{
    struct database *const db = store_borrow_reader(store, err);

    if (!db)
        return false;
    sqlite3_stmt *const row = database_row(
        db,
        "SELECT total, done, failed, cancelled, done + failed + cancelled = total FROM batches"
        " WHERE id = ? AND total NOT NULL",
        SQL_VALUES(sql_text(id)));
    if (row)
        *out = (struct batch_progress){.total = (uint32_t)sqlite3_column_int(row, 0),
                                       .done = (uint32_t)sqlite3_column_int(row, 1),
                                       .failed = (uint32_t)sqlite3_column_int(row, 2),
                                       .cancelled = (uint32_t)sqlite3_column_int(row, 3),
                                       .ended = sqlite3_column_int(row, 4)};
    else
        error_set(err, ERROR_NOT_FOUND, "there is no batch %s", id);
    return store_return_reader(store, db, err) && row;
}

json_t *store_read_skipped(struct store *store, const char *id, struct error *err)
{
    struct database *const db = store_borrow_reader(store, err);

    if (!db)
        return NULL;
    sqlite3_stmt *const row =
        database_row(db, "SELECT skipped FROM sweeps WHERE batch = ?", SQL_VALUES(sql_text(id)));
    json_t *const skipped = row ? bulk_json_load_text(sql_column_text(row, 0), 0) : NULL;
    if (!row)
        error_set(err, ERROR_NOT_FOUND, "there is no sweep %s", id);
    else if (!skipped)
        error_set(err, ERROR_STORAGE, "cannot read a sweep back");
    return store_return_json(store, db, skipped, err);
}
