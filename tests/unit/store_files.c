/* The room that the store takes on its disk. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/store/database.h"
#include "daemon/store/store.h"
#include "proto/macros.h"
#include "tests/support/disk.h"
#include "tests/support/suite.h"

enum { COMMITS = 400, ROW_BYTES = 256 << 10 };

static struct daemon scratch;
static atomic_bool stopping;

static void prepare(void)
{
    daemon_prepare(&scratch);
}

static void discard(void)
{
    daemon_discard(&scratch);
}

/* Each read is short, but begins before the other connection's ends. */
static void *read_hand_over_hand(void *context)
{
    struct error err;
    struct database *const readers[] = {database_open(scratch.database, false, &err),
                                        database_open(scratch.database, false, &err)};

    for (size_t turn = 0; !stopping; turn ^= 1) {
        database_row(readers[turn], "SELECT name FROM sqlite_schema", NULL);
        database_finish(readers[!turn], &err);
        usleep(5000);
    }
    database_close(readers[0]);
    database_close(readers[1]);
    return context;
}

static off_t log_bytes(void)
{
    char path[DAEMON_PATH_SIZE + sizeof "-wal"];
    struct stat status;

    snprintf(path, sizeof path, "%s-wal", scratch.database);
    ck_assert_int_eq(stat(path, &status), 0);
    return status.st_size;
}

START_TEST(readers_that_overlap_do_not_make_the_log_grow_for_ever)
{
    struct error err;
    pthread_t thread;

    daemon_write_file(&scratch, "snipbench.db", "", scratch.database);
    struct database *const db = database_open(scratch.database, true, &err);
    database_script(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
                        "CREATE TABLE rows (data)");
    database_keep_log_short(db);
    ck_assert_int_eq(pthread_create(&thread, NULL, read_hand_over_hand, NULL), 0);
    for (int i = 0; i < COMMITS; i++)
        database_run(db, "INSERT INTO rows VALUES (zeroblob(?))",
                     SQL_VALUES(sql_integer(ROW_BYTES)));
    stopping = true;
    pthread_join(thread, NULL);
    ck_assert_msg(database_finish(db, &err), "%s", err.message);
    ck_assert_int_lt(log_bytes(), (off_t)COMMITS * ROW_BYTES * 3 / 4);
    database_close(db);
}
END_TEST

static bool fill_disk(void *context)
{
    disk_set_full(context, true);
    return false;
}

START_TEST(a_backup_gives_up_when_the_disk_fills_meanwhile)
{
    static struct batch_entry jobs[2000];
    struct error err;
    int fd = -1;

    if (!disk_mount(&scratch)) {
        suite_report_skipped("a_backup_gives_up_when_the_disk_fills_meanwhile", "it cannot mount");
        return;
    }
    struct store *const store = store_open(scratch.database, &err);
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        jobs[i] = (struct batch_entry){.text = "{}", .size = 2};
    ck_assert(store &&
              store_add_batch(store, &(struct origin){0}, "batch",
                              &(struct batch){.entries = jobs, .count = COUNT_OF(jobs)}, &err));
    ck_assert(!store_backup(store, fill_disk, &scratch, &fd, &err));
    ck_assert_msg(strstr(err.message, "make room"), "%s", err.message);
    store_close(store);
    disk_unmount(&scratch);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("store files", &tests);

    tcase_add_checked_fixture(tests, prepare, discard);
    tcase_add_test(tests, readers_that_overlap_do_not_make_the_log_grow_for_ever);
    tcase_add_test(tests, a_backup_gives_up_when_the_disk_fills_meanwhile);
    return suite;
}
