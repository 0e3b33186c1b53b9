/* A fleet on loopback: what it loses when its parts are killed, its rate beside the local one, and
 * what a job costs the accepting daemon and the broker, alone and among 100 machines. An argument
 * names one part: faults, rate or crowd. */
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/api.h"
#include "tests/support/blocks.h"
#include "tests/support/figure.h"
#include "tests/support/lab.h"
#include "tests/support/require.h"

enum {
    BLOCKS = 2000,
    FAULT_JOBS = 10000,
    ROUNDS = 9,
    SINGLES = 200,
    CROWD = 100,
    IDLE_SECONDS = 10
};

static struct broker broker;
static struct daemon front, worker;
static json_t *blocks;

static void leave_worker_core(void)
{
    cpu_set_t cpus;

    sched_getaffinity(0, sizeof cpus, &cpus);
    CPU_CLR(strtoul(api_one_cpu(), NULL, 10), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

static void start_lab(void)
{
    broker_prepare(&broker);
    broker.process.before_exec = leave_worker_core;
    broker_launch(&broker, NULL);
    lab_join(&worker, &broker, "lab1", api_one_cpu());
    daemon_prepare(&front);
    front.before_exec = leave_worker_core;
    lab_launch(&front, &broker, "front", "none");
    lab_await_host(front.http, "lab1", true);
}

static void stop_lab(void)
{
    daemon_stop(&front);
    daemon_stop(&worker);
    broker_stop(&broker);
}

static char *batch_text(size_t count, const char *host)
{
    json_t *const jobs = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(
            jobs, json_pack("{sO}", "hex", json_array_get(blocks, i % json_array_size(blocks))));
    json_t *const batch = json_pack("{s{so?} so}", "defaults", "on",
                                    host ? json_pack("{ss}", "host", host) : NULL, "jobs", jobs);
    char *const text = json_dumps(batch, JSON_COMPACT);
    json_decref(batch);
    return text;
}

static void await_ended(const char *batch, double count)
{
    for (int polls = 0; polls < 6000; polls++) {
        const json_t *const jobs = http_get(front.http, "/v1/batches/%s?wait=0.02", batch)->json;

        if (json_number_at(jobs, "done") + json_number_at(jobs, "failed") >= count)
            return;
    }
}

static void measure_faults(void)
{
    char *const body = batch_text(FAULT_JOBS, NULL);
    char other_cpu[16];
    struct daemon doomed;

    snprintf(other_cpu, sizeof other_cpu, "%d", api_first_cpu());
    start_lab();
    lab_join(&doomed, &broker, "lab2", other_cpu);
    const double start = figure_now_seconds();
    const struct id batch = api_submit(front.http, "/v1/batches", body);
    await_ended(batch.text, 0.15 * FAULT_JOBS);
    daemon_signal(&doomed, SIGKILL);
    await_ended(batch.text, 0.4 * FAULT_JOBS);
    broker_kill(&broker);
    broker_launch(&broker, NULL);
    await_ended(batch.text, 0.7 * FAULT_JOBS);
    daemon_signal(&front, SIGKILL);
    const long long left = api_query_integer(&front, "SELECT count(*) FROM queue");
    lab_launch(&front, &broker, "front", "none");
    await_ended(batch.text, FAULT_JOBS);

    const long long distinct =
        api_query_integer(&front, "SELECT count(DISTINCT position) FROM jobs WHERE ifnull(error "
                                  "->> 'code', '') <> 'internal'");
    const long long by_doomed = api_query_integer(
        &front, "SELECT count(*) FROM jobs JOIN hosts ON hosts.id = host WHERE hostname = 'lab2'");
    REQUIRE(left > 0 && by_doomed > 0, "a fault came too early or too late");
    printf("%d jobs in %.1f s, with a worker, the broker and the accepting daemon killed in turn\n",
           FAULT_JOBS, figure_now_seconds() - start);
    figure_at_most("jobs lost", (double)(FAULT_JOBS - distinct), 0, "jobs");
    figure_at_most(
        "jobs stored twice",
        (double)api_query_integer(&front, "SELECT count(*) - count(DISTINCT position) FROM jobs"),
        0, "jobs");
    daemon_discard(&doomed);
    stop_lab();
    free(body);
}

static double jobs_per_second(const struct daemon *daemon, const char *body)
{
    const double start = figure_now_seconds();
    const struct http_reply *const reply = http_post(daemon->http, "/v1/batches?wait=300", body);

    REQUIRE(reply->status == 200 && json_number_at(reply->json, "done") > 0.8 * BLOCKS, "%s",
            reply->body);
    return BLOCKS / (figure_now_seconds() - start);
}

static double single_ms(const struct daemon *daemon)
{
    double times[SINGLES];

    for (size_t i = 0; i < SINGLES; i++) {
        const double start = figure_now_seconds();
        json_decref(http_run_job(daemon->http, "{\"hex\": \"480fafc0\"}"));
        times[i] = 1000 * (figure_now_seconds() - start);
    }
    return figure_median(times, SINGLES);
}

/* Seconds of CPU, and bytes into and out of the broker. */
struct cost {
    double front, broker, bytes;
};

static double cpu_seconds(pid_t pid)
{
    struct timespec used;
    clockid_t clock;

    REQUIRE(clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &used) == 0,
            "cannot read a process's clock");
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static struct cost cost_since(struct cost before)
{
    char path[64], text[128] = "", *rest = NULL;

    snprintf(path, sizeof path, "/proc/%d/io", broker.process.pid);
    FILE *const file = fopen(path, "re");
    REQUIRE(file && fread(text, 1, sizeof text - 1, file) && fclose(file) == 0, "cannot read %s",
            path);
    const double bytes_in = strtod(text + strlen("rchar:"), &rest);
    return (struct cost){cpu_seconds(front.pid) - before.front,
                         cpu_seconds(broker.process.pid) - before.broker,
                         bytes_in + strtod(rest + strlen("\nwchar:"), NULL) - before.bytes};
}

static void print_cost(const char *what, struct cost cost, double count)
{
    printf("%s: accepting daemon %.0f us, broker %.0f us, %.1f kB through the broker\n", what,
           1e6 * cost.front / count, 1e6 * cost.broker / count, cost.bytes / 1000 / count);
}

/* The same daemon and core do both, in turns. */
static void measure_rate(void)
{
    char *const body = batch_text(BLOCKS, "lab1");
    double local[ROUNDS], remote[ROUNDS], shares[ROUNDS];

    start_lab();
    const struct cost start = cost_since((struct cost){0});
    for (size_t i = 0; i < ROUNDS; i++) {
        local[i] = jobs_per_second(&worker, body);
        remote[i] = jobs_per_second(&front, body);
        shares[i] = 100 * remote[i] / local[i];
    }
    print_cost("a job", cost_since(start), ROUNDS * BLOCKS);
    printf("%d blocks on one core: %.0f a second locally, %.0f through the fleet\n", BLOCKS,
           figure_median(local, ROUNDS), figure_median(remote, ROUNDS));
    figure_at_least("the fleet's rate, of the local one", figure_median(shares, ROUNDS), 85, "%");
    const double local_ms = single_ms(&worker);
    printf("a single job: %.2f ms locally, %.2f ms through the fleet\n", local_ms,
           single_ms(&front));
    stop_lab();
    free(body);
}

/* The others only stand by, so they may share a core. */
static void measure_crowd(void)
{
    static struct daemon others[CROWD - 1];
    char *const body = batch_text(BLOCKS, "lab1");
    char name[16];

    start_lab();
    for (size_t i = 0; i < CROWD - 1; i++) {
        snprintf(name, sizeof name, "lab%zu", i + 2);
        lab_join(&others[i], &broker, name, api_one_cpu());
    }
    lab_await_host(front.http, name, true);
    struct cost start = cost_since((struct cost){0});
    sleep(IDLE_SECONDS);
    const struct cost idle = cost_since(start);
    print_cost("a second of 100 idle machines", idle, IDLE_SECONDS);
    start = cost_since((struct cost){0});
    const double spans = BLOCKS / jobs_per_second(&front, body) / IDLE_SECONDS;
    start.front += spans * idle.front;
    start.broker += spans * idle.broker;
    start.bytes += spans * idle.bytes;
    print_cost("a job among them, beyond that", cost_since(start), BLOCKS);
    for (size_t i = 0; i < CROWD - 1; i++)
        daemon_stop(&others[i]);
    stop_lab();
    free(body);
}

int main(int argc, char **argv)
{
    blocks = blocks_from_binaries(BLOCKS);
    REQUIRE(json_array_size(blocks) > 0, "found no blocks");
    if (argc < 2 || !strcmp(argv[1], "faults"))
        measure_faults();
    if (argc < 2 || !strcmp(argv[1], "rate"))
        measure_rate();
    if (argc < 2 || !strcmp(argv[1], "crowd"))
        measure_crowd();
    json_decref(blocks);
    return figure_exit_status();
}
