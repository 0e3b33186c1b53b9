/* Keeps a job that crashes the daemon from doing so at every start. A dying daemon adds the job to
 * a file beside the database, so running a job costs no write. SIGKILL gives no such chance: once
 * the kernel has killed for want of memory, each job is noted before it runs. */
#include "daemon/pool/internal.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/store/clock.h"
#include "proto/macros.h"

enum { MOST_CRASHES = 3, HANDLER_STACK_BYTES = 64 << 10 };

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

/* A signal handler has no context. */
static struct sigaction earlier_actions[NSIG];
static const struct pool *watched_pool;
static char path[PATH_MAX + NAME_MAX]; /* of an array of struct job_ref, one for each crash */
static _Thread_local const struct lane *own_lane;

/* This file has the kernel's count of kills at the start, and then a struct job_ref a lane. */
static char running_path[PATH_MAX + NAME_MAX];
static int running_fd = -1; /* unless jobs are being noted */

/* A watchdog's signal comes to another thread. The younger runs only wait for the oldest. */
static const struct lane *find_stuck_lane(void)
{
    const int64_t now_us = clock_now_us(CLOCK_MONOTONIC);
    const struct lane *oldest = NULL;

    for (size_t i = 0; i < watched_pool->worker_count * LANES_PER_WORKER; i++) {
        const struct lane *const lane = pool_lane(watched_pool, i);
        if (lane_is_overdue(lane, now_us) &&
            (!oldest || lane->executing_since_us < oldest->executing_since_us))
            oldest = lane;
    }
    return oldest;
}

static void blame(const struct job_ref *ref)
{
    const int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0640);

    (void)!write(fd, ref, sizeof *ref);
    close(fd);
}

static void note_crash(int number)
{
    const struct lane *const lane = own_lane ? own_lane : find_stuck_lane();

    if (lane && lane->busy)
        blame(&lane->task.ref);
    unlink(running_path); /* this is no kill for want of memory */
    sigaction(number, &earlier_actions[number], NULL);
    raise(number);
}

/* Of any process, since the machine started. */
static int64_t count_kills_for_memory(void)
{
    static const char name[] = "oom_kill ";
    FILE *const file = fopen("/proc/vmstat", "re");
    int64_t kills = 0;
    char line[128];

    if (!file)
        return 0;
    while (fgets(line, sizeof line, file))
        if (!strncmp(line, name, strlen(name)))
            kills = strtoll(line + strlen(name), NULL, 10);
    fclose(file);
    return kills;
}

/* Whether the last daemon may have died of one of those. If so, blames the jobs that it noted. */
static bool blame_for_memory(int64_t kills)
{
    FILE *const file = fopen(running_path, "re");
    int64_t earlier_kills = 0;
    struct job_ref ref;

    if (!file)
        return false;
    const bool killed =
        fread(&earlier_kills, sizeof earlier_kills, 1, file) == 1 && kills > earlier_kills;
    while (killed && fread(&ref, sizeof ref, 1, file) == 1)
        blame(&ref);
    fclose(file);
    return killed;
}

static void mark_running(int64_t kills, bool notes_jobs)
{
    const int fd = open(running_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0640);

    if (write(fd, &kills, sizeof kills) == sizeof kills && notes_jobs)
        running_fd = fd;
    else
        close(fd);
}

static void note_running(const struct pool *pool, const struct job_ref *ref)
{
    const struct worker *const worker = own_lane->worker;
    const size_t lane =
        (size_t)((worker - pool->workers) * LANES_PER_WORKER + (own_lane - worker->lanes));

    (void)!pwrite(running_fd, ref, sizeof *ref, (off_t)(sizeof(int64_t) + lane * sizeof *ref));
}

/* Jobs that have ended since are dropped from the file. */
static void read_suspects(struct pool *pool)
{
    FILE *const file = fopen(path, "r+e");
    struct job_ref ref;
    char id[JOB_ID_SIZE];

    if (!file)
        return;
    while (pool->suspect_count < MAX_SUSPECTS && fread(&ref, sizeof ref, 1, file) == 1) {
        ref.submission[SUBMISSION_ID_SIZE - 1] = '\0';
        if (ref.position == POSITION_WHOLE_BATCH || !pool_find_unended(pool, &ref))
            continue;
        pool->suspects[pool->suspect_count++] = ref;
        id_format(&ref, id);
        LOG("the daemon has crashed while it ran job %s", id);
    }
    rewind(file);
    fwrite(pool->suspects, sizeof ref, pool->suspect_count, file);
    if (ftruncate(fileno(file), (off_t)(pool->suspect_count * sizeof ref)) != 0 ||
        !pool->suspect_count)
        unlink(path);
    fclose(file);
}

void crashes_watch(struct pool *pool)
{
    const struct sigaction action = {.sa_handler = note_crash, .sa_flags = SA_ONSTACK};

    snprintf(path, sizeof path, "%s-crashes", store_path(pool->store));
    snprintf(running_path, sizeof running_path, "%s-running", store_path(pool->store));

    const int64_t kills = count_kills_for_memory();
    const bool killed = blame_for_memory(kills);
    read_suspects(pool);
    mark_running(kills, killed || pool->suspect_count);
    watched_pool = pool;
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &action, &earlier_actions[fatal_signals[i]]);
}

void crashes_unwatch(const struct pool *pool)
{
    if (watched_pool != pool)
        return;
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &earlier_actions[fatal_signals[i]], NULL);
    if (running_fd >= 0)
        close(running_fd);
    running_fd = -1;
    unlink(running_path);
}

void crashes_run_lane(struct lane *lane, void (*run)(struct lane *lane))
{
    char spare[HANDLER_STACK_BYTES]; /* the crash may be an overflow of the thread's stack */
    stack_t earlier;

    own_lane = lane;
    sigaltstack(&(stack_t){.ss_sp = spare, .ss_size = sizeof spare}, &earlier);
    run(lane);
    sigaltstack(&earlier, NULL);
}

bool crashes_allow(const struct pool *pool, const struct job_ref *ref, struct error *err)
{
    size_t crashes = 0;

    if (running_fd >= 0)
        note_running(pool, ref);
    for (size_t i = 0; i < pool->suspect_count; i++)
        crashes += pool->suspects[i].position == ref->position &&
                   !strcmp(pool->suspects[i].submission, ref->submission);
    return crashes < MOST_CRASHES ||
           error_set(err, ERROR_INTERNAL,
                     "the daemon crashed %d times while it ran this job; unless it was killed for "
                     "want of memory, report it as a bug",
                     MOST_CRASHES);
}
