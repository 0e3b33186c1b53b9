#include "daemon/store/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/store/migrate.h"
#include "daemon/store/text.h"

enum { MAX_IDLE_READERS = 8 };

struct store {
    char *path;
    int lock_fd;
    struct database *db; /* the writer's */
    struct writer *writer;
    pthread_mutex_t readers_lock;
    struct database *idle_readers[MAX_IDLE_READERS];
    size_t idle_count;
};

const char *store_state_name(enum job_state state)
{
    static const char *const names[] = {[STATE_QUEUED] = "queued",
                                        [STATE_RUNNING] = "running",
                                        [STATE_DONE] = "done",
                                        [STATE_FAILED] = "failed",
                                        [STATE_CANCELLED] = "cancelled"};

    return names[state];
}

/* flock and SQLite's own locks do not see each other, so sqlite3 can still read. */
static bool lock_file(struct store *store, const char *path, struct error *err)
{
    store->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0640);
    if (store->lock_fd < 0)
        return error_system(err, "open the database");
    if (flock(store->lock_fd, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK
                   ? error_set(err, ERROR_STORAGE,
                               "another snipbenchd is using this database; stop it, or give --db "
                               "another path")
                   : error_system(err, "lock the database");
    /* An absolute path is never one of SQLite's special names, such as ":memory:". */
    store->path = realpath(path, NULL);
    return store->path || error_system(err, "find the database");
}

/* The size of the database's file with this suffix; 0 if there is none. */
static uint64_t file_bytes(const struct store *store, const char *suffix)
{
    char path[PATH_MAX + NAME_MAX];
    struct stat status;

    snprintf(path, sizeof path, "%s%s", store->path, suffix);
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

/* The file format's write version, which is 1 in a backup. */
static bool is_out_of_wal_mode(const struct store *store)
{
    enum { WRITE_VERSION_OFFSET = 18 };
    uint8_t version = 0;

    return pread(store->lock_fd, &version, 1, WRITE_VERSION_OFFSET) == 1 && version == 1;
}

/* Closing a writable connection would move a log that was left behind into the database. */
static bool check_left_log(const struct store *store, struct error *err)
{
    if (!file_bytes(store, "-wal"))
        return true;
    /* SQLite would lay the log's pages over a file that they were not written for. */
    if (is_out_of_wal_mode(store))
        return error_set(err, ERROR_STORAGE,
                         "the -wal file beside it is left from another database, as after "
                         "restoring a backup; move the -wal and -shm files away");
    struct database *const db = database_open(store->path, false, err);
    const bool ok = db && migrate_check(db, err);
    database_close(db);
    return ok;
}

static bool start_writing(struct store *store, struct error *err)
{
    store->db = database_open(store->path, true, err);
    if (!store->db || !migrate(store->db, err))
        return false;
    database_script(store->db, "PRAGMA cache_size = -8192; PRAGMA secure_delete = OFF;"
                               "PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 33554432");
    database_keep_log_short(store->db);
    store_drop_partial_backup(store);
    if (!database_finish(store->db, err))
        return false;
    store->writer = writer_create(store->db, err);
    return store->writer && store_drop_partial_batches(store, err);
}

struct store *store_open(const char *path, struct error *err)
{
    struct store *const store = malloc(sizeof *store);

    if (!store) {
        error_out_of_memory(err);
        return NULL;
    }
    /* The statistics put one lock around every allocation of every connection. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    *store = (struct store){.lock_fd = -1, .readers_lock = PTHREAD_MUTEX_INITIALIZER};
    if (lock_file(store, path, err) && check_left_log(store, err) && start_writing(store, err))
        return store;
    error_set(err, ERROR_STORAGE, "%s: %s", path, err->message);
    store_close(store);
    return NULL;
}

void store_begin_closing(struct store *store)
{
    writer_stop_throttling(store->writer);
}

void store_close(struct store *store)
{
    if (!store)
        return;
    writer_destroy(store->writer);
    while (store->idle_count)
        database_close(store->idle_readers[--store->idle_count]);
    database_close(store->db);
    /* Last, since closing any descriptor of the file drops SQLite's locks. */
    if (store->lock_fd >= 0)
        close(store->lock_fd);
    free(store->path);
    free(store);
}

int64_t store_stall_us(struct store *store)
{
    return writer_stall_us(store->writer);
}

uint64_t store_bytes(const struct store *store)
{
    return file_bytes(store, "") + file_bytes(store, "-wal");
}

bool store_is_failing(const struct store *store)
{
    return writer_is_failing(store->writer);
}

bool store_takes_cancels(struct store *store, struct error *err)
{
    return !writer_is_jammed(store->writer) ||
           error_set(err, ERROR_STORAGE,
                     "the database cannot be written, so not all was cancelled; ask again later");
}

const char *store_path(const struct store *store)
{
    return store->path;
}

struct writer *store_writer(struct store *store)
{
    return store->writer;
}

struct database *store_borrow_reader(struct store *store, struct error *err)
{
    pthread_mutex_lock(&store->readers_lock);
    struct database *const idle =
        store->idle_count ? store->idle_readers[--store->idle_count] : NULL;
    pthread_mutex_unlock(&store->readers_lock);
    return idle ? idle : database_open(store->path, false, err);
}

bool store_return_reader(struct store *store, struct database *db, struct error *err)
{
    const bool ok = database_finish(db, err);

    pthread_mutex_lock(&store->readers_lock);
    const bool keep = ok && store->idle_count < MAX_IDLE_READERS;
    if (keep)
        store->idle_readers[store->idle_count++] = db;
    pthread_mutex_unlock(&store->readers_lock);
    if (!keep)
        database_close(db);
    return ok;
}

json_t *store_return_json(struct store *store, struct database *db, json_t *json, struct error *err)
{
    if (store_return_reader(store, db, err))
        return json;
    json_decref(json);
    return NULL;
}

int64_t store_intern(struct database *db, const char *hash, const char *json, size_t size)
{
    const struct sql_value *const values =
        SQL_VALUES(sql_text(hash), sql_integer((int64_t)size), sql_span(json, size));
    const int64_t known = database_integer(db, "SELECT id FROM contents WHERE hash = ?", values);

    return known ? known
                 : database_run(db, "INSERT INTO contents (hash, size, json) VALUES (?, ?, ?)",
                                values);
}

struct host_write {
    char *description;
    char hash[HASH_TEXT_SIZE];
    int64_t id;
};

static void insert_host(struct database *db, void *context)
{
    struct host_write *const host = context;
    const struct sql_value *const values =
        SQL_VALUES(sql_text(host->hash), sql_text(host->description));

    database_run(db, "INSERT OR IGNORE INTO hosts (hash, description) VALUES (?, ?)", values);
    host->id = database_integer(db, "SELECT id FROM hosts WHERE hash = ?", values);
}

bool store_add_host(struct store *store, const json_t *description, int64_t *id, struct error *err)
{
    struct host_write host = {.description = json_dumps(description, text_as_given(description))};

    if (!host.description)
        return error_out_of_memory(err);
    hex_hash(host.description, strlen(host.description), host.hash);
    const bool ok = writer_run(store->writer, insert_host, &host, err);
    free(host.description);
    *id = host.id;
    return ok;
}
