/* One job at a time: is it right, and how soon is it back? */
#include <math.h>
#include <string.h>

#include "proto/macros.h"
#include "tests/support/daemon.h"
#include "tests/support/exegesis.h"
#include "tests/support/figure.h"
#include "tests/support/published.h"
#include "tests/support/require.h"

static void check_published_latencies(struct http *http)
{
    static struct published_row rows[MAX_PUBLISHED_ROWS];
    const size_t count = published_read(rows);
    size_t tried = 0, right = 0;

    for (const struct published_row *row = rows; row < rows + count; row++) {
        if (strcmp(row->mode, "latency") != 0)
            continue;
        json_t *const job = http_run_job_json(http, json_pack("{ss}", "asm", row->instruction));
        const double cycles = json_number_value(json_at(job, "result.measurements.0.per_snippet"));
        const bool agrees = fabs(cycles - row->cycles) <= 0.02 * row->cycles;

        tried++;
        right += agrees;
        if (!agrees)
            printf("     %s: %.3f, published %.2f\n", row->instruction, cycles, row->cycles);
        json_decref(job);
    }
    if (tried)
        figure_share("published latencies within 2%, as asm", right, tried, 97);
}

static void compare_speed(struct http *http, const char *kind, const char *job, double target)
{
    const double theirs = exegesis_single_seconds();
    double seconds[301];
    char name[96];

    for (size_t i = 0; i < COUNT_OF(seconds); i++) {
        const double start = figure_now_seconds();
        const struct http_reply *const reply = http_post(http, "/v1/jobs?wait=10", job);
        seconds[i] = figure_now_seconds() - start;
        REQUIRE(reply->status == 200, "%s", reply->body);
    }
    const double ours = figure_median(seconds, COUNT_OF(seconds));
    snprintf(name, sizeof name, "one %s job, %.2f ms, against llvm-exegesis, %.1f ms", kind,
             ours * 1e3, theirs * 1e3);
    figure_at_least(name, theirs / ours, target, "x");
}

int main(void)
{
    struct daemon daemon;

    daemon_start(&daemon, NULL);
    check_published_latencies(daemon.http);
    compare_speed(daemon.http, "hex", "{\"hex\": \"480fafc0\"}", 10);
    compare_speed(daemon.http, "asm", "{\"asm\": \"imul rax, rax\"}", 5);
    daemon_stop(&daemon);
    return figure_exit_status();
}
