/* GET /v1/results, and what the database holds. */
#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/suite.h"

static struct daemon server;

static void start(void)
{
    daemon_start(&server, ARGS("--cpus", api_one_cpu()));
}

static void stop(void)
{
    daemon_stop(&server);
}

enum { JOBS = 60, SEARCHES = 150 };

/* A filter's value as it is in the query, and the member that must equal it; NULL for any. */
struct search {
    const char *name, *state, *stable, *commit, *suite, *batch, *since, *until;
    int limit;
};

static bool member_is(const json_t *job, const char *path, const char *wanted)
{
    const char *const text = json_string_value(json_at(job, path));

    return !wanted || (text && !strcmp(text, wanted));
}

static bool matches(const json_t *job, const struct search *search)
{
    const char *const ended = json_text_at(job, "ended_at");

    return member_is(job, "name", search->name) && member_is(job, "state", search->state) &&
           member_is(job, "labels.commit", search->commit) &&
           member_is(job, "labels.suite", search->suite) &&
           member_is(job, "batch", search->batch) &&
           (!search->stable ||
            json_at(job, "result.stable") == json_boolean(*search->stable == 't')) &&
           (!search->since || strcmp(ended, search->since) >= 0) &&
           (!search->until || strcmp(ended, search->until) < 0);
}

static json_t *fetch_all_pages(const struct search *search)
{
    const char *const pairs[][2] = {
        {"name", search->name},         {"state", search->state},
        {"stable", search->stable},     {"label.commit", search->commit},
        {"label.suite", search->suite}, {"batch", search->batch},
        {"since", search->since},       {"until", search->until}};
    json_t *const found = json_array();
    char path[512];
    int length = snprintf(path, sizeof path, "/v1/results?limit=%d", search->limit);

    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (pairs[i][1])
            length += snprintf(path + length, sizeof path - (size_t)length, "&%s=%s", pairs[i][0],
                               pairs[i][1]);
    for (const json_t *page = http_get(server.http, "%s", path)->json;;) {
        json_array_extend(found, json_at(page, "items"));
        if (json_is_null(json_at(page, "next")))
            return found;
        ck_assert_uint_eq(json_array_size(json_at(page, "items")), search->limit);
        page = http_get(server.http, "%s&cursor=%s", path, json_text_at(page, "next"))->json;
    }
}

#define PICK(seed, ...)                                                                            \
    ((const char *[]){__VA_ARGS__})[rand_r(seed) % COUNT_OF(((const char *[]){__VA_ARGS__}))]

static json_t *run_random_batch(unsigned *seed)
{
    json_t *const batch = json_pack("{s[]}", "jobs");

    for (int i = 0; i < JOBS / 2; i++)
        json_array_append_new(
            json_at(batch, "jobs"),
            json_pack("{ss ss s{ss* ss*}}", "hex", PICK(seed, "90", "4801d8", "0f0b"), "name",
                      PICK(seed, "a", "b", "c"), "labels", "commit", PICK(seed, "x", "y", NULL),
                      "suite", PICK(seed, "x", "x", NULL)));
    char *const text = json_dumps(batch, 0);
    json_t *const jobs = http_run_batch(server.http, text);
    free(text);
    json_decref(batch);
    return jobs;
}

START_TEST(any_filters_give_what_a_scan_gives)
{
    unsigned seed = 1;
    json_t *const first = run_random_batch(&seed);
    json_decref(run_random_batch(&seed));
    json_t *const all = fetch_all_pages(&(struct search){.limit = 1000});
    size_t total = 0;

    ck_assert_uint_eq(json_array_size(all), JOBS);
    for (size_t i = 1; i < JOBS; i++)
        ck_assert_str_gt(json_text_at(json_array_get(all, i - 1), "ended_at"),
                         json_text_at(json_array_get(all, i), "ended_at"));
    for (int round = 0; round < SEARCHES; round++) {
        const struct search search = {
            .name = PICK(&seed, "a", "b", NULL, NULL, NULL),
            .state = PICK(&seed, "done", "failed", NULL, NULL, NULL),
            .stable = PICK(&seed, "true", "false", NULL, NULL, NULL, NULL),
            .commit = PICK(&seed, "x", "y", NULL, NULL),
            .suite = PICK(&seed, "x", NULL),
            .batch = PICK(&seed, json_text_at(first, "0.batch"), NULL, NULL),
            .since = PICK(&seed, json_text_at(all, "50.ended_at"), NULL),
            .until = PICK(&seed, json_text_at(all, "10.ended_at"), NULL),
            .limit = 1 + rand_r(&seed) % 9};
        json_t *const found = fetch_all_pages(&search);
        size_t index = 0, count = 0;
        const json_t *job = NULL;

        json_array_foreach (search.batch ? first : all, index, job)
            if (matches(job, &search))
                ck_assert_msg(json_equal(job, json_array_get(found, count++)), "round %d", round);
        ck_assert_uint_eq(json_array_size(found), count);
        total += count;
        json_decref(found);
    }
    ck_assert_uint_gt(total, SEARCHES);
    json_decref(all);
    json_decref(first);
}
END_TEST

static size_t count_results(const char *filter, const char *value)
{
    const struct http_reply *const reply =
        http_get(server.http, "/v1/results?%s=%s", filter, value);

    ck_assert_msg(reply->status == 200, "%s", reply->body);
    return json_array_size(json_at(reply->json, "items"));
}

START_TEST(host_and_mode_filter_and_text_stays_text)
{
    json_t *const job = http_run_job(
        server.http,
        "{\"hex\": \"90\", \"name\": \"' OR 1 --\", \"labels\": {\"a.b\\\"\": \"%\"}}");

    json_decref(http_run_job(server.http, "{\"hex\": \"90\", \"mode\": \"uops\"}"));
    ck_assert_uint_eq(count_results("host", json_text_at(job, "result.host.hostname")), 2);
    ck_assert_uint_eq(count_results("host", "elsewhere"), 0);
    ck_assert_uint_eq(count_results("mode", "uops"), 1);
    ck_assert_uint_eq(count_results("name", "'+OR+1+--"), 1);
    ck_assert_uint_eq(count_results("label.a.b%22", "%25"), 1);
    ck_assert_uint_eq(count_results("since", "2020-01-01"), 2);
    ck_assert_uint_eq(count_results("until", "2020-01-01"), 0);
    json_decref(job);
}
END_TEST

START_TEST(bad_filters_are_refused)
{
    static const char *const queries[][2] = {
        {"limit=0", "limit"},         {"limit=1001", "1000"},   {"cursor=x", "next"},
        {"state=queued", "/v1/jobs"}, {"mode=fast", "cycles"},  {"stable=maybe", "true or false"},
        {"since=yesterday", "since"}, {"format=xml", "ndjson"}, {"nme=a", "label.KEY"},
        {"name=%ff", "UTF-8"},        {"name=a%00b", "%00"}};

    for (size_t i = 0; i < COUNT_OF(queries); i++)
        api_expect_problem(http_get(server.http, "/v1/results?%s", queries[i][0]), 400,
                           queries[i][1]);
}
END_TEST

START_TEST(ndjson_gives_everything_unless_limited)
{
    enum { MANY = 1300 };
    char *const body = api_batch_of("{\"hex\": \"zz\"}", MANY);

    ck_assert_int_eq(http_post(server.http, "/v1/batches?wait=50", body)->status, 200);
    json_t *const all = http_reply_lines(http_get(server.http, "/v1/results?format=ndjson"));
    ck_assert_uint_eq(json_array_size(all), MANY);

    const struct http_reply *reply = http_get(server.http, "/v1/results?format=ndjson&limit=7");
    ck_assert_str_eq(http_header(reply, "content-type"), "application/x-ndjson");
    reply = http_get(server.http, "/v1/results?format=ndjson&limit=1&cursor=%s",
                     http_header(reply, "next-cursor"));
    ck_assert(json_equal(reply->json, json_array_get(all, 7)));
    json_decref(all);
    free(body);
}
END_TEST

START_TEST(large_members_are_stored_once_and_left_out_of_listings)
{
    enum { DIGITS = 20000 };
    char *const hex = calloc(DIGITS + 1, 1);

    for (size_t i = 0; i < DIGITS; i++)
        hex[i] = i % 2 ? '0' : '9';
    json_decref(http_run_job_json(server.http, json_pack("{ss ss}", "hex", hex, "name", "a")));
    json_t *const job =
        http_run_job_json(server.http, json_pack("{ss ss}", "hex", hex, "name", "b"));
    ck_assert_str_eq(json_text_at(job, "job.hex"), hex);
    ck_assert_str_eq(json_text_at(job, "result.code.hex"), hex);
    ck_assert_int_eq(api_query_integer(&server, "SELECT count(*) FROM contents WHERE size > 20000"),
                     2);

    const json_t *const listed = json_at(http_get(server.http, "/v1/results")->json, "items.0");
    ck_assert_ptr_null(json_at(listed, "job.hex"));
    ck_assert_str_eq(json_text_at(listed, "job.name"), "b");
    ck_assert_str_eq(json_text_at(listed, "omitted.0"), "job.hex");
    ck_assert_str_eq(json_text_at(listed, "omitted.1"), "result.code");
    json_decref(job);
    free(hex);
}
END_TEST

START_TEST(sqlite3_can_read_results_samples_and_counters)
{
    json_t *const job = http_run_job(server.http, "{\"hex\": \"480fafc0\", \"name\": \"imul\"}");

    ck_assert_double_eq_tol(
        (double)api_query_integer(
            &server,
            "SELECT per_snippet * 1000 FROM results WHERE name = 'imul' AND key = 'cycles'"),
        json_number_at(job, "result.measurements.0.per_snippet") * 1000, 2);
    ck_assert_double_eq(
        (double)api_query_integer(&server, "SELECT count(*) FROM samples, json_each(kept)"),
        json_number_at(job, "result.measurements.0.samples"));
    ck_assert_double_eq((double)api_query_integer(&server, "SELECT repetitions FROM validation"),
                        json_number_at(job, "result.validation.repetitions"));
    ck_assert_int_eq(api_query_integer(&server, "SELECT count(*) FROM pragma_foreign_key_check"),
                     0);
    json_decref(job);
}
END_TEST

/* Both filters are too broad to sample. They meet in few jobs, which lie at the ends of runs. */
START_TEST(broad_filters_find_the_few_jobs_that_they_share)
{
    static const char *const others[] = {"label.b=1", "submitter=s", "state=failed", "name=n"};

    api_edit_database(&server,
                      "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 14000),"
                      " kinds AS (SELECT i, i / 500 % 2 OR i IN (1000, 6499, 13000) AS a,"
                      " i / 500 % 2 = 0 AS b FROM n)"
                      " INSERT INTO jobs (ended, id, submitted, submitter, state, name, mode, "
                      "host, stable, labels,"
                      " request) SELECT i, printf('%028d', i), 1, iif(b, 's', NULL),"
                      " iif(b, 'failed', 'cancelled'), iif(b, 'n', 'm'), 'cycles', 1, 0,"
                      " json_object('a', a || '', 'b', b || ''), '{}' FROM kinds");
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        const json_t *const page =
            http_get(server.http, "/v1/results?label.a=1&%s", others[i])->json;
        ck_assert_uint_eq(json_array_size(json_at(page, "items")), 3);
        ck_assert_int_eq(strtol(json_text_at(page, "items.0.id"), NULL, 10), 13000);
        ck_assert_int_eq(strtol(json_text_at(page, "items.2.id"), NULL, 10), 1000);
    }
    api_edit_database(&server, "UPDATE jobs SET name = 'rare' WHERE ended IN (999, 1000, 1001)");
    ck_assert_uint_eq(json_array_size(json_at(
                          http_get(server.http, "/v1/results?label.a=1&name=rare")->json, "items")),
                      2);
    /* Cancelled jobs have their own index of names. */
    const json_t *const mixed = http_get(server.http, "/v1/results?name=rare&limit=2")->json;
    ck_assert_str_eq(json_text_at(mixed, "items.0.state"), "failed");
    ck_assert_str_eq(json_text_at(http_get(server.http, "/v1/results?name=rare&cursor=%s",
                                           json_text_at(mixed, "next"))
                                      ->json,
                                  "items.0.state"),
                     "cancelled");
    ck_assert_uint_eq(
        json_array_size(
            json_at(http_get(server.http, "/v1/results?label.b=0&state=failed")->json, "items")),
        0);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("results", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, any_filters_give_what_a_scan_gives);
    tcase_add_test(tests, host_and_mode_filter_and_text_stays_text);
    tcase_add_test(tests, bad_filters_are_refused);
    tcase_add_test(tests, ndjson_gives_everything_unless_limited);
    tcase_add_test(tests, large_members_are_stored_once_and_left_out_of_listings);
    tcase_add_test(tests, sqlite3_can_read_results_samples_and_counters);
    tcase_add_test(tests, broad_filters_find_the_few_jobs_that_they_share);
    return suite;
}
