/* The copy is made beside the database, and not streamed from a snapshot: a slow client would then
 * keep the write-ahead log from being emptied. */
#include "daemon/store/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Left free, so that a backup never makes a job's write fail. */
enum { SPARE_BYTES = 64 << 20 };

enum { COPY_PATH_SIZE = PATH_MAX + NAME_MAX };

static void name_copy(const struct store *store, const char *suffix, char path[COPY_PATH_SIZE])
{
    snprintf(path, COPY_PATH_SIZE, "%s-unfinished-copy%s", store_path(store), suffix);
}

void store_drop_partial_backup(const struct store *store)
{
    char path[COPY_PATH_SIZE];

    name_copy(store, "-journal", path);
    unlink(path);
    name_copy(store, "", path);
    unlink(path);
}

static uint64_t free_bytes(const struct store *store)
{
    struct statvfs disk;

    return statvfs(store_path(store), &disk) == 0 ? disk.f_bavail * disk.f_frsize : 0;
}

static bool refuse_for_room(const struct store *store, struct error *err)
{
    return error_set(err, ERROR_STORAGE,
                     "a backup needs %llu MiB free beside the database; make room there",
                     (unsigned long long)(store_bytes(store) + SPARE_BYTES) >> 20);
}

struct watch {
    const struct store *store;
    bool (*gave_up)(void *context);
    void *context;
    bool cramped;
};

/* While the copy is read, the log cannot start over, and grows with every job. */
static bool must_stop(void *context)
{
    struct watch *const watch = context;

    if (watch->gave_up(watch->context))
        return true;
    watch->cramped = free_bytes(watch->store) < SPARE_BYTES / 2;
    return watch->cramped;
}

bool store_backup(struct store *store, bool (*gave_up)(void *context), void *context, int *fd,
                  struct error *err)
{
    struct watch watch = {.store = store, .gave_up = gave_up, .context = context};
    char path[COPY_PATH_SIZE];

    if (free_bytes(store) < store_bytes(store) + SPARE_BYTES)
        return refuse_for_room(store, err);
    name_copy(store, "", path);
    *fd = open(path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (*fd < 0 && errno == EEXIST)
        return error_set(err, ERROR_BUSY, "another backup is being made; try again later");
    if (*fd < 0)
        return error_set(err, ERROR_STORAGE, "cannot make a file beside the database: %s",
                         strerror(errno));

    struct database *const db = database_open(store_path(store), false, err);
    if (db) {
        database_watch(db, must_stop, &watch);
        /* Flushing the copy would hold up the commits of jobs. */
        database_script(db, "PRAGMA synchronous = OFF");
        database_run(db, "VACUUM INTO ?", SQL_VALUES(sql_text(path)));
    }
    const bool ok = db && database_finish(db, err);
    database_close(db);
    store_drop_partial_backup(store);
    if (!ok)
        close(*fd);
    return ok || (watch.cramped && refuse_for_room(store, err));
}
