/* Moves a job from the queue to the tables of ended jobs. */
#include "daemon/store/internal.h"

#include <math.h>
#include <stdlib.h>

#include "daemon/store/clock.h"
#include "daemon/store/record.h"

struct ending_write {
    struct write write;
    struct job_ref ref;
    int64_t host;
    struct record record;
    void (*on_stored)(void *context, const struct job_ref *ref);
    void *context;
};

/* The present time, or the first free microsecond after it. */
static int64_t next_key(struct database *db)
{
    int64_t key = clock_now_us(CLOCK_REALTIME);

    while (database_integer(db, "SELECT 1 FROM jobs WHERE ended = ?", SQL_VALUES(sql_integer(key))))
        key++;
    return key;
}

/* One without a key, unless the first has a value and is the only one that is judged. */
static struct record_measurement sole_judged(const struct record *record)
{
    bool sole = record->measurement_count && !isnan(record->measurements[0].per_snippet);

    for (size_t i = 1; sole && i < record->measurement_count; i++)
        sole = !store_is_judged(i, record->measurements[i].key);
    return sole ? record->measurements[0]
                : (struct record_measurement){.per_snippet = NAN, .low = NAN, .high = NAN};
}

static void insert_job(struct database *db, int64_t key, const struct arrival *arrival,
                       const struct job_ref *ref, int64_t host, const struct record *record)
{
    const bool in_batch = ref->position >= 0;
    const bool done = record->state == STATE_DONE;
    const struct record_measurement judged = sole_judged(record);
    char id[JOB_ID_SIZE];

    id_format(ref, id);
    /* OR FAIL spares SQLite a statement journal, which is a copy of each page, but only while no
     * SQL function is called. The whole transaction is rolled back anyway. */
    database_run(
        db,
        "INSERT OR FAIL INTO jobs (ended, id, batch, position, submitted, state, name, mode, host,"
        " stable, cpu, clock, code_hash, labels, error, request, details, start, submitter, inputs,"
        " judged_key, judged_value, judged_low, judged_high)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        SQL_VALUES(sql_integer(key), sql_text(id), sql_text(in_batch ? ref->submission : NULL),
                   sql_integer_if(in_batch, ref->position), sql_integer(arrival->submitted_us),
                   sql_text(store_state_name(record->state)), sql_text(record->name),
                   sql_text(job_mode_name(record->mode)), sql_integer(host),
                   sql_integer(record->stable),
                   sql_integer_if(done && record->cpu >= 0, record->cpu),
                   sql_text(done ? result_clock_name(record->clock) : NULL),
                   sql_text_if_any(record->code_hash), sql_text(record->labels),
                   sql_text(record->error), sql_text(record->request), sql_text(record->details),
                   sql_text(record->start), sql_text_if_any(arrival->submitter),
                   sql_text_if_any(record->inputs), sql_text(judged.key),
                   sql_real(judged.per_snippet), sql_real(judged.low), sql_real(judged.high)));
    if (in_batch)
        database_run(db,
                     "UPDATE OR FAIL batches SET done = done + ?, failed = failed + ?,"
                     " cancelled = cancelled + ? WHERE id = ?",
                     SQL_VALUES(sql_integer(done), sql_integer(record->state == STATE_FAILED),
                                sql_integer(record->state == STATE_CANCELLED),
                                sql_text(ref->submission)));
}

static void insert_parts(struct database *db, int64_t key, const struct record *record)
{
    for (size_t i = 0; i < record->part_count; i++) {
        const struct part *const part = &record->parts[i];
        const int64_t content = store_intern(db, part->hash, part->json, part->size);
        database_run(db, "INSERT INTO parts VALUES (?, ?, ?, ?)",
                     SQL_VALUES(sql_integer(key), sql_text(part->object), sql_text(part->member),
                                sql_integer(content)));
    }
}

static void insert_measurements(struct database *db, int64_t key, const struct record *record)
{
    for (size_t i = 0; i < record->measurement_count; i++) {
        const struct record_measurement *const row = &record->measurements[i];
        database_run(db, "INSERT INTO measurements VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                     SQL_VALUES(sql_integer(key), sql_integer((int64_t)i), sql_text(row->key),
                                sql_real(row->per_snippet), sql_real(row->per_instruction),
                                sql_real(row->low), sql_real(row->high),
                                sql_integer(row->sample_count)));
        if (row->samples)
            database_run(
                db, "INSERT INTO samples VALUES (?, ?, ?)",
                SQL_VALUES(sql_integer(key), sql_integer((int64_t)i), sql_text(row->samples)));
    }
}

static void insert_validation(struct database *db, int64_t key, const struct record *record)
{
    struct sql_value values[VALIDATION_COUNT + 4] = {
        [0] = sql_integer(key),
        [VALIDATION_COUNT + 1] = sql_integer(record->dropped),
        [VALIDATION_COUNT + 2] = sql_integer((int64_t)record->repetitions),
    };

    for (size_t i = 0; i < VALIDATION_COUNT; i++)
        values[i + 1] = sql_integer_if(record->validation[i] >= 0, record->validation[i]);
    database_run(db, "INSERT INTO validation VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                 values);
}

static void insert_form_job(struct database *db, int64_t key, const struct record *record)
{
    if (record->form[0] && record->state != STATE_CANCELLED)
        database_run(db,
                     "INSERT INTO form_jobs SELECT ended, ?, ifnull(hostname, ''),"
                     " iif(state = 'done', mode, state), batch"
                     " FROM jobs JOIN hosts ON hosts.id = host WHERE ended = ?",
                     SQL_VALUES(sql_text(record->form), sql_integer(key)));
}

int64_t store_insert_record(struct database *db, const struct job_ref *ref, int64_t host,
                            const struct arrival *arrival, const struct record *record)
{
    const int64_t key = next_key(db);

    insert_job(db, key, arrival, ref, host, record);
    insert_parts(db, key, record);
    insert_measurements(db, key, record);
    insert_form_job(db, key, record);
    if (record->state == STATE_DONE)
        insert_validation(db, key, record);
    return key;
}

static void apply_ending(struct database *db, void *context)
{
    const struct ending_write *const ending = context;
    const struct sql_value *const ref =
        SQL_VALUES(sql_text(ending->ref.submission), sql_integer(ending->ref.position));
    sqlite3_stmt *const queued = database_row(
        db,
        "SELECT submitted, ifnull(submitter, '') FROM queue WHERE submission = ? AND position = ?",
        ref);

    /* The job ran ahead of an insert that then failed, and was refused. */
    if (!queued)
        return;
    struct arrival arrival = {.submitted_us = sqlite3_column_int64(queued, 0)};
    snprintf(arrival.submitter, sizeof arrival.submitter, "%s", sql_column_text(queued, 1));
    sqlite3_reset(queued);

    database_run(db, "DELETE FROM queue WHERE submission = ? AND position = ?", ref);
    store_insert_record(db, &ending->ref, ending->host, &arrival, &ending->record);
}

static void release_ending(void *context, bool stored)
{
    struct ending_write *const ending = context;

    if (stored)
        ending->on_stored(ending->context, &ending->ref);
    record_free(&ending->record);
    free(ending);
}

bool store_end_job(struct store *store, const struct ending *ending, struct error *err)
{
    struct ending_write *const write = malloc(sizeof *write);

    if (!write)
        return error_out_of_memory(err);
    *write = (struct ending_write){
        .write = {.apply = apply_ending, .release = release_ending, .context = write},
        .ref = ending->ref,
        .host = ending->host,
        .on_stored = ending->on_stored,
        .context = ending->context,
    };
    if (!record_build(ending, &write->record)) {
        release_ending(write, false);
        return error_out_of_memory(err);
    }
    write->write.bytes = write->record.bytes;
    write->write.light = write->record.state == STATE_CANCELLED;
    writer_hand_over(store_writer(store), &write->write, ending->urgent);
    return true;
}
