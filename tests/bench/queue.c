/* The daemon under the largest batch: its memory, and what a single job and /healthz then cost. */
#include <curl/curl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "proto/limits.h"
#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/blocks.h"
#include "tests/support/figure.h"
#include "tests/support/require.h"

enum { BLOCKS = 3000, PROBES_AFTER_UPLOAD = 100, PROBE_PAUSE_US = 5000 };

struct upload {
    const char *url;
    struct http_request request;
    double seconds;
    atomic_bool finished;
};

static char *batch_text(const json_t *blocks, bool ndjson)
{
    char *text = NULL;
    size_t size = 0;
    FILE *const out = open_memstream(&text, &size);

    fputs(ndjson ? "" : "{\"jobs\": [", out);
    for (size_t i = 0; i < LIMIT_BATCH_JOBS; i++)
        fprintf(
            out,
            "%s{\"name\": \"block-%zu\", \"labels\": {\"commit\": \"4f2a\"}, \"hex\": \"%s\"}\n",
            i && !ndjson ? "," : "", i,
            json_string_value(json_array_get(blocks, i % json_array_size(blocks))));
    fputs(ndjson ? "" : "]}", out);
    fclose(out);
    return text;
}

static void *post_batch(void *context)
{
    struct upload *const upload = context;
    struct http *const http = http_connect(upload->url);
    const double start = figure_now_seconds();
    const struct http_reply *const reply = http_send(http, &upload->request);

    upload->seconds = figure_now_seconds() - start;
    REQUIRE(reply->status == 202, "the batch was refused: %s", reply->body);
    http_close(http);
    upload->finished = true;
    return NULL;
}

static double time_ms(struct http *http, const char *path, const char *body)
{
    const double start = figure_now_seconds();
    const struct http_reply *const reply =
        http_send(http, &(struct http_request){.path = path, .body = body});

    REQUIRE(reply->status == 200, "%s: %s", path, reply->body);
    return (figure_now_seconds() - start) * 1000;
}

static void run(const json_t *blocks, bool ndjson)
{
    struct daemon daemon;
    char *const body = batch_text(blocks, ndjson);
    const char *const *const headers =
        ARGS(ndjson ? "Content-Type: application/x-ndjson" : "Content-Type: application/json");
    struct upload upload = {.url = daemon.url,
                            .request = {.path = "/v1/batches", .body = body, .headers = headers}};
    double worst_job_ms = 0, worst_health_ms = 0;
    pthread_t thread;

    daemon_start(&daemon, ARGS("--cpus", api_one_cpu()));
    REQUIRE(pthread_create(&thread, NULL, post_batch, &upload) == 0, "cannot start a thread");
    /* A job's whole round trip is more than the time until it starts. */
    for (int after = 0; after < PROBES_AFTER_UPLOAD; after += upload.finished) {
        const double job_ms = time_ms(daemon.http, "/v1/jobs?wait=50", "{\"hex\": \"480fafc0\"}");
        const double health_ms = time_ms(daemon.http, "/healthz", NULL);
        worst_job_ms = MAX_OF(worst_job_ms, job_ms);
        worst_health_ms = MAX_OF(worst_health_ms, health_ms);
        usleep(PROBE_PAUSE_US);
    }
    pthread_join(thread, NULL);

    const double queued = json_number_at(http_get(daemon.http, "/v1/host")->json, "queue.queued");
    REQUIRE(queued > LIMIT_BATCH_JOBS * 0.5, "the batch did not last through the probes");
    printf("%d jobs as %s: accepted in %.2f s; slowest /healthz %.1f ms\n", LIMIT_BATCH_JOBS,
           ndjson ? "NDJSON" : "JSON", upload.seconds, worst_health_ms);
    figure_at_most("slowest single job, request to result", worst_job_ms, 50, "ms");
    figure_at_most("the daemon's peak memory", (double)daemon_peak_rss_bytes(&daemon) / 1e6, 150,
                   "MB");
    daemon_stop(&daemon);
    free(body);
}

int main(void)
{
    json_t *const blocks = blocks_from_binaries(BLOCKS);

    curl_global_init(CURL_GLOBAL_DEFAULT);
    REQUIRE(json_array_size(blocks) > 0, "found no blocks");
    run(blocks, false);
    run(blocks, true);
    json_decref(blocks);
    return figure_exit_status();
}
