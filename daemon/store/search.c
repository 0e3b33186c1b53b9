/* Finds ended jobs. SQLite has no statistics of values, so the index to walk is chosen here, by
 * sampling how many jobs each filter lets through. */
#include "daemon/store/internal.h"

#include <stdlib.h>

#include "proto/macros.h"

enum { SAMPLED_ROWS = 5000, MOST_LEAPS = 1200 };

/* ?1 to ?11; then a key and a value for each label. */
enum { FIRST_LABEL_PARAMETER = 12, MAX_PARAMETERS = 11 + 2 * LIMIT_LABEL_FILTERS };
#define SINCE "?1"
#define UNTIL "?2"
#define ROWS "?3"
#define BATCH "?4"
#define FIRST_POSITION "?5"
#define NAME "?6"
#define MODE "?7"
#define HOSTNAME "?8"
#define STATE "?9"
#define STABLE "?10"
#define SUBMITTER "?11"

/* SQLite merges the two in order of time, if that is among the columns that are asked for. */
#define NAMED_JOBS                                                                                 \
    "(SELECT * FROM jobs INDEXED BY jobs_by_name WHERE name = " NAME " AND state <> 'cancelled'"   \
    " UNION ALL SELECT * FROM jobs INDEXED BY cancelled_jobs_by_name WHERE name = " NAME           \
    " AND state = 'cancelled') AS jobs"

/* Values from 0 on stand for the filter's labels. */
enum { WALK_TIME = -5, WALK_BATCH, WALK_NAME, WALK_SUBMITTER, WALK_KIND };

struct search {
    struct database *db;
    const struct result_filter *filter;
    struct sql_value values[MAX_PARAMETERS + 1];
};

static bool filters_kind(const struct result_filter *filter)
{
    return filter->state || filter->stability || filter->mode || filter->hostname;
}

/* With every_column, columns that are not filtered list all their values, for jobs_by_kind. */
static void add_kind(sqlite3_str *sql, const struct result_filter *filter, bool every_column)
{
    if (filter->state)
        sqlite3_str_appendall(sql, " AND state = " STATE);
    else if (every_column)
        sqlite3_str_appendall(sql, " AND state IN ('done', 'failed', 'cancelled')");
    if (filter->stability)
        sqlite3_str_appendall(sql, " AND stable = " STABLE " AND +state = 'done'");
    else if (every_column)
        sqlite3_str_appendall(sql, " AND stable IN (0, 1)");
    if (filter->mode) {
        sqlite3_str_appendall(sql, " AND mode = " MODE);
    } else if (every_column) {
        for (enum job_mode mode = MODE_CYCLES; mode <= MODE_DECODE; mode++)
            sqlite3_str_appendf(sql, "%s%Q", mode ? ", " : " AND mode IN (", job_mode_name(mode));
        sqlite3_str_appendall(sql, ")");
    }
    if (filter->hostname)
        sqlite3_str_appendall(sql,
                              " AND host IN (SELECT id FROM hosts WHERE hostname = " HOSTNAME ")");
    else if (every_column)
        sqlite3_str_appendall(sql, " AND host IN (SELECT id FROM hosts)");
}

/* The FROM clause, and the conditions that its index answers. */
static void add_walk_between(sqlite3_str *sql, const struct result_filter *filter, int walk,
                             bool join_jobs, const char *since, const char *until)
{
    const int parameter = FIRST_LABEL_PARAMETER + 2 * walk;

    if (walk >= 0) {
        sqlite3_str_appendf(sql,
                            " FROM labels %s WHERE key = ?%d AND value = ?%d"
                            " AND job >= %s AND job < %s",
                            join_jobs ? "CROSS JOIN jobs ON ended = job" : "", parameter,
                            parameter + 1, since, until);
        return;
    }
    if (walk == WALK_BATCH)
        sqlite3_str_appendall(sql, " FROM jobs INDEXED BY jobs_by_batch WHERE batch = " BATCH
                                   " AND position >= " FIRST_POSITION " AND");
    else if (walk == WALK_NAME)
        sqlite3_str_appendall(sql, " FROM " NAMED_JOBS " WHERE");
    else if (walk == WALK_SUBMITTER)
        sqlite3_str_appendall(
            sql, " FROM jobs INDEXED BY jobs_by_submitter WHERE submitter = " SUBMITTER " AND");
    else if (walk == WALK_KIND)
        sqlite3_str_appendall(sql, " FROM jobs INDEXED BY jobs_by_kind WHERE");
    else
        sqlite3_str_appendall(sql, " FROM jobs WHERE");
    sqlite3_str_appendf(sql, " ended >= %s AND ended < %s", since, until);
    if (walk == WALK_KIND)
        add_kind(sql, filter, true);
}

static void add_walk(sqlite3_str *sql, const struct result_filter *filter, int walk, bool join_jobs)
{
    add_walk_between(sql, filter, walk, join_jobs, SINCE, UNTIL);
}

/* Takes over sql. */
static sqlite3_stmt *prepare(struct search *search, sqlite3_str *sql)
{
    char *const text = sqlite3_str_finish(sql);
    sqlite3_stmt *const statement = database_query_once(search->db, text, search->values);

    sqlite3_free(text);
    return statement;
}

static int count_sample(struct search *search, int walk, int most)
{
    sqlite3_str *const sql = sqlite3_str_new(NULL);

    sqlite3_str_appendall(sql, "SELECT count(*) FROM (SELECT 1");
    add_walk(sql, search->filter, walk, false);
    sqlite3_str_appendf(sql, " LIMIT %d)", most);

    sqlite3_stmt *const row = prepare(search, sql);
    return database_next(search->db, row) ? sqlite3_column_int(row, 0) : most;
}

/* Moves one bound of time inwards, past stretches in which some filter matches nothing: each leap
 * goes to the farthest of the filters' next jobs, until they agree. Filters that alternate job by
 * job gain nothing. */
static void narrow(struct search *search, const int *walks, size_t count, bool upper)
{
    sqlite3_str *const sql = sqlite3_str_new(NULL);

    sqlite3_str_appendf(sql, "WITH RECURSIVE leaps(bound) AS (SELECT %s UNION SELECT %s(bound",
                        upper ? UNTIL : SINCE, upper ? "min" : "max");
    for (size_t i = 0; i < count; i++) {
        const char *const key = walks[i] >= 0 ? "job" : "ended";

        sqlite3_str_appendf(sql, ", ifnull(%d + (SELECT %s", upper, key);
        add_walk_between(sql, search->filter, walks[i], false, upper ? SINCE : "bound",
                         upper ? "bound" : UNTIL);
        sqlite3_str_appendf(sql, " ORDER BY %s %s LIMIT 1), %s)", key, upper ? "DESC" : "ASC",
                            upper ? SINCE : UNTIL);
    }
    sqlite3_str_appendf(sql, ") FROM leaps LIMIT %d) SELECT %s(bound) FROM leaps", MOST_LEAPS,
                        upper ? "min" : "max");

    sqlite3_stmt *const row = prepare(search, sql);
    if (database_next(search->db, row))
        search->values[upper ? 1 : 0] = sql_integer(sqlite3_column_int64(row, 0));
}

static int choose_walk(struct search *search)
{
    const struct result_filter *const filter = search->filter;
    int walks[4 + LIMIT_LABEL_FILTERS] = {WALK_TIME};
    size_t count = 0;

    /* First, since it wins ties: with a batch, any other walk is read to its end and sorted. */
    if (filter->batch)
        walks[count++] = WALK_BATCH;
    if (filter->name)
        walks[count++] = WALK_NAME;
    for (size_t i = 0; i < filter->label_count; i++)
        walks[count++] = (int)i;
    if (filter->submitter)
        walks[count++] = WALK_SUBMITTER;
    if (filters_kind(filter))
        walks[count++] = WALK_KIND;

    int best = walks[0];
    int fewest = SAMPLED_ROWS;
    for (size_t i = 0; count > 1 && i < count; i++) {
        const int rows = count_sample(search, walks[i], fewest);
        if (rows < fewest) {
            best = walks[i];
            fewest = rows;
        }
    }
    if (count > 1 && fewest == SAMPLED_ROWS && !filter->batch) {
        narrow(search, walks, count, true);
        narrow(search, walks, count, false);
    }
    return best;
}

/* One name's jobs lie far apart in a label's index, so that each would cost a page there. */
static void add_label_test(sqlite3_str *sql, int walk, int label)
{
    const int parameter = FIRST_LABEL_PARAMETER + 2 * label;
    const bool in_row = walk == WALK_NAME;

    sqlite3_str_appendf(
        sql, " AND EXISTS (SELECT 1 FROM %s other WHERE other.key = ?%d AND other.value = ?%d%s)",
        in_row ? "json_each(jobs.labels)" : "labels", parameter, parameter + 1,
        in_row ? "" : " AND other.job = ended");
}

static sqlite3_stmt *query_page(struct search *search, int walk, const char *columns)
{
    const struct result_filter *const filter = search->filter;
    const char *const order = filter->batch ? "position" : "ended DESC";
    sqlite3_str *const sql = sqlite3_str_new(NULL);

    /* Keys are cheaper to sort than rows. */
    const bool sorts = filter->batch || walk == WALK_KIND;
    sqlite3_str_appendf(sql, "SELECT %s%s", columns,
                        sorts ? " FROM jobs WHERE ended IN (SELECT ended" : "");
    add_walk(sql, filter, walk, true);
    if (filter->batch && walk != WALK_BATCH)
        sqlite3_str_appendall(sql, " AND +batch = " BATCH " AND position >= " FIRST_POSITION);
    if (filter->name && walk != WALK_NAME)
        sqlite3_str_appendall(sql, " AND name = " NAME);
    if (filter->submitter && walk != WALK_SUBMITTER)
        sqlite3_str_appendall(sql, " AND submitter = " SUBMITTER);
    if (walk != WALK_KIND)
        add_kind(sql, filter, false);
    for (int i = 0; i < (int)filter->label_count; i++)
        if (i != walk)
            add_label_test(sql, walk, i);
    sqlite3_str_appendf(sql, " ORDER BY %s LIMIT " ROWS,
                        walk >= 0 && !filter->batch ? "job DESC" : order);
    if (sorts)
        sqlite3_str_appendf(sql, ") ORDER BY %s", order);
    return prepare(search, sql);
}

sqlite3_stmt *store_search(struct database *db, const struct result_filter *filter, int64_t cursor,
                           size_t rows, const char *columns)
{
    const int64_t until_us =
        cursor && !filter->batch ? MIN_OF(cursor, filter->until_us) : filter->until_us;
    struct search search = {
        .db = db,
        .filter = filter,
        .values = {sql_integer(filter->since_us), sql_integer(until_us), sql_integer((int64_t)rows),
                   sql_text(filter->batch), sql_integer(cursor), sql_text(filter->name),
                   sql_text(filter->mode), sql_text(filter->hostname), sql_text(filter->state),
                   sql_integer(filter->stability == STABILITY_STABLE), sql_text(filter->submitter)},
    };

    for (size_t i = 0; i < filter->label_count; i++) {
        search.values[FIRST_LABEL_PARAMETER - 1 + 2 * i] = sql_text(filter->labels[i].key);
        search.values[FIRST_LABEL_PARAMETER + 2 * i] = sql_text(filter->labels[i].value);
    }
    return query_page(&search, choose_walk(&search), columns);
}

bool store_find_results(struct store *store, const struct result_filter *filter, int64_t cursor,
                        size_t limit, struct job_page *out, struct error *err)
{
    struct database *const db = store_borrow_reader(store, err);
    int64_t after_last = 0;

    if (!db)
        return false;
    out->count = 0;
    out->next = 0;

    /* An id, and the cursor that resumes after it. */
    sqlite3_stmt *const row = store_search(db, filter, cursor, limit + 1,
                                           filter->batch ? "id, position + 1" : "id, ended");
    while (database_next(db, row)) {
        if (out->count == limit)
            out->next = after_last;
        else if (id_parse_job(sql_column_text(row, 0), &out->refs[out->count]))
            out->count++;
        after_last = sqlite3_column_int64(row, 1);
    }
    return store_return_reader(store, db, err);
}
