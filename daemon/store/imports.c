#include "daemon/store/imports.h"

#include "daemon/store/internal.h"

struct import_write {
    const char *batch;
    const struct arrival *arrival;
    const struct imported_job *jobs;
    size_t count;
    int64_t total;
};

static void apply_import(struct database *db, void *context)
{
    struct import_write *const import = context;
    const struct sql_value *const batch =
        SQL_VALUES(sql_text(import->batch), sql_integer(import->arrival->submitted_us));

    import->total = database_integer(db, "SELECT total FROM batches WHERE id = ?", batch);
    for (const struct imported_job *job = import->jobs; job < import->jobs + import->count; job++) {
        if (database_integer(db, "SELECT 1 FROM imports WHERE hash = ?",
                             SQL_VALUES(sql_text(job->hash))))
            continue;
        database_run(db,
                     "INSERT INTO batches (id, submitted, total) VALUES (?, ?, 1)"
                     " ON CONFLICT DO UPDATE SET total = total + 1",
                     batch);

        const struct job_ref ref = id_ref(import->batch, (int32_t)import->total++);
        const int64_t key = store_insert_record(db, &ref, job->host, import->arrival, &job->record);
        database_run(db, "INSERT INTO imports VALUES (?, ?)",
                     SQL_VALUES(sql_integer(key), sql_text(job->hash)));
    }
}

bool store_import(struct store *store, const char *batch, const struct arrival *arrival,
                  const struct imported_job *jobs, size_t count, uint32_t *stored,
                  struct error *err)
{
    struct import_write import = {.batch = batch, .arrival = arrival, .jobs = jobs, .count = count};

    if (!writer_run(store_writer(store), apply_import, &import, err))
        return false;
    *stored = (uint32_t)import.total;
    return true;
}
