/* Comparisons that measure again. Their runs are never jobs, so no series or search sees them. */
#include <stdlib.h>

#include "daemon/store/clock.h"
#include "daemon/store/history.h"
#include "daemon/store/internal.h"
#include "daemon/store/keys.h"
#include "proto/array.h"

bool item_list_add(struct item_list *list, uint32_t benchmark, const char *verdict, char *json)
{
    struct stored_item *const grown =
        json ? array_make_room(list->items, list->count, sizeof *grown) : NULL;

    if (!grown) {
        free(json);
        return false;
    }
    list->items = grown;
    grown[list->count] = (struct stored_item){.benchmark = benchmark, .json = json};
    memcpy(grown[list->count++].verdict, verdict, strnlen(verdict, STORED_WORD_SIZE - 1));
    return true;
}

void item_list_free(struct item_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].json);
    free(list->items);
    *list = (struct item_list){0};
}

void comparison_free(struct comparison *comparison)
{
    free(comparison->label);
    free(comparison->base);
    free(comparison->head);
    for (uint32_t i = 0; comparison->orders && i < comparison->waiting; i++)
        json_decref(comparison->orders[i].host);
    free(comparison->orders);
    item_list_free(&comparison->items);
    *comparison = (struct comparison){0};
}

static void insert_items(struct database *db, const char *id, const struct item_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        database_run(db, "INSERT INTO comparison_items VALUES (?, ?, ?, ?, ?)",
                     SQL_VALUES(sql_text(id), sql_integer(list->items[i].benchmark),
                                sql_integer((int64_t)i), sql_text(list->items[i].verdict),
                                sql_text(list->items[i].json)));
}

struct comparison_write {
    const struct origin *origin;
    const struct job_ref *ref;
    const struct comparison *comparison;
};

static void insert_comparison(struct database *db, void *context)
{
    const struct comparison_write *const write = context;
    const struct comparison *const comparison = write->comparison;
    const char *const id = write->ref->submission;

    database_run(db, "INSERT INTO comparisons VALUES (?, ?, ?, ?, ?, ?, ?, 0)",
                 SQL_VALUES(sql_text(id), sql_integer(clock_now_us(CLOCK_REALTIME)),
                            sql_text(write->origin->submitter), sql_text(comparison->label),
                            sql_text(comparison->base), sql_text(comparison->head),
                            sql_integer(comparison->total)));
    store_insert_key(db, write->origin, write->ref);
    insert_items(db, id, &comparison->items);
    for (uint32_t i = 0; i < comparison->waiting; i++) {
        const struct pair_order *const order = &comparison->orders[i];

        database_run(db, "INSERT INTO comparison_queue VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                     SQL_VALUES(sql_text(id), sql_integer(i), sql_integer(order->benchmark),
                                sql_integer(order->base), sql_integer(order->head),
                                sql_real(order->tolerance.threshold),
                                sql_real(order->tolerance.absolute),
                                sql_integer(order->family_size), sql_text(order->target)));
    }
}

bool store_add_comparison(struct store *store, const struct origin *origin,
                          const struct job_ref *ref, const struct comparison *comparison,
                          struct error *err)
{
    return writer_run(store_writer(store), insert_comparison,
                      &(struct comparison_write){origin, ref, comparison}, err);
}

/* While row is open, the items are read from the same state of the database. */
static bool read_comparison(struct database *db, sqlite3_stmt *row, const char *id,
                            struct comparison *out)
{
    sqlite3_stmt *const item =
        database_query(db,
                       "SELECT benchmark, verdict, json FROM comparison_items"
                       " WHERE comparison = ? ORDER BY benchmark, position",
                       SQL_VALUES(sql_text(id)));

    *out = (struct comparison){.label = strdup(sql_column_text(row, 0)),
                               .base = strdup(sql_column_text(row, 1)),
                               .head = strdup(sql_column_text(row, 2)),
                               .total = (uint32_t)sqlite3_column_int(row, 3),
                               .cancelled = (uint32_t)sqlite3_column_int(row, 4),
                               .waiting = (uint32_t)sqlite3_column_int(row, 5)};
    while (database_next(db, item))
        if (!item_list_add(&out->items, (uint32_t)sqlite3_column_int(item, 0),
                           sql_column_text(item, 1), strdup(sql_column_text(item, 2))))
            return false;
    return out->label && out->base && out->head;
}

bool store_read_comparison(struct store *store, const char *id, struct comparison *out,
                           struct error *err)
{
    struct database *const db = store_borrow_reader(store, err);

    *out = (struct comparison){0};
    if (!db)
        return false;
    sqlite3_stmt *const row = database_row(
        db,
        "SELECT label, base, head, total, cancelled,"
        " (SELECT count(*) FROM comparison_queue WHERE comparison = id) FROM comparisons"
        " WHERE id = ?",
        SQL_VALUES(sql_text(id)));
    const bool ok = row ? read_comparison(db, row, id, out) || error_out_of_memory(err)
                        : error_set(err, ERROR_NOT_FOUND, "there is no comparison %s", id);
    return store_return_reader(store, db, err) && ok;
}

bool store_scan_pairs(struct store *store, queue_visitor *visit, void *context, struct error *err)
{
    struct database *const db = store_borrow_reader(store, err);
    bool ok = true;

    if (!db)
        return false;
    sqlite3_stmt *const row = database_query(db,
                                             "SELECT comparison, position, total, submitter, target"
                                             " FROM comparison_queue JOIN comparisons"
                                             " ON id = comparison ORDER BY comparison, position",
                                             NULL);
    while (ok && database_next(db, row)) {
        const struct job_ref ref = id_ref(sql_column_text(row, 0), sqlite3_column_int(row, 1));
        ok = visit(context, &ref, (uint32_t)sqlite3_column_int(row, 2), JOB_ANY_CPU,
                   sql_column_text(row, 4), sql_column_text(row, 3), err);
    }
    return store_return_reader(store, db, err) && ok;
}

bool store_load_pair(struct store *store, const struct job_ref *ref, struct pair_order *out,
                     struct error *err)
{
    struct database *const db = store_borrow_reader(store, err);

    if (!db)
        return false;
    sqlite3_stmt *const row =
        database_row(db,
                     "SELECT benchmark, base, head, threshold, absolute, family_size"
                     " FROM comparison_queue WHERE comparison = ? AND position = ?",
                     SQL_VALUES(sql_text(ref->submission), sql_integer(ref->position)));
    if (row)
        *out = (struct pair_order){
            .benchmark = (uint32_t)sqlite3_column_int(row, 0),
            .base = sqlite3_column_int64(row, 1),
            .head = sqlite3_column_int64(row, 2),
            .tolerance = {sqlite3_column_double(row, 3), sqlite3_column_double(row, 4)},
            .family_size = (uint32_t)sqlite3_column_int(row, 5)};
    else
        error_set(err, ERROR_NOT_FOUND, "the pair is not in the queue");
    return store_return_reader(store, db, err) && row;
}

struct pair_write {
    struct write write;
    struct job_ref ref;
    struct item_list items;
    void (*on_stored)(void *context, const struct job_ref *ref);
    void *context;
};

static void apply_pair(struct database *db, void *context)
{
    const struct pair_write *const pair = context;
    const struct sql_value *const ref =
        SQL_VALUES(sql_text(pair->ref.submission), sql_integer(pair->ref.position));

    database_run(db, "DELETE FROM comparison_queue WHERE comparison = ? AND position = ?", ref);
    insert_items(db, pair->ref.submission, &pair->items);
    if (!pair->items.count)
        database_run(db, "UPDATE comparisons SET cancelled = cancelled + 1 WHERE id = ?", ref);
}

static void release_pair(void *context, bool stored)
{
    struct pair_write *const pair = context;

    if (stored)
        pair->on_stored(pair->context, &pair->ref);
    item_list_free(&pair->items);
    free(pair);
}

bool store_end_pair(struct store *store, const struct job_ref *ref, struct item_list *items,
                    bool urgent, void (*on_stored)(void *context, const struct job_ref *ref),
                    void *context, struct error *err)
{
    struct pair_write *const pair = malloc(sizeof *pair);

    if (!pair)
        return error_out_of_memory(err);
    *pair = (struct pair_write){.write = {.apply = apply_pair,
                                          .release = release_pair,
                                          .context = pair,
                                          .light = !items->count},
                                .ref = *ref,
                                .items = *items,
                                .on_stored = on_stored,
                                .context = context};
    *items = (struct item_list){0};
    writer_hand_over(store_writer(store), &pair->write, urgent);
    return true;
}
