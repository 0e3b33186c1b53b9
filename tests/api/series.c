/* GET /v1/series, and replay. */
#include <string.h>

#include "tests/support/history.h"
#include "tests/support/suite.h"

static const json_t *get_series(const char *query)
{
    const struct http_reply *const reply = http_get(history_daemon.http, "/v1/series?%s", query);

    ck_assert_msg(reply->status == 200 && reply->json, "%ld %s", reply->status, reply->body);
    return reply->json;
}

static size_t size_at(const json_t *json, const char *path)
{
    ck_assert(json_is_array(json_at(json, path)));
    return json_array_size(json_at(json, path));
}

START_TEST(ten_equal_results_and_a_double_one_are_a_regression)
{
    for (int i = 0; i < 10; i++)
        history_plant("dot", "old", 3);
    const struct id last = history_plant("dot", "new", 6);
    const json_t *const series = json_at(get_series("name=dot"), "items.0");

    ck_assert_uint_eq(size_at(series, "points"), 11);
    ck_assert_str_eq(json_text_at(series, "points.10.job"), last.text);
    ck_assert_double_eq(json_number_at(series, "summary.count"), 11);
    ck_assert_double_eq(json_number_at(series, "summary.min"), 3);
    ck_assert_double_eq_tol(json_number_at(series, "summary.mean"), 36.0 / 11, 1e-4);
    ck_assert_double_eq(json_number_at(series, "summary.median"), 3);
    ck_assert_double_eq(json_number_at(series, "summary.max"), 6);
    ck_assert_uint_eq(size_at(series, "change_points"), 1);
    ck_assert_double_eq(json_number_at(series, "change_points.0.index"), 10);
    ck_assert_double_eq(json_number_at(series, "change_points.0.ratio"), 2);
    ck_assert_str_eq(json_text_at(series, "change_points.0.verdict"), "slower");
    ck_assert(json_is_false(json_at(series, "change_points.0.code_changed")));
    ck_assert_uint_eq(size_at(get_series("name=dot&threshold=150%25"), "items.0.change_points"), 0);

    const json_t *const item =
        json_at(http_get(history_daemon.http, "/v1/compare?base=old&head=new")->json, "items.0");
    ck_assert_str_eq(json_text_at(item, "verdict"), "slower");
    ck_assert(json_number_at(item, "low") < 2 && json_number_at(item, "high") > 2);
}
END_TEST

START_TEST(the_copy_of_a_value_gives_what_its_row_gives)
{
    history_run("dot", "a", HISTORY_FAST);
    history_run("dot", "b", "'instruction': 'add r64, r64'");
    ck_assert_int_eq(api_query_integer(&history_daemon, "SELECT count(judged_key) FROM jobs"), 1);

    json_t *const copied = json_deep_copy(get_series("name=dot"));
    ck_assert_uint_eq(size_at(copied, "items"), 3);
    history_edit("UPDATE measurements SET low = low");
    ck_assert_int_eq(api_query_integer(&history_daemon, "SELECT count(judged_key) FROM jobs"), 0);
    ck_assert(json_equal(copied, get_series("name=dot")));
    json_decref(copied);
}
END_TEST

START_TEST(a_new_kernel_stays_in_the_series_and_is_shown)
{
    history_plant("dot", "a", 3);
    const struct id upgraded = history_plant("dot", "b", 3);
    history_rehost(&upgraded, "kernel", "9.9.9");
    history_rehost(&upgraded, "microcode", "0xfeed");
    history_rehost(&upgraded, "version", "7.0");

    const json_t *const page = get_series("name=dot");
    ck_assert_uint_eq(size_at(page, "items"), 1);
    ck_assert_uint_eq(size_at(page, "items.0.host_changes"), 3);
    ck_assert_double_eq(json_number_at(page, "items.0.host_changes.0.index"), 1);
    ck_assert_str_eq(json_text_at(page, "items.0.host_changes.0.field"), "kernel");
    ck_assert_str_eq(json_text_at(page, "items.0.host_changes.0.to"), "9.9.9");
    ck_assert_str_eq(json_text_at(page, "items.0.host_changes.2.from"), SNIPBENCH_VERSION);
}
END_TEST

START_TEST(other_inputs_modes_processors_and_clocks_are_other_series)
{
    history_run("dot", NULL, HISTORY_FAST);
    history_run("dot", NULL, HISTORY_SLOW ", 'samples': 20");
    history_run("dot", NULL, "'hex': 'cc'");
    history_run("dot", NULL, HISTORY_FAST ", 'registers': {'rax': 49, 'rbx': 1}");
    history_run("dot", NULL, HISTORY_FAST ", 'registers': {'RBX': 1, 'rax': '0x31'}");
    ck_assert_uint_eq(size_at(get_series("name=dot"), "items"), 2);
    ck_assert_uint_eq(size_at(get_series("name=dot"), "items.0.points"), 2);
    ck_assert_uint_eq(size_at(get_series("name=dot"), "items.1.points"), 2);

    history_run("dot", NULL, HISTORY_FAST ", 'memory': []");
    history_run("dot", NULL, HISTORY_FAST ", 'init': 'mov eax, 1'");
    history_run("dot", NULL, HISTORY_FAST ", 'mode': 'count'");
    const struct id other_cpu = history_run("dot", NULL, HISTORY_FAST);
    const struct id other_core = history_run("dot", NULL, HISTORY_FAST);
    history_rehost(&other_cpu, "cpu_model", "Other");
    history_rehost(&other_core, "core_type", "other");
    history_edit("UPDATE jobs SET clock = iif(clock = 'pmu', 'tsc', 'pmu') WHERE id = '%s'",
                 history_run("dot", NULL, HISTORY_FAST).text);
    ck_assert_uint_eq(size_at(get_series("name=dot"), "items"), 8);
    ck_assert_str_eq(json_text_at(get_series("name=dot&mode=count"), "items.0.key"),
                     "instructions");
}
END_TEST

START_TEST(a_label_keeps_its_first_place_and_its_newest_value)
{
    history_plant("dot", "zulu", 3);
    history_plant("dot", "al\"pha", 4);
    history_plant("dot", NULL, 9);
    history_plant("dot", "zulu", 5);
    history_plant("dot", "", 6);

    const json_t *const points = json_at(get_series("name=dot&by=commit"), "items.0.points");
    ck_assert_uint_eq(json_array_size(points), 3);
    ck_assert_str_eq(json_text_at(points, "0.label"), "zulu");
    ck_assert_double_eq(json_number_at(points, "0.value"), 5);
    ck_assert_double_eq(json_number_at(points, "0.runs"), 2);
    ck_assert_str_eq(json_text_at(points, "1.label"), "al\"pha");
    ck_assert_str_eq(json_text_at(points, "2.label"), "");
    ck_assert_uint_eq(size_at(get_series("name=dot&label.commit=zulu"), "items.0.points"), 2);
}
END_TEST

START_TEST(older_jobs_are_on_the_next_page)
{
    char query[96];

    for (int value = 1; value <= 3; value++)
        history_plant("dot", NULL, value);
    const json_t *page = get_series("name=dot&limit=2");
    ck_assert_double_eq(json_number_at(page, "items.0.summary.min"), 2);
    snprintf(query, sizeof query, "name=dot&limit=2&cursor=%s", json_text_at(page, "next"));
    page = get_series(query);
    ck_assert_double_eq(json_number_at(page, "items.0.summary.max"), 1);
    ck_assert(json_is_null(json_at(page, "next")));
}
END_TEST

START_TEST(keys_choose_the_values)
{
    history_run("imul", NULL, "'instruction': 'imul r64, r64'");
    history_run("dot", NULL, HISTORY_FAST ", 'counters': ['page-faults']");
    ck_assert_uint_eq(size_at(get_series("name=imul"), "items"), 2);
    ck_assert_uint_eq(size_at(get_series("name=imul&key=latency"), "items"), 1);
    ck_assert_uint_eq(size_at(get_series("name=dot"), "items"), 1);
    ck_assert_uint_eq(size_at(get_series("name=dot&key=none"), "items"), 0);
    ck_assert_uint_eq(size_at(get_series("name=none"), "items"), 0);
    api_expect_problem(http_get(history_daemon.http, "/v1/series"), 400, "name");
    api_expect_problem(http_get(history_daemon.http, "/v1/series?name=a&limit=10001"), 400,
                       "10000");
}
END_TEST

static const struct http_reply *replay(const char *id)
{
    char path[128];

    snprintf(path, sizeof path, "/v1/jobs/%s/replay?wait=50", id);
    return http_send(history_daemon.http, &(struct http_request){.method = "POST", .path = path});
}

START_TEST(a_replay_has_the_same_code_and_start_and_joins_no_history)
{
    char fields[1024];

    /* Long enough to be stored apart from the rest of the request. */
    snprintf(fields, sizeof fields, "'asm': 'add rax, [rbx] #%600s', 'registers': {'rax': 7}", "");
    const struct id id = history_run("dot", "a", fields);
    json_t *const original =
        json_incref(http_get(history_daemon.http, "/v1/jobs/%s", id.text)->json);
    const struct http_reply *const reply = replay(id.text);

    ck_assert_int_eq(reply->status, 200);
    ck_assert_str_ne(json_text_at(reply->json, "id"), id.text);
    ck_assert_str_eq(json_text_at(reply->json, "labels.replay_of"), id.text);
    for (const char *const *path = ARGS("name", "job.asm", "result.code", "result.start"); *path;
         path++)
        ck_assert_msg(json_equal(json_at(original, *path), json_at(reply->json, *path)), "%s",
                      *path);
    json_decref(original);
    ck_assert_uint_eq(size_at(get_series("name=dot"), "items.0.points"), 1);
    ck_assert_str_eq(json_text_at(http_get(history_daemon.http, "/v1/compare?base=a&head=a")->json,
                                  "items.0.head.job"),
                     id.text);
    ck_assert_int_eq(replay(history_run("trap", NULL, "'hex': 'cc'").text)->status, 422);
    api_expect_problem(replay("none"), 404, "no ended job");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("series", &tests);

    history_add_fixture(tests);
    tcase_add_test(tests, ten_equal_results_and_a_double_one_are_a_regression);
    tcase_add_test(tests, the_copy_of_a_value_gives_what_its_row_gives);
    tcase_add_test(tests, a_new_kernel_stays_in_the_series_and_is_shown);
    tcase_add_test(tests, other_inputs_modes_processors_and_clocks_are_other_series);
    tcase_add_test(tests, a_label_keeps_its_first_place_and_its_newest_value);
    tcase_add_test(tests, older_jobs_are_on_the_next_page);
    tcase_add_test(tests, keys_choose_the_values);
    tcase_add_test(tests, a_replay_has_the_same_code_and_start_and_joins_no_history);
    return suite;
}
