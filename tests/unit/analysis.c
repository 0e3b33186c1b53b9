/* Clusters and disagreements, against planted answers and a plain quadratic DBSCAN. */
#include <stdlib.h>
#include <string.h>

#include "daemon/history/analysis.h"
#include "daemon/history/density.h"
#include "daemon/history/tolerance.h"
#include "proto/macros.h"
#include "tests/support/http.h"
#include "tests/support/suite.h"

enum { MOST_POINTS = 300 };

static bool are_near(const struct density_input *input, size_t a, size_t b)
{
    for (size_t axis = 0; axis < input->dimensions; axis++)
        if (fabs(input->coordinates[a * input->dimensions + axis] -
                 input->coordinates[b * input->dimensions + axis]) > input->radius)
            return false;
    return true;
}

static uint32_t cluster_slowly(const struct density_input *input, int32_t *labels)
{
    uint32_t neighbours[MOST_POINTS] = {0}, stack[MOST_POINTS + 1], clusters = 0;

    for (uint32_t a = 0; a < input->count; a++) {
        labels[a] = DENSITY_NOISE;
        for (uint32_t b = 0; b < input->count; b++)
            neighbours[a] += are_near(input, a, b);
    }
    for (uint32_t seed = 0; seed < input->count; seed++) {
        if (labels[seed] != DENSITY_NOISE || neighbours[seed] < input->min_points)
            continue;
        stack[0] = seed;
        for (uint32_t height = 1; height;) {
            const uint32_t a = stack[--height];
            for (uint32_t b = 0; b < input->count && neighbours[a] >= input->min_points; b++) {
                if (labels[b] == DENSITY_NOISE && are_near(input, a, b)) {
                    labels[b] = (int32_t)clusters;
                    stack[height++] = b;
                }
            }
        }
        clusters++;
    }
    return clusters;
}

/* Coordinates on a grid, so that ties and distances of exactly the radius are common. */
START_TEST(clusters_are_those_of_the_plain_algorithm)
{
    for (unsigned round = 1, seed = 1; round <= 400; round++) {
        double coordinates[MOST_POINTS * LIMIT_ANALYSIS_KEYS];
        int32_t expected[MOST_POINTS], found[MOST_POINTS];
        const struct density_input input = {coordinates, rand_r(&seed) % MOST_POINTS,
                                            1 + round % LIMIT_ANALYSIS_KEYS, 1,
                                            1 + rand_r(&seed) % 6};
        const unsigned span =
            2 + rand_r(&seed) % (input.dimensions == 1 ? 900 : 150 / input.dimensions);
        uint32_t count = 0;

        for (size_t i = 0; i < COUNT_OF(coordinates); i++)
            coordinates[i] = rand_r(&seed) % span / 2.0;
        ck_assert(density_cluster(&input, found, &count));
        ck_assert_uint_eq(count, cluster_slowly(&input, expected));
        ck_assert_msg(!memcmp(found, expected, input.count * sizeof *found), "round %u", round);
    }
}
END_TEST

START_TEST(the_tolerance_is_relative_above_one_and_absolute_below)
{
    ck_assert(tolerance_allows(100, 102, 0.02) && !tolerance_allows(100, 102.1, 0.02));
    ck_assert(tolerance_allows(0.25, 0.27, 0.02) && !tolerance_allows(0.25, 0.271, 0.02));
    ck_assert(tolerance_allows(0.995, 1.014, 0.02) && !tolerance_allows(0.99, 1.02, 0.02));
    ck_assert(tolerance_allows(-0.01, 0.01, 0.02) && !tolerance_allows(-5, 5, 0.02));
}
END_TEST

static const struct analysis_terms usual = {
    .keys = {{"cycles", "latency", "inverse_throughput"}, 3}, .tolerance = 0.02, .min_points = 2};

static json_t *analyse(struct reading *items, size_t count, const struct analysis_terms *terms)
{
    char *text = NULL;
    size_t size = 0;
    FILE *const out = open_memstream(&text, &size);

    fputc('{', out);
    ck_assert(analysis_print(&(struct readings){items, .count = count}, terms, out));
    fputc('}', out);
    fclose(out);
    json_t *const json = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    ck_assert_msg(json, "%.500s", text);
    free(text);
    return json;
}

#define FORM(text, latency, throughput, ...)                                                       \
    {                                                                                              \
        .name = text, .subject = text, .values = {NAN, latency, throughput}, __VA_ARGS__           \
    }

START_TEST(only_like_values_share_a_cluster)
{
    struct reading items[] = {
        FORM("imul", 3, 1, .stable = true),      FORM("add", 1, 0.25, .stable = true),
        FORM("sub", 1.01, 0.26, .stable = true), FORM("\"or\"", 0.99, 0.24, .stable = false),
        FORM("crc32", 3.03, 1, .stable = true),  FORM("bound", 3, 1, .bounds = {false, true}),
        FORM("store", NAN, 1, .stable = true),   FORM("nothing", NAN, NAN, .stable = true),
        FORM("add", 1, 0.25, .earlier = true)};
    struct analysis_terms terms = usual;
    json_t *json = analyse(items, COUNT_OF(items), &terms);

    ck_assert_double_eq(json_number_at(json, "analysed"), 7);
    ck_assert_str_eq(json_text_at(json, "keys.0"), "latency");
    ck_assert_uint_eq(json_array_size(json_at(json, "clusters")), 2);
    ck_assert_double_eq(json_number_at(json, "clusters.0.size"), 3);
    ck_assert_str_eq(json_text_at(json, "clusters.0.members.2.name"), "\"or\"");
    ck_assert_double_eq(json_number_at(json, "clusters.0.measurements.0.min"), 0.99);
    ck_assert_double_eq(json_number_at(json, "clusters.0.measurements.1.max"), 0.26);
    ck_assert_double_eq(json_number_at(json, "clusters.1.measurements.0.mean"), 3.015);
    ck_assert_str_eq(json_text_at(json, "outliers.0.name"), "bound");
    ck_assert_str_eq(json_text_at(json, "outliers.1.name"), "store");
    ck_assert_uint_eq(json_array_size(json_at(json, "disagreements")), 0);
    json_decref(json);

    terms.only_stable = true;
    terms.tolerance = 0.005;
    json = analyse(items, COUNT_OF(items), &terms);
    ck_assert_uint_eq(json_array_size(json_at(json, "outliers")), 5);
    json_decref(json);
}
END_TEST

START_TEST(repeats_that_differ_are_named)
{
    struct reading items[] = {FORM("div", 14, 7, .id = "a"),
                              FORM("add", 1, 0.25, .id = "b"),
                              FORM("add", 1.01, 0.33, .id = "c", .earlier = true),
                              FORM("div", 18, 7, .id = "d"),
                              FORM("mov", NAN, 1, .id = "e"),
                              FORM("mov", 1, 1, .earlier = true),
                              FORM("mov", 2, 1, .earlier = true)};
    json_t *const json = analyse(items, COUNT_OF(items), &usual);

    ck_assert_uint_eq(json_array_size(json_at(json, "disagreements")), 2);
    ck_assert_str_eq(json_text_at(json, "disagreements.0.name"), "div");
    ck_assert_str_eq(json_text_at(json, "disagreements.0.key"), "latency");
    ck_assert_double_eq(json_number_at(json, "disagreements.0.mean"), 16);
    ck_assert_str_eq(json_text_at(json, "disagreements.1.key"), "inverse_throughput");
    ck_assert_str_eq(json_text_at(json, "disagreements.1.runs.1.id"), "c");
    ck_assert(json_is_true(json_at(json, "disagreements.1.runs.1.earlier")));
    json_decref(json);
}
END_TEST

START_TEST(nothing_to_analyse_is_no_fault)
{
    json_t *const json = analyse(NULL, 0, &usual);

    ck_assert_double_eq(json_number_at(json, "analysed"), 0);
    json_decref(json);
}
END_TEST

/* Two crowds just too far apart: comparing every pair would outlast the test's minute. */
START_TEST(crowds_of_equal_points_are_quick)
{
    enum { COUNT = 2 * LIMIT_BATCH_JOBS };
    double *const coordinates = calloc(2UL * COUNT, sizeof *coordinates);
    int32_t *const labels = calloc(COUNT, sizeof *labels);
    uint32_t count = 0;

    for (size_t i = 1; i < COUNT; i += 2)
        coordinates[2 * i + 1] = 1.001;
    ck_assert(
        density_cluster(&(struct density_input){coordinates, COUNT, 2, 1, 2}, labels, &count));
    ck_assert_uint_eq(count, 2);
    ck_assert_int_eq(labels[COUNT - 1], 1);
    free(labels);
    free(coordinates);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("analysis", &tests);

    tcase_add_test(tests, clusters_are_those_of_the_plain_algorithm);
    tcase_add_test(tests, the_tolerance_is_relative_above_one_and_absolute_below);
    tcase_add_test(tests, only_like_values_share_a_cluster);
    tcase_add_test(tests, repeats_that_differ_are_named);
    tcase_add_test(tests, nothing_to_analyse_is_no_fault);
    tcase_add_test(tests, crowds_of_equal_points_are_quick);
    return suite;
}
