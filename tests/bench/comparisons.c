/* Comparisons of real blocks and functions at a 2% threshold: is identical code the same, and is a
 * slowdown of 5% slower? An argument, "blocks" or "functions", runs that half alone.
 *
 * The slowdown is 21 copies of a block, or 21 calls of a function, against 20. That need not cost
 * 5% more, so separate jobs first find out whether it does. */
#include <math.h>
#include <string.h>

#include "proto/comparison.h"
#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/blocks.h"
#include "tests/support/figure.h"
#include "tests/support/objects.h"
#include "tests/support/require.h"

enum { BLOCKS = 340, FEWER = 20, MORE = 21, TRUTH_RUNS = 7, MOST_SUBJECTS = 400 };

struct tally {
    size_t of[VERDICT_COUNT], total;
    size_t covering; /* intervals that hold 1 */
    double runs;
};

struct tallies {
    struct tally alone, together, stored;
};

static struct daemon server;

/* Takes over jobs, and gives the first value of each; NAN for one that failed. */
static void run_jobs(json_t *jobs, double *values)
{
    json_t *const batch = json_pack("{so}", "jobs", jobs);
    char *const body = json_dumps(batch, JSON_COMPACT);
    json_t *const ended = http_run_batch(server.http, body);

    for (size_t i = 0; i < json_array_size(ended); i++) {
        const json_t *const value =
            json_at(json_array_get(ended, i), "result.measurements.0.per_snippet");
        values[i] = value ? json_number_value(value) : NAN;
    }
    json_decref(ended);
    json_decref(batch);
    free(body);
}

static double true_ratio(json_t *base, json_t *head)
{
    json_t *const jobs = json_array();
    double values[2 * TRUTH_RUNS], ratios[TRUTH_RUNS];

    for (size_t i = 0; i < COUNT_OF(values); i++)
        json_array_append(jobs, i % 2 ? head : base);
    run_jobs(jobs, values);
    for (size_t i = 0; i < TRUTH_RUNS; i++) {
        ratios[i] = values[2 * i + 1] / values[2 * i];
        if (isnan(ratios[i]))
            return NAN;
    }
    return figure_median(ratios, TRUTH_RUNS);
}

/* Stores two jobs as the sides of one benchmark. False if either fails. */
static bool store_pair(const char *group, size_t index, json_t *base, json_t *head)
{
    json_t *const jobs = json_pack("[o o]", json_copy(base), json_copy(head));
    double values[2] = {NAN, NAN};

    for (size_t i = 0; i < 2; i++)
        json_object_update_new(json_array_get(jobs, i),
                               json_pack("{so s{ss}}", "name", json_sprintf("%s-%zu", group, index),
                                         "labels", group, i ? "head" : "base"));
    run_jobs(jobs, values);
    return !isnan(values[0]) && !isnan(values[1]);
}

static void count_items(const struct http_reply *reply, const bool *wanted, struct tally *tally)
{
    const json_t *item = NULL;
    size_t index = 0;

    REQUIRE(reply->status == 200, "%ld %.500s", reply->status, reply->body);
    json_array_foreach (json_at(reply->json, "items"), index, item) {
        if (!wanted[strtoul(strrchr(json_text_at(item, "name"), '-') + 1, NULL, 10)])
            continue;
        tally->of[comparison_verdict_parse(json_text_at(item, "verdict"))]++;
        tally->total++;
        if (json_number_at(item, "runs") > 1 &&
            !strcmp(json_text_at(item, "verdict"), "inconclusive"))
            printf("     inconclusive: %s, %.3f to %.3f of %.1f cycles\n",
                   json_text_at(item, "name"), json_number_value(json_at(item, "low")),
                   json_number_value(json_at(item, "high")),
                   json_number_value(json_at(item, "base.value")));
        tally->runs += json_number_at(item, "runs");
        tally->covering += json_number_value(json_at(item, "low")) <= 1 &&
                           json_number_value(json_at(item, "high")) >= 1;
    }
}

/* Compares each benchmark of a group alone, and then all of them at once. */
static void compare_group(const char *group, const bool *wanted, size_t count, struct tallies *out)
{
    static const char sides[] = "\"base\": \"base\", \"head\": \"head\", \"threshold\": 0.02";
    char body[256];

    for (size_t i = 0; i < count; i++) {
        if (!wanted[i])
            continue;
        snprintf(body, sizeof body, "{\"label\": \"%s\", \"name\": \"%s-%zu\", %s}", group, group,
                 i, sides);
        count_items(http_post(server.http, "/v1/comparisons?wait=600", body), wanted, &out->alone);
        count_items(http_get(server.http, "/v1/compare?label=%s&name=%s-%zu&base=base&head=head",
                             group, group, i),
                    wanted, &out->stored);
    }

    const double start = figure_now_seconds();
    snprintf(body, sizeof body, "{\"label\": \"%s\", %s}", group, sides);
    count_items(http_post(server.http, "/v1/comparisons?wait=600", body), wanted, &out->together);
    printf("     %s: all in one comparison took %.2f s, and %.1f runs a side\n", group,
           figure_now_seconds() - start, out->together.runs / (double)out->together.total);
}

static double percent(size_t part, size_t whole)
{
    return 100.0 * (double)part / (double)whole;
}

static void report_identical(const char *how, const struct tally *tally)
{
    const size_t alarms = tally->of[VERDICT_SLOWER] + tally->of[VERDICT_FASTER];
    char name[96];

    snprintf(name, sizeof name, "%s: identical is same", how);
    figure_share(name, tally->of[VERDICT_SAME], tally->total, 95);
    snprintf(name, sizeof name, "%s: identical is slower or faster, %zu", how, alarms);
    figure_at_most(name, percent(alarms, tally->total), 0.99, "%");
}

static void report(const struct tallies *identical, const struct tallies *planted)
{
    const struct tally *const stored = &identical->stored;

    report_identical("one at a time", &identical->alone);
    report_identical("all at once", &identical->together);
    figure_share("one at a time: 5% is slower", planted->alone.of[VERDICT_SLOWER],
                 planted->alone.total, 99);
    figure_share("all at once: 5% is slower", planted->together.of[VERDICT_SLOWER],
                 planted->together.total, 99);
    figure_share("stored values: the interval of identical code holds 1", stored->covering,
                 stored->total, 90);
    printf("     stored values: identical is same in %.1f%% and an alarm in %.1f%%; 5%% is slower "
           "in %.1f%%\n",
           percent(stored->of[VERDICT_SAME], stored->total),
           percent(stored->of[VERDICT_SLOWER] + stored->of[VERDICT_FASTER], stored->total),
           percent(planted->stored.of[VERDICT_SLOWER], planted->stored.total));
}

/* Takes over subjects, each a list of three jobs: plain, repeated FEWER times, and MORE times. */
static void bench(const char *kind, json_t *subjects)
{
    const size_t count = json_array_size(subjects);
    bool runs[MOST_SUBJECTS] = {0}, is_slower[MOST_SUBJECTS] = {0};
    struct tallies identical = {0}, planted = {0};
    char same_group[32], planted_group[32];

    REQUIRE(count <= MOST_SUBJECTS, "too many subjects");
    printf("%zu %s\n", count, kind);
    snprintf(same_group, sizeof same_group, "identical_%s", kind);
    snprintf(planted_group, sizeof planted_group, "planted_%s", kind);
    for (size_t i = 0; i < count; i++) {
        json_t *plain = NULL, *fewer = NULL, *more = NULL;

        json_unpack(json_array_get(subjects, i), "[ooo]", &plain, &fewer, &more);
        runs[i] = store_pair(same_group, i, plain, plain);
        is_slower[i] = fabs(true_ratio(fewer, more) - (double)MORE / FEWER) <= 0.005 &&
                       store_pair(planted_group, i, fewer, more);
    }
    compare_group(same_group, runs, count, &identical);
    compare_group(planted_group, is_slower, count, &planted);
    report(&identical, &planted);
    json_decref(subjects);
}

static json_t *block_job(const char *hex, size_t copies)
{
    const size_t length = strlen(hex);
    char *const text = calloc(copies * length + 1, 1);

    REQUIRE(text, "out of memory");
    for (size_t i = 0; i < copies * length; i++)
        text[i] = hex[i % length];
    json_t *const job = json_pack("{ss}", "hex", text);
    free(text);
    return job;
}

/* From all over BHive's blocks and this machine's programs, half each if both are there. */
static json_t *block_subjects(void)
{
    json_t *const blocks = blocks_from_samples(), *const subjects = json_array();
    const size_t sampled = json_array_size(blocks);

    json_t *const cut = blocks_from_binaries(MAX_OF(sampled, BLOCKS));
    json_array_extend(blocks, cut);
    for (size_t i = 0; i < BLOCKS; i++) {
        const char *const hex =
            json_string_value(json_array_get(blocks, i * json_array_size(blocks) / BLOCKS));

        json_array_append_new(subjects, json_pack("[ooo]", block_job(hex, 1), block_job(hex, FEWER),
                                                  block_job(hex, MORE)));
    }
    json_decref(cut);
    json_decref(blocks);
    return subjects;
}

#define BYTES "buffer:4096:read:random=uint8 "
#define FLOATS "buffer:4096:read:random=float "

/* Functions of tests/kernels/timed.c. */
static const struct {
    const char *symbol, *buffers;
    int counts[2];
} kernels[] = {
    {"dot", FLOATS FLOATS, {64, 1024}},
    {"distance", BYTES BYTES, {100, 4096}},
    {"hash", BYTES BYTES, {16, 1024}},
    {"table_crc", BYTES BYTES, {32, 1024}},
    {"gcd", "buffer:64:read:fill=35c1779a0be3 buffer:64:read:fill=91f20d ", {1, 3}},
    {"fibonacci", BYTES BYTES, {6, 12}},
    {"multiply", FLOATS "buffer:4096:write ", {4, 16}},
    {"scale", FLOATS "buffer:4096:write ", {64, 1024}},
    {"histogram", BYTES "buffer:1024 ", {256, 4096}},
    {"copy", BYTES "buffer:4096:write ", {300, 4096}},
};

/* Each kernel gets a caller, repeat_SYMBOL, which the compiler cannot see through. */
static struct object compile_kernels(const char *flags, int calls)
{
    char symbols[256] = "";

    for (size_t i = 0; i < COUNT_OF(kernels); i++)
        snprintf(symbols + strlen(symbols), sizeof symbols - strlen(symbols), " %s",
                 kernels[i].symbol);
    return objects_make(
        &server,
        "for k in%s; do echo \"void repeat_$k(void *a, void *b, uint64_t n) {"
        " typeof($k) *volatile f = $k; for (int i = 0; i < %d; i++) f(a, b, n); }\";"
        " done | cc %s -w -include tests/kernels/timed.c -x c -c - -o $out",
        symbols, calls, flags);
}

static json_t *function_subjects(void)
{
    static const char *const flags[] = {"-O1", "-O2", "-O3 -march=native"};
    json_t *const subjects = json_array();

    for (size_t f = 0; f < COUNT_OF(flags); f++) {
        const struct object fewer = compile_kernels(flags[f], FEWER);
        const struct object more = compile_kernels(flags[f], MORE);

        for (size_t i = 0; i < 2 * COUNT_OF(kernels); i++) {
            char args[256], caller[64];

            snprintf(args, sizeof args, "%sint:%d", kernels[i / 2].buffers,
                     kernels[i / 2].counts[i % 2]);
            snprintf(caller, sizeof caller, "repeat_%s", kernels[i / 2].symbol);
            json_array_append_new(
                subjects,
                json_pack("[ooo]", objects_job(&fewer, kernels[i / 2].symbol, args),
                          objects_job(&fewer, caller, args), objects_job(&more, caller, args)));
        }
    }
    return subjects;
}

int main(int argc, char **argv)
{
    daemon_start(&server, ARGS("--cpus", api_one_cpu()));
    if (argc < 2 || !strcmp(argv[1], "blocks"))
        bench("blocks", block_subjects());
    if (argc < 2 || !strcmp(argv[1], "functions"))
        bench("functions", function_subjects());
    daemon_stop(&server);
    return figure_exit_status();
}
