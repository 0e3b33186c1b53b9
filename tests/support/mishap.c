#include "tests/support/mishap.h"

#include <math.h>
#include <signal.h>
#include <sqlite3.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/api.h"
#include "tests/support/disk.h"
#include "tests/support/figure.h"
#include "tests/support/require.h"

#define PROBE "{\"hex\": \"90\", \"samples\": 3, \"timeout_ms\": 600000}"

enum {
    LONGEST_CALM_US = 50000,
    LONGEST_OUTAGE_US = 30000,
    LONGEST_START_US = 20000,
    LARGE_JOB_BYTES = 1 << 18,
    LONG_LOG_ROUNDS = 8, /* in one of these, the log is left as long as it has grown */
};

struct stage {
    struct daemon daemon;
    char address[DAEMON_PATH_SIZE];
    const char *args[5];
    unsigned seed, round;
    struct aftermath *aftermath;
};

static unsigned random_below(struct stage *stage, unsigned limit)
{
    return (unsigned)rand_r(&stage->seed) % limit;
}

static const struct http_reply *post_probe(struct stage *stage)
{
    return http_post(stage->daemon.http, "/v1/jobs?wait=600", PROBE);
}

static void kill_daemon(struct stage *stage)
{
    daemon_signal(&stage->daemon, SIGKILL);
    stage->aftermath->half_batches +=
        api_query_integer(&stage->daemon, "SELECT count(*) FROM batches WHERE total IS NULL") > 0;
    if (stage->round % 4 == 1)
        daemon_kill_while_starting(&stage->daemon, stage->args,
                                   random_below(stage, LONGEST_START_US));
}

static void kill_runner(struct stage *stage)
{
    const pid_t runner = daemon_runner(&stage->daemon);

    REQUIRE(runner && kill(runner, SIGKILL) == 0, "there is no runner to kill");
}

static void await_refusal(struct stage *stage, const char *job)
{
    for (;;) {
        const struct http_reply *const reply = http_post(stage->daemon.http, "/v1/jobs", job);
        if (reply->status == 503)
            break;
        REQUIRE(reply->status == 202, "%s", reply->body);
    }
    usleep(random_below(stage, LONGEST_OUTAGE_US));
}

static void time_refusal(struct stage *stage)
{
    const double start = figure_awake_seconds();

    api_expect_problem(post_probe(stage), 503, "database");
    stage->aftermath->slowest_refusal_s =
        fmax(stage->aftermath->slowest_refusal_s, figure_awake_seconds() - start);
}

/* A full disk takes writes for as long as the write-ahead log has old pages to reuse. Large jobs
 * use them up, while a reader keeps the log from starting over. */
static void exhaust_log(struct stage *stage)
{
    sqlite3 *reader = NULL;
    char *job = NULL;

    sqlite3_open_v2(stage->daemon.database, &reader, SQLITE_OPEN_READONLY, NULL);
    sqlite3_busy_timeout(reader, 10000);
    REQUIRE(sqlite3_exec(reader, "BEGIN; SELECT 1 FROM hosts", NULL, NULL, NULL) == SQLITE_OK, "%s",
            sqlite3_errmsg(reader));
    REQUIRE(asprintf(&job, "{\"hex\": \"0f0b%*s\"}", LARGE_JOB_BYTES, "") > 0, "out of memory");
    await_refusal(stage, job);
    free(job);
    sqlite3_close(reader);
}

/* Spares exhaust_log most of its work, unless the daemon is too busy to allow it. */
static void empty_log(const struct stage *stage)
{
    sqlite3 *db = NULL;

    sqlite3_open_v2(stage->daemon.database, &db, SQLITE_OPEN_READWRITE, NULL);
    sqlite3_busy_timeout(db, 200);
    sqlite3_exec(db, "PRAGMA wal_checkpoint(TRUNCATE)", NULL, NULL, NULL);
    sqlite3_close(db);
}

static void fill_disk(struct stage *stage)
{
    if (stage->round % LONG_LOG_ROUNDS)
        empty_log(stage);
    disk_set_full(&stage->daemon, true);
    exhaust_log(stage);
    if (stage->round % 5 == 1) {
        kill_daemon(stage);
        daemon_launch(&stage->daemon, stage->args);
    }
    disk_set_full(&stage->daemon, false);
}

static void fail_disk(struct stage *stage)
{
    static const enum disk_failure failures[] = {DISK_FAILS_WRITES, DISK_FAILS_SYNCS,
                                                 DISK_FAILS_AT_RANDOM};
    const enum disk_failure failure = failures[stage->round % 3];

    disk_set_failure(failure);
    if (failure != DISK_FAILS_AT_RANDOM)
        time_refusal(stage);
    await_refusal(stage, PROBE);
    disk_set_failure(DISK_SOUND);
}

static void await_recovery(struct stage *stage)
{
    const double start = figure_awake_seconds();

    if (!stage->daemon.pid)
        daemon_launch(&stage->daemon, stage->args);
    const struct http_reply *const reply = post_probe(stage);
    REQUIRE(reply->status == 200, "service did not resume: %s", reply->body);
    stage->aftermath->slowest_recovery_s =
        fmax(stage->aftermath->slowest_recovery_s, figure_awake_seconds() - start);
}

static const struct {
    const char *name;
    void (*strike)(struct stage *stage);
} mishaps[MISHAP_COUNT] = {
    [MISHAP_KILLED_DAEMON] = {"kill -9 of the daemon", kill_daemon},
    [MISHAP_KILLED_RUNNER] = {"kill -9 of the runner", kill_runner},
    [MISHAP_FULL_DISK] = {"a full disk", fill_disk},
    [MISHAP_FAILING_DISK] = {"failing writes and syncs", fail_disk},
};

const char *mishap_name(enum mishap mishap)
{
    return mishaps[mishap].name;
}

bool mishap_stage(enum mishap mishap, unsigned rounds, unsigned seed, struct aftermath *out)
{
    struct stage stage = {.args = {"--cpus", api_one_cpu(), "--listen", stage.address},
                          .seed = seed,
                          .aftermath = out};

    *out = (struct aftermath){0};
    daemon_prepare(&stage.daemon);
    if (mishap == MISHAP_FAILING_DISK)
        disk_intercept(&stage.daemon);
    if (mishap == MISHAP_FULL_DISK && !disk_mount(&stage.daemon)) {
        daemon_discard(&stage.daemon);
        return false;
    }
    snprintf(stage.address, sizeof stage.address, "unix:%s/socket", stage.daemon.directory);
    daemon_launch(&stage.daemon, stage.args);

    const double start = figure_awake_seconds();
    struct farm *const farm = farm_start(stage.address, seed);
    for (; stage.round < rounds; stage.round++) {
        usleep(random_below(&stage, LONGEST_CALM_US));
        mishaps[mishap].strike(&stage);
        await_recovery(&stage);
    }
    out->seconds = figure_awake_seconds() - start;
    out->audit = farm_finish(farm, &stage.daemon);
    daemon_signal(&stage.daemon, SIGTERM);
    if (mishap == MISHAP_FULL_DISK)
        disk_unmount(&stage.daemon);
    daemon_discard(&stage.daemon);
    return true;
}
