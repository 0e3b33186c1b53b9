/* Real basic blocks in batches: are they measured, do the numbers repeat, and how fast? */
#include <math.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/blocks.h"
#include "tests/support/daemon.h"
#include "tests/support/exegesis.h"
#include "tests/support/figure.h"
#include "tests/support/require.h"

enum { MOST_BLOCKS = 6000, BUSY_STRIDE = 3 };

struct outcome {
    double cycles; /* NAN if the job failed */
    bool stable;
};

struct run {
    struct outcome outcomes[MOST_BLOCKS];
    double seconds; /* from the POST until the last result is stored */
};

static int worker_cpu;

/* Measures every stride-th block, on one worker. */
static void run_batch(struct http *http, const json_t *blocks, size_t stride, struct run *run)
{
    json_t *const jobs = json_array();

    for (size_t i = 0; i < json_array_size(blocks); i += stride)
        json_array_append_new(jobs, json_pack("{sO}", "hex", json_array_get(blocks, i)));
    json_t *const batch = json_pack("{s{si} so}", "defaults", "cpu", worker_cpu, "jobs", jobs);
    char *const body = json_dumps(batch, JSON_COMPACT);

    const double start = figure_now_seconds();
    const struct http_reply *const reply = http_post(http, "/v1/batches?wait=300", body);
    run->seconds = figure_now_seconds() - start;
    REQUIRE(reply->status == 200, "%s", reply->body);

    json_t *const results =
        http_reply_lines(http_get(http, "/v1/batches/%s/results", json_text_at(reply->json, "id")));
    REQUIRE(json_array_size(results) == json_array_size(jobs), "results are missing");
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *const job = json_array_get(results, i);
        const json_t *const cycles = json_at(job, "result.measurements.0.per_snippet");

        REQUIRE(cycles || (*json_text_at(job, "error.detail") &&
                           strcmp(json_text_at(job, "error.code"), "internal") != 0),
                "a block failed with no cause of its own: %s", json_text_at(job, "error.detail"));
        run->outcomes[i * stride] = (struct outcome){cycles ? json_number_value(cycles) : NAN,
                                                     json_is_true(json_at(job, "result.stable"))};
    }
    json_decref(results);
    json_decref(batch);
    free(body);
}

static void report_repeats(const struct run *first, const struct run *second, size_t count)
{
    size_t measured = 0, agreeing = 0, stable = 0, both_stable = 0, stable_agreeing = 0;

    for (size_t i = 0; i < count; i++) {
        const struct outcome a = first->outcomes[i], b = second->outcomes[i];
        const bool agree = figure_cycles_agree(a.cycles, b.cycles);

        measured += !isnan(a.cycles) && !isnan(b.cycles);
        agreeing += agree;
        stable += (size_t)a.stable + b.stable;
        both_stable += a.stable && b.stable;
        stable_agreeing += a.stable && b.stable && agree;
    }
    figure_share("measured", measured, count, 99);
    figure_share("two runs agree", agreeing, count, 95);
    figure_share("stable", stable, 2 * count, 90);
    figure_share("stable both times, and agree", stable_agreeing, both_stable, 99);
}

static pid_t start_busy_process(void)
{
    const pid_t pid = fork();
    cpu_set_t set;

    REQUIRE(pid >= 0, "cannot fork");
    if (pid > 0)
        return pid;
    CPU_ZERO(&set);
    CPU_SET(worker_cpu, &set);
    REQUIRE(!prctl(PR_SET_PDEATHSIG, SIGKILL) && !sched_setaffinity(0, sizeof set, &set),
            "cannot pin the busy process");
    /* Walks more than L1D, so that it leaves the caches cold as real work does. */
    static volatile uint8_t memory[1 << 20];
    for (size_t i = 0;; i += 64)
        memory[i % sizeof memory]++;
}

/* A block's right value is that on which two quiet, stable runs agree. */
static void report_under_load(struct http *http, const json_t *blocks, const struct run *first,
                              const struct run *second)
{
    static struct run busy;
    size_t known = 0, honest = 0, stable = 0;
    const pid_t pid = start_busy_process();

    run_batch(http, blocks, BUSY_STRIDE, &busy);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    for (size_t i = 0; i < json_array_size(blocks); i += BUSY_STRIDE) {
        const struct outcome a = first->outcomes[i], b = second->outcomes[i], c = busy.outcomes[i];

        if (!a.stable || !b.stable || !figure_cycles_agree(a.cycles, b.cycles))
            continue;
        known++;
        stable += c.stable;
        honest += !c.stable || figure_cycles_agree(c.cycles, (a.cycles + b.cycles) / 2);
    }
    figure_share("busy core: right, or not stable", honest, known, 99);
    figure_share("busy core: stable", stable, known, 50);
}

static void bench_blocks(struct http *http, const char *title, json_t *blocks)
{
    static struct run first, second;
    const size_t count = json_array_size(blocks);
    char name[96];

    REQUIRE(count <= MOST_BLOCKS, "too many blocks");
    if (count) {
        printf("%s\n", title);
        run_batch(http, blocks, 1, &first);
        const double theirs = exegesis_bulk_seconds();
        run_batch(http, blocks, 1, &second);
        report_repeats(&first, &second, count);
        report_under_load(http, blocks, &first, &second);

        const double ours = (first.seconds + second.seconds) / 2 / (double)count;
        snprintf(name, sizeof name, "a block, %.2f ms, against llvm-exegesis, %.2f ms", ours * 1e3,
                 theirs * 1e3);
        figure_at_least(name, theirs / ours, 2, "x");
    }
    json_decref(blocks);
}

int main(void)
{
    struct daemon daemon;

    daemon_start(&daemon, NULL);
    json_t *const job = http_run_job(daemon.http, "{\"hex\": \"90\"}");
    worker_cpu = (int)json_number_at(job, "result.cpu");
    json_decref(job);

    bench_blocks(daemon.http, "BHive's blocks", blocks_from_samples());
    bench_blocks(daemon.http, "Blocks cut from this machine's programs",
                 blocks_from_binaries(MOST_BLOCKS));
    daemon_stop(&daemon);
    return figure_exit_status();
}
