#include "daemon/store/machines.h"

#include <stdlib.h>

#include "daemon/store/internal.h"
#include "daemon/store/text.h"

json_t *store_read_machines(struct store *store, struct error *err)
{
    struct database *const db = store_borrow_reader(store, err);

    if (!db)
        return NULL;
    json_t *const machines = json_object();
    sqlite3_stmt *const row = database_query(db, "SELECT id, announcement FROM machines", NULL);
    while (database_next(db, row))
        json_object_set_new(machines, sql_column_text(row, 0),
                            json_loads(sql_column_text(row, 1), 0, NULL));
    if (!machines)
        error_out_of_memory(err);
    return store_return_json(store, db, machines, err);
}

struct machine_write {
    struct write write;
    char id[HASH_TEXT_SIZE];
    char *announcement;
};

static void apply_machine(struct database *db, void *context)
{
    const struct machine_write *const machine = context;

    database_run(db,
                 machine->announcement ? "INSERT OR REPLACE INTO machines VALUES (?, ?)"
                                       : "DELETE FROM machines WHERE id = ?",
                 SQL_VALUES(sql_text(machine->id), sql_text(machine->announcement)));
}

static void release_machine(void *context, bool stored)
{
    struct machine_write *const machine = context;

    (void)stored;
    free(machine->announcement);
    free(machine);
}

void store_set_machine(struct store *store, const char *id, const json_t *announcement)
{
    struct machine_write *const machine = malloc(sizeof *machine);

    if (!machine)
        return;
    *machine = (struct machine_write){
        .write = {.apply = apply_machine, .release = release_machine, .context = machine},
        .announcement = json_dumps(announcement, TEXT_EXACT)};
    snprintf(machine->id, sizeof machine->id, "%s", id);
    writer_hand_over(store_writer(store), &machine->write, true);
}
