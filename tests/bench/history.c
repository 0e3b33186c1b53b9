/* A million stored results: 1,000 real blocks at 1,000 commits. How large are they, how fast are
 * they found, and what does an export cost?
 *
 * With the arguments DATABASE PART, runs one of fill, queries, ndjson and csv, and keeps the file.
 */
#include <curl/curl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/blocks.h"
#include "tests/support/commits.h"
#include "tests/support/figure.h"
#include "tests/support/require.h"

enum { BENCHMARKS = 1000, COMMITS = 1000, RESULTS = BENCHMARKS * COMMITS };
enum { QUERY_RUNS = 21, IDLE_JOBS = 200, MOST_JOBS = 20000, JOB_GAP_US = 10000 };

static struct daemon server;
static const char *database;

static void launch(void)
{
    daemon_launch(&server, ARGS("--db", database, "--cpus", api_one_cpu()));
}

static double file_bytes(void)
{
    struct stat file;

    REQUIRE(stat(database, &file) == 0, "there is no %s", database);
    return (double)file.st_size;
}

static void measure_first_commit(void)
{
    json_t *const blocks = blocks_from_binaries(BENCHMARKS), *const jobs = json_array();

    for (size_t i = 0; i < BENCHMARKS; i++)
        json_array_append_new(jobs, json_pack("{so sO}", "name", json_sprintf("block-%zu", i),
                                              "hex", json_array_get(blocks, i)));
    json_t *const batch = json_pack("{s{s{ss ss}} so}", "defaults", "labels", "commit", "0",
                                    "branch", "main", "jobs", jobs);
    char *const body = json_dumps(batch, JSON_COMPACT);
    launch();
    json_decref(http_run_batch(server.http, body));
    daemon_signal(&server, SIGTERM);
    free(body);
    json_decref(batch);
    json_decref(blocks);
}

static void fill(void)
{
    REQUIRE(access(database, F_OK) != 0, "%s exists; give a new path", database);
    launch();
    daemon_signal(&server, SIGTERM);

    const double empty = file_bytes();
    measure_first_commit();
    printf("     a result whose code is new to the database takes %.0f bytes\n",
           (file_bytes() - empty) / BENCHMARKS);
    commits_copy(database, COMMITS);
    figure_at_most("a result on disk, among a million", file_bytes() / RESULTS, 2000, "B");
}

/* A reply that is counted and thrown away, so that the time is the daemon's. */
struct download {
    char path[128];
    size_t bytes, lines;
    double seconds;
    atomic_bool ended;
};

static size_t count_received(const char *data, size_t unit, size_t count, void *context)
{
    struct download *const download = context;
    const char *const end = data + unit * count;

    for (const char *at = data; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        download->lines++;
    download->bytes += unit * count;
    return unit * count;
}

static void *fetch(void *context)
{
    struct download *const download = context;
    CURL *const curl = curl_easy_init();
    char url[2 * DAEMON_PATH_SIZE];

    snprintf(url, sizeof url, "%s%s", server.url, download->path);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, count_received);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, download);
    const double start = figure_now_seconds();
    REQUIRE(curl_easy_perform(curl) == CURLE_OK, "cannot fetch %s", url);
    download->seconds = figure_now_seconds() - start;
    curl_easy_cleanup(curl);
    download->ended = true;
    return NULL;
}

/* Each run asks about other rows, twice: the first time, they may have to come from the disk. The
 * reply's list at list_path must have this length. */
static void time_query(const char *name, const char *path_format, const char *list_path,
                       size_t length)
{
    double first_ms[QUERY_RUNS], cached_ms[QUERY_RUNS];
    struct download download = {0};
    char title[128];

    for (int i = 0; i < QUERY_RUNS; i++) {
        snprintf(download.path, sizeof download.path, path_format, 41 * i + 7, 41 * i + 8);
        fetch(&download);
        first_ms[i] = 1e3 * download.seconds;
        fetch(&download);
        cached_ms[i] = 1e3 * download.seconds;
    }
    const json_t *const list = json_at(http_get(server.http, "%s", download.path)->json, list_path);
    REQUIRE(json_array_size(list) == length, "%s gave %zu", download.path, json_array_size(list));
    snprintf(title, sizeof title, "%s (at first %.1f ms)", name,
             figure_median(first_ms, QUERY_RUNS));
    figure_at_most(title, figure_median(cached_ms, QUERY_RUNS), 20, "ms");
}

static void time_queries(void)
{
    launch();
    time_query("a page of 100, by name and label", "/v1/results?name=block-%d&label.branch=main",
               "items", 100);
    time_query("a page of 100, by commit, state and stability",
               "/v1/results?label.commit=%d&state=done&stable=true", "items", 100);
    time_query("a series of 1,000 commits", "/v1/series?name=block-%d&by=commit", "items.0.points",
               COMMITS);
    time_query("a series of 1,000 commits of one branch",
               "/v1/series?name=block-%d&by=commit&label.branch=main", "items.0.points", COMMITS);
    time_query("a comparison of 1,000 benchmarks", "/v1/compare?base=%d&head=%d", "items",
               BENCHMARKS);
    time_query("a comparison of one", "/v1/compare?base=%d&head=%d&name=block-7", "items", 1);
    daemon_signal(&server, SIGTERM);
}

/* Left to itself, a job samples for up to 20 ms while its core has a busy neighbour. */
static double time_job_ms(void)
{
    static const char job[] = "{\"hex\": \"480fafc0\", \"samples\": 11}";

    usleep(JOB_GAP_US);

    const double start = figure_now_seconds();
    REQUIRE(http_post(server.http, "/v1/jobs?wait=60", job)->status == 200, "a job failed");
    return 1e3 * (figure_now_seconds() - start);
}

/* The reader stays off the worker's core, as one on another machine would. */
static void *fetch_off_worker(void *download)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(api_first_cpu(), &set);
    REQUIRE(sched_setaffinity(0, sizeof set, &set) == 0, "cannot pin the reader");
    return fetch(download);
}

static void time_export(const char *format)
{
    static double idle[IDLE_JOBS], busy[MOST_JOBS];
    struct download download = {0};
    pthread_t thread;
    size_t count = 0;

    launch();
    for (size_t i = 0; i < IDLE_JOBS; i++)
        idle[i] = time_job_ms();
    const size_t before = daemon_peak_rss_bytes(&server);
    snprintf(download.path, sizeof download.path, "/v1/results?format=%s", format);
    REQUIRE(pthread_create(&thread, NULL, fetch_off_worker, &download) == 0,
            "cannot start a thread");
    do
        busy[count] = time_job_ms();
    while (++count < MOST_JOBS && !download.ended);
    pthread_join(thread, NULL);

    const double usual = figure_median(idle, IDLE_JOBS), during = figure_median(busy, count);
    REQUIRE(download.lines >= RESULTS, "the export has only %zu lines", download.lines);
    printf("     %s: %zu lines, %.0f MB in %.1f s; a job takes %.2f ms, and %.2f ms meanwhile\n",
           format, download.lines, (double)download.bytes / 1e6, download.seconds, usual, during);
    printf("     without it, 99 jobs in 100 end within %.2f ms\n", idle[IDLE_JOBS * 99 / 100]);
    figure_at_most("the export adds to the daemon's peak memory",
                   (double)(daemon_peak_rss_bytes(&server) - before) / 1e6, 16, "MB");
    figure_at_most("it adds to the median job", during - usual, 1, "ms");
    figure_at_most("99 jobs in 100 end meanwhile within", busy[count * 99 / 100], 20, "ms");
    daemon_signal(&server, SIGTERM);
}

static bool wants(int argc, char **argv, const char *part)
{
    return argc < 3 || !strcmp(argv[2], part);
}

int main(int argc, char **argv)
{
    daemon_prepare(&server);
    database = argc > 1 ? argv[1] : server.database;
    if (wants(argc, argv, "fill"))
        fill();
    if (wants(argc, argv, "queries"))
        time_queries();
    if (wants(argc, argv, "ndjson"))
        time_export("ndjson");
    if (wants(argc, argv, "csv"))
        time_export("csv");
    daemon_discard(&server);
    return figure_exit_status();
}
