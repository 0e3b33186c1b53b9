#include "daemon/store/readings.h"

#include <math.h>
#include <stdlib.h>

#include "daemon/store/internal.h"
#include "proto/array.h"

enum { EARLIER_RESULTS = 5 };

#define READING_COLUMNS "ended, jobs.id, name, stable"

/* A virtual machine may give many generations one name. */
#define CPU_KIND "json_extract(description, '$.cpu_model', '$.family', '$.model', '$.core_type')"

enum { ENDED, ID, NAME, STABLE, SUBJECT, FORM };

struct loader {
    struct database *db;
    const struct reading_keys *keys;
    struct readings *out;
    json_t *subjects; /* the forms whose earlier results are loaded */
};

static void read_values(const struct loader *loader, int64_t job, struct reading *reading)
{
    sqlite3_stmt *const row = database_query(
        loader->db,
        "SELECT key, per_snippet, iif(key IN ('latency', 'inverse_throughput'), 'upper' = ifnull("
        " (SELECT json ->> 'bound' FROM parts JOIN contents ON id = content WHERE job = ?1"
        " AND object = 'result' AND member = key),"
        " (SELECT details -> key ->> 'bound' FROM jobs WHERE ended = ?1)), 0)"
        " FROM measurements WHERE job = ?1 AND per_snippet NOT NULL",
        SQL_VALUES(sql_integer(job)));

    for (uint32_t key = 0; key < LIMIT_ANALYSIS_KEYS; key++)
        reading->values[key] = NAN;
    while (database_next(loader->db, row)) {
        for (uint32_t key = 0; key < loader->keys->count; key++) {
            if (strcasecmp(sql_column_text(row, 0), loader->keys->names[key]) == 0) {
                reading->values[key] = sqlite3_column_double(row, 1);
                reading->bounds[key] = sqlite3_column_int(row, 2);
            }
        }
    }
}

static bool add_reading(const struct loader *loader, sqlite3_stmt *row, const char *subject,
                        bool earlier)
{
    struct readings *const out = loader->out;
    struct reading *const grown = array_make_room(out->items, out->count, sizeof *grown);

    if (!grown)
        return false;
    out->items = grown;

    struct reading *const reading = &out->items[out->count++];
    *reading = (struct reading){.name = strdup(sql_column_text(row, NAME)),
                                .earlier = earlier,
                                .stable = sqlite3_column_int(row, STABLE)};
    snprintf(reading->id, sizeof reading->id, "%s", sql_column_text(row, ID));
    memcpy(reading->subject, subject, sizeof reading->subject);
    read_values(loader, sqlite3_column_int64(row, ENDED), reading);
    return reading->name != NULL;
}

static bool add_earlier(const struct loader *loader, int64_t job, const char *subject)
{
    sqlite3_stmt *const row = database_query(
        loader->db,
        "WITH this AS MATERIALIZED (SELECT form, outcome, submitted, " CPU_KIND " AS kind"
        " FROM form_jobs JOIN jobs ON ended = job JOIN hosts ON hosts.id = host WHERE job = ?1),"
        " alike AS MATERIALIZED (SELECT id, hostname FROM hosts"
        " WHERE " CPU_KIND " = (SELECT kind FROM this))"
        " SELECT " READING_COLUMNS " FROM form_jobs CROSS JOIN jobs ON ended = job"
        " WHERE form = (SELECT form FROM this) AND hostname IN (SELECT hostname FROM alike)"
        " AND outcome = (SELECT outcome FROM this) AND job < (SELECT submitted FROM this)"
        " AND +stable AND +host IN (SELECT id FROM alike) ORDER BY job DESC LIMIT ?2",
        SQL_VALUES(sql_integer(job), sql_integer(EARLIER_RESULTS)));
    bool ok = !json_object_set_new(loader->subjects, subject, json_true());

    while (ok && database_next(loader->db, row))
        ok = add_reading(loader, row, subject, true);
    return ok;
}

bool store_load_readings(struct store *store, const char *batch, const struct reading_keys *keys,
                         struct readings *out, struct error *err)
{
    struct database *const db = store_borrow_reader(store, err);

    if (!db)
        return false;
    const struct loader loader = {db, keys, out, json_object()};
    sqlite3_stmt *const row =
        database_query(db,
                       "WITH kinds AS MATERIALIZED (SELECT id, " CPU_KIND " AS kind FROM hosts)"
                       " SELECT " READING_COLUMNS ", json_array(kind,"
                       " ifnull(form, json_array(code_hash, mode, inputs))), form"
                       " FROM jobs INDEXED BY jobs_by_batch CROSS JOIN kinds ON kinds.id = host"
                       " LEFT JOIN form_jobs ON job = ended WHERE jobs.batch = ? AND state = 'done'"
                       " ORDER BY position",
                       SQL_VALUES(sql_text(batch)));
    bool ok = true;

    while (ok && database_next(db, row)) {
        const char *const identity = sql_column_text(row, SUBJECT);
        char subject[HASH_TEXT_SIZE];

        hex_hash(identity, strlen(identity), subject);
        ok = add_reading(&loader, row, subject, false) &&
             (!sql_column_text(row, FORM) || json_object_get(loader.subjects, subject) ||
              add_earlier(&loader, sqlite3_column_int64(row, ENDED), subject));
    }
    json_decref(loader.subjects);
    return store_return_reader(store, db, err) && (ok || error_out_of_memory(err));
}

void readings_free(struct readings *readings)
{
    for (uint32_t i = 0; i < readings->count; i++)
        free(readings->items[i].name);
    free(readings->items);
    *readings = (struct readings){0};
}
