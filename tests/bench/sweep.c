/* Every form of this CPU, twice, on one worker core. */
#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/figure.h"
#include "tests/support/require.h"

enum { LATENCY, THROUGHPUT, KEY_COUNT };

struct row {
    double values[KEY_COUNT]; /* negative for none */
    bool has_dependency, illegal, stable;
};

struct sweep {
    struct row *rows;
    size_t count, skipped;
    double seconds;
};

/* A job that failed counts as one that had a dependency to chain. */
static struct row read_row(const json_t *job)
{
    const char *const code = json_string_value(json_at(job, "error.code"));
    struct row row = {
        .has_dependency = !json_is_false(json_at(job, "result.latency.has_dependency")),
        .illegal = code && !strcmp(code, "illegal_instruction"),
        .stable = json_is_true(json_at(job, "result.stable")),
    };

    for (size_t key = 0; key < KEY_COUNT; key++) {
        const json_t *const value =
            json_at(json_array_get(json_at(job, "result.measurements"), key), "per_snippet");
        row.values[key] = json_is_number(value) ? json_number_value(value) : -1;
    }
    if (code)
        printf("     %s: %s\n", json_text_at(job, "name"), json_text_at(job, "error.detail"));
    return row;
}

static struct sweep run_sweep(struct http *http)
{
    const double start = figure_now_seconds();
    const struct http_reply *reply = http_post(http, "/v1/sweeps?wait=600", "{}");
    struct sweep sweep = {.seconds = figure_now_seconds() - start};
    struct id id;

    REQUIRE(reply->status == 200, "%.300s", reply->body);
    sweep.count = (size_t)json_number_at(reply->json, "total");
    sweep.skipped = json_array_size(json_at(reply->json, "skipped"));
    sweep.rows = calloc(sweep.count, sizeof *sweep.rows);
    snprintf(id.text, sizeof id.text, "%s", json_text_at(reply->json, "id"));

    reply = http_get(http, "/v1/batches/%s/results", id.text);
    const char *line = reply->body;
    for (size_t i = 0; i < sweep.count; i++) {
        const size_t length = strcspn(line, "\n");
        json_t *const job = json_loadb(line, length, 0, NULL);

        REQUIRE(job && line[length], "result %zu of the sweep is missing", i);
        sweep.rows[i] = read_row(job);
        json_decref(job);
        line += length + 1;
    }
    return sweep;
}

static void judge(const struct sweep *sweep)
{
    size_t measured[KEY_COUNT] = {0}, dependent = 0, illegal = 0, stable = 0;

    for (const struct row *row = sweep->rows; row < sweep->rows + sweep->count; row++) {
        for (size_t key = 0; key < KEY_COUNT; key++)
            measured[key] += row->values[key] >= 0;
        dependent += row->has_dependency;
        illegal += row->illegal;
        stable += row->stable;
    }
    printf("     %zu forms measured, %zu of them stable; %zu skipped\n", sweep->count, stable,
           sweep->skipped);
    if (__builtin_cpu_supports("avx512f"))
        figure_at_least("forms with a throughput", (double)measured[THROUGHPUT], 4001, "forms");
    figure_share("forms with a throughput", measured[THROUGHPUT], sweep->count, 98);
    figure_share("forms with a latency, of those with a dependency", measured[LATENCY], dependent,
                 95);
    figure_at_most("illegal instructions", (double)illegal, 0, "forms");
    figure_at_most("a full sweep, from POST to the last stored result", sweep->seconds, 30, "s");
}

/* Within 2% however small; a value that only one sweep has disagrees. */
static void compare(const struct sweep *first, const struct sweep *second)
{
    size_t values = 0, agreeing = 0;

    REQUIRE(first->count == second->count, "the sweeps have different forms");
    for (size_t i = 0; i < first->count; i++) {
        for (size_t key = 0; key < KEY_COUNT; key++) {
            const double a = first->rows[i].values[key], b = second->rows[i].values[key];

            values += a >= 0 || b >= 0;
            agreeing += a >= 0 && b >= 0 && MAX_OF(a, b) <= 1.02 * MIN_OF(a, b);
        }
    }
    figure_share("values on which two sweeps agree within 2%", agreeing, values, 97);
}

int main(void)
{
    struct sweep sweeps[2];
    struct daemon daemon;

    daemon_start(&daemon, ARGS("--cpus", api_one_cpu()));
    for (size_t i = 0; i < COUNT_OF(sweeps); i++) {
        sweeps[i] = run_sweep(daemon.http);
        judge(&sweeps[i]);
    }
    daemon_stop(&daemon);
    compare(&sweeps[0], &sweeps[1]);
    free(sweeps[0].rows);
    free(sweeps[1].rows);
    return figure_exit_status();
}
