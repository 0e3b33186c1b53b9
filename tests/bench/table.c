/* The instruction table and the analysis on a database of a million results, which are copies of
 * real ones; and whether the decoder's time repeats in another daemon. */
#include <signal.h>
#include <sqlite3.h>
#include <stdlib.h>

#include "tests/support/api.h"
#include "tests/support/figure.h"
#include "tests/support/require.h"

enum { DAEMONS = 12 };

/* Ten older batches of 100,000 jobs each. */
static const char copy_sweep[] =
    "PRAGMA synchronous = OFF; PRAGMA cache_size = -500000; BEGIN;"
    "CREATE TEMP TABLE model AS SELECT * FROM jobs WHERE state = 'done';"
    "CREATE TEMP TABLE copies AS WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n"
    " WHERE i < 999999) SELECT i + 1 AS job, 1 + i % (SELECT count(*) FROM model) AS place,"
    " printf('%028d', i / 100000) AS batch, i % 100000 AS position FROM n;"
    "INSERT INTO batches (id, submitted, total, done) SELECT batch, min(job), 100000, 100000"
    " FROM copies GROUP BY batch;"
    "INSERT INTO jobs (ended, id, batch, position, submitted, state, name, mode, host, stable,"
    " code_hash, labels, request, details) SELECT job, c.batch || '-' || c.position, c.batch,"
    " c.position, job - c.position, state, name, mode, host, stable, code_hash, labels, request,"
    " '{}' FROM copies c CROSS JOIN model ON model.rowid = place;"
    "INSERT INTO measurements SELECT c.job, m.position, key, per_snippet * (1 + c.job * 7919 % 1000"
    " / 1e5), per_instruction, low, high, samples FROM copies c CROSS JOIN model"
    " ON model.rowid = place CROSS JOIN measurements m ON m.job = ended;"
    "INSERT INTO parts SELECT c.job, object, member, content FROM copies c CROSS JOIN model"
    " ON model.rowid = place CROSS JOIN parts p ON p.job = ended WHERE member = 'latency';"
    "INSERT INTO form_jobs SELECT c.job, form, hostname, outcome, c.batch FROM copies c CROSS JOIN"
    " model ON model.rowid = place CROSS JOIN form_jobs f ON f.job = ended; COMMIT";

static double milliseconds_of(struct daemon *daemon, const char *path, const char *list)
{
    double times[3];

    for (size_t i = 0; i < 3; i++) {
        const double start = figure_now_seconds();
        const struct http_reply *const reply = http_get(daemon->http, "%s", path);

        times[i] = (figure_now_seconds() - start) * 1000;
        REQUIRE(json_array_size(json_at(reply->json, list)), "%s: %.300s", path, reply->body);
    }
    return figure_median(times, 3);
}

static void time_history(void)
{
    struct daemon daemon;
    sqlite3 *db = NULL;

    daemon_start(&daemon, NULL);
    const struct id sweep =
        api_submit(daemon.http, "/v1/sweeps", "{\"extensions\": [\"SSE2\", \"SSE\", \"MMX\"]}");
    http_get(daemon.http, "/v1/batches/%s?wait=600", sweep.text);
    const double before = milliseconds_of(&daemon, "/v1/instructions", "items");

    daemon_signal(&daemon, SIGTERM);
    REQUIRE(!sqlite3_open(daemon.database, &db) && !sqlite3_exec(db, copy_sweep, NULL, NULL, NULL),
            "%s", sqlite3_errmsg(db));
    sqlite3_close(db);
    daemon_launch(&daemon, NULL);
    figure_at_most("table of SSE, SSE2 and MMX among a million results",
                   milliseconds_of(&daemon, "/v1/instructions", "items"), 2 * before, "ms");
    figure_at_most("one mnemonic among a million results",
                   milliseconds_of(&daemon, "/v1/instructions?mnemonic=paddw", "items"), 100, "ms");
    figure_at_most(
        "analysis of 100,000 jobs",
        milliseconds_of(&daemon, "/v1/batches/0000000000000000000000000009/analysis", "clusters"),
        5000, "ms");
    figure_at_most("the daemon's memory meanwhile", (double)daemon_peak_rss_bytes(&daemon) / 1e6,
                   200, "MB");
    daemon_stop(&daemon);
}

static void repeat_decoding(void)
{
    double cycles[DAEMONS];
    size_t stable = 0, agreeing = 0;

    for (size_t i = 0; i < DAEMONS; i++) {
        struct daemon daemon;

        daemon_start(&daemon, NULL);
        json_t *const job = http_run_job(
            daemon.http, "{\"mode\": \"decode\", \"asm\": \"imul rax, rax; add rcx, [rbx]; "
                         "pmullw xmm0, xmm1; lea rdx, [rdx+8]\"}");
        if (json_is_true(json_at(job, "result.decode.decoding.stable")))
            cycles[stable++] = json_number_at(job, "result.measurements.0.per_snippet");
        json_decref(job);
        daemon_stop(&daemon);
    }
    const double median = stable ? figure_median(cycles, stable) : 0;
    for (size_t i = 0; i < stable; i++)
        agreeing += figure_cycles_agree(cycles[i], median);
    figure_share("stable decode times within 2% of their median", agreeing, stable, 99);
}

int main(void)
{
    repeat_decoding();
    time_history();
    return figure_exit_status();
}
