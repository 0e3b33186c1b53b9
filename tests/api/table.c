/* The instruction table, its diff and the analysis, through the API and the client. Values that
 * must be exact are planted in the database. */
#include <signal.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/measuring.h"
#include "tests/support/suite.h"

static struct daemon server;

static void start(void)
{
    daemon_start(&server, NULL);
}

static void stop(void)
{
    daemon_stop(&server);
}

static struct id run(const char *path, const char *body)
{
    const struct id id = api_submit(server.http, path, body);

    ck_assert_str_eq(
        json_text_at(http_get(server.http, "/v1/batches/%s?wait=50", id.text)->json, "state"),
        "done");
    return id;
}

/* Changes the database between two daemons. */
__attribute__((format(printf, 1, 2))) static void plant(const char *format, ...)
{
    sqlite3 *db = NULL;
    char sql[2048];
    va_list args;

    va_start(args, format);
    vsnprintf(sql, sizeof sql, format, args);
    va_end(args);
    daemon_signal(&server, SIGTERM);
    ck_assert_int_eq(sqlite3_open(server.database, &db), SQLITE_OK);
    ck_assert_msg(sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK, "%s", sqlite3_errmsg(db));
    sqlite3_close(db);
    daemon_launch(&server, NULL);
}

#define LEVEL_ALL "UPDATE jobs SET stable = 1; UPDATE measurements SET per_snippet = 4;"
#define JOB_OF "(SELECT ended FROM jobs WHERE batch = '%s' AND name = '%s')"
#define SET_LATENCY                                                                                \
    "UPDATE measurements SET per_snippet = %g WHERE key = 'latency' AND job = " JOB_OF ";"

static size_t count_at(const json_t *json, const char *path)
{
    ck_assert_msg(json_is_array(json_at(json, path)), "no list %s", path);
    return json_array_size(json_at(json, path));
}

static const json_t *table(const char *query)
{
    return http_get(server.http, "/v1/instructions?%s", query)->json;
}

START_TEST(filters_find_their_rows)
{
    static const struct {
        const char *query;
        size_t rows;
    } cases[] = {
        {"", 6},
        {"mnemonic=BSWAP", 2},
        {"mnemonic=bswap,%20pmullw,", 6},
        {"mnemonic=add", 0},
        {"extension=sse2", 2},
        {"extension=mmx,base", 4},
        {"class=Memory", 2},
        {"class=vector&extension=MMX", 1},
        {"q=XMM+m128", 1},
        {"q=%25", 0},
        {"q='%20OR%201", 0},
    };

    ck_assert_uint_eq(count_at(table(""), "items"), 0);
    run("/v1/sweeps", "{\"mnemonics\": [\"hlt\"]}");
    run("/v1/batches", "{\"jobs\": [{\"instruction\": \"bswap r64\"}, {\"instruction\": \"bswap "
                       "r32\"}, {\"asm\": \"nop\"}]}");
    run("/v1/sweeps", "{\"mnemonics\": [\"pmullw\"]}");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_msg(count_at(table(cases[i].query), "items") == cases[i].rows, "%s",
                      cases[i].query);

    const json_t *const row = json_at(table("q=pmullw+xmm&class=vector"), "items.0");
    ck_assert_str_eq(json_text_at(row, "form"), "pmullw xmm, xmm");
    ck_assert_str_eq(json_text_at(row, "extension"), "SSE2");
    ck_assert_between(json_number_at(row, "latency.value"), 1.5, 12);
    ck_assert_between(json_number_at(row, "inverse_throughput.value"), 0.1, 4);
    ck_assert_uint_eq(count_at(row, "latency.pairs"), 2);
    ck_assert(json_is_null(json_at(row, "uops")));

    ck_assert_str_eq(json_text_at(table("limit=4"), "next"), "4");
    ck_assert_uint_eq(count_at(table("limit=4&cursor=4"), "items"), 2);
    ck_assert(json_is_null(json_at(table("limit=6"), "next")));
}
END_TEST

START_TEST(mistakes_are_named)
{
    static const struct {
        const char *path, *words;
        long status;
    } cases[] = {
        {"instructions?mnemonic=imull0", "imul", 400},
        {"instructions?extension=AVX9", "unknown extension", 400},
        {"instructions?class=simd", "scalar, vector, memory", 400},
        {"instructions?host=nowhere", "those with results are", 404},
        {"instructions?sweep=7", "there is no", 404},
        {"instructions/diff?base=a", "head: give", 400},
        {"instructions/diff?base=a&head=b&tolerance=2%25", "tolerance: give a fraction", 400},
        {"batches/7/analysis", "there is no batch", 404},
        {"batches/7/analysis?tolerance=0", "tolerance: give a fraction", 400},
        {"batches/7/analysis?keys=a,b,c,d,e", "at most 4", 400},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        api_expect_problem(http_get(server.http, "/v1/%s", cases[i].path), cases[i].status,
                           cases[i].words);
}
END_TEST

START_TEST(each_value_is_the_newest_that_holds_for_the_form)
{
    const struct id first = run("/v1/batches", "{\"jobs\": [{\"instruction\": \"xor r32, r32\"}]}");
    const struct id second =
        run("/v1/batches", "{\"jobs\": [{\"instruction\": \"XOR eax, ebx\", \"mode\": \"latency\"},"
                           "{\"instruction\": \"xor eax, eax\"},"
                           "{\"instruction\": \"xor eax, [rbx+rcx]\"},"
                           "{\"instruction\": \"xor r32, r32\", \"unroll\": 1, \"loops\": 1}]}");
    const json_t *const rows = table("");
    char id[sizeof first.text + 2];

    ck_assert_uint_eq(count_at(rows, "items"), 1);
    snprintf(id, sizeof id, "%s-0", second.text);
    ck_assert_str_eq(json_text_at(rows, "items.0.latency.job"), id);
    snprintf(id, sizeof id, "%s-0", first.text);
    ck_assert_str_eq(json_text_at(rows, "items.0.inverse_throughput.job"), id);
    ck_assert_str_eq(
        json_text_at(http_get(server.http, "/v1/instructions?sweep=%s", first.text)->json,
                     "items.0.latency.job"),
        id);
}
END_TEST

START_TEST(failed_skipped_and_bounded_forms_are_marked)
{
    const struct id sweep = run("/v1/sweeps", "{\"mnemonics\": [\"hlt\", \"aaa\", \"pmovmskb\"]}");

    run("/v1/batches", "{\"jobs\": [{\"instruction\": \"wrmsr\"}]}");
    ck_assert_str_eq(json_text_at(table("mnemonic=wrmsr"), "items.0.error.code"),
                     "illegal_instruction");
    ck_assert_str_eq(json_text_at(table("mnemonic=pmovmskb"), "items.0.latency.bound"), "upper");
    ck_assert_ptr_null(json_at(table(""), "skipped"));
    ck_assert_str_eq(json_text_at(table("skipped=true&mnemonic=cli"), "skipped.0.reason"),
                     "privileged");

    const char *const path = "/v1/instructions?skipped=true&sweep=%s%s";
    ck_assert_uint_eq(count_at(http_get(server.http, path, sweep.text, "")->json, "skipped"), 2);
    ck_assert_str_eq(json_text_at(http_get(server.http, path, sweep.text, "&mnemonic=aaa")->json,
                                  "skipped.0.reason"),
                     "no_encoding");
    ck_assert_contains(http_get(server.http, path, sweep.text, "&format=csv")->body,
                       ",skipped,only the kernel may run it\r\n");

    const char *const out =
        client_expect(&server, 0, NULL, ARGS("table", "--skipped", "--mnemonic", "pmovmskb,wrmsr"))
            ->out;
    ck_assert_contains(out, "<=");
    ck_assert_contains(out, "FAILED: ");
    ck_assert_contains(out, "only the kernel may run it");
}
END_TEST

START_TEST(two_sweeps_and_two_hosts_are_diffed)
{
    const struct id base = run("/v1/sweeps", "{\"mnemonics\": [\"pmullw\", \"bswap\"]}");
    const struct id head = run("/v1/sweeps", "{\"mnemonics\": [\"pmullw\"]}");
    const char *const path = "/v1/instructions/diff?base=%s&head=%s%s";

    plant(LEVEL_ALL SET_LATENCY SET_LATENCY SET_LATENCY
          "INSERT INTO hosts (hash, description) SELECT 'x', json_set(description, '$.hostname',"
          " '=other') FROM hosts LIMIT 1;"
          "UPDATE jobs SET host = last_insert_rowid() WHERE batch = '%s';"
          "UPDATE form_jobs SET hostname = '=other' WHERE batch = '%s'",
          5.0, head.text, "pmullw xmm, xmm", 2.0, head.text, "pmullw mm, mm", 4.07, head.text,
          "pmullw xmm, m128", head.text, head.text);

    for (int by_host = 0; by_host < 2; by_host++) {
        const json_t *const diff =
            http_get(server.http, path, base.text, by_host ? "%3Dother" : head.text, "&q=pmullw")
                ->json;
        ck_assert_uint_eq(count_at(diff, "items"), 2);
        ck_assert_double_eq(json_number_at(diff, "counts.same"), 6);
        ck_assert_str_eq(json_text_at(diff, "items.0.form"), "pmullw mm, mm");
        ck_assert_double_eq(json_number_at(diff, "items.0.ratio"), 0.5);
        ck_assert_double_eq(json_number_at(diff, "items.1.head.value"), 5);
    }
    ck_assert_double_ge(json_number_at(http_get(server.http, path, base.text, head.text, "")->json,
                                       "counts.only_base"),
                        4);
    ck_assert_uint_eq(
        count_at(http_get(server.http, path, base.text, head.text, "&q=mul&tolerance=0.3")->json,
                 "items"),
        1);
    ck_assert_uint_eq(count_at(table("mnemonic=pmullw"), "items"), 8);
    ck_assert_uint_eq(count_at(table("host=%3Dother"), "items"), 4);

    const char *out =
        client_expect(&server, 0, NULL, ARGS("table", "--csv", "--host", "=other"))->out;
    ck_assert_contains(out, "\r\n\"pmullw xmm, xmm\",pmullw,SSE2,SSE2,vector,legacy,5,");
    ck_assert_contains(out, ",'=other,");
    out = client_expect(&server, 0, NULL, ARGS("table", "--base", base.text, "--head", "=other"))
              ->out;
    ck_assert_contains(out, "1.25");
    ck_assert_contains(out, "only_base");
}
END_TEST

START_TEST(a_sweep_is_held_against_earlier_results_of_its_cpu)
{
    const char *const body = "{\"mnemonics\": [\"pmullw\"]}";
    const struct id foreign = run("/v1/sweeps", body);
    const struct id earlier = run("/v1/sweeps", body);
    const struct id sweep = run("/v1/sweeps", body);
    const struct id later = run("/v1/sweeps", body);

    plant(LEVEL_ALL SET_LATENCY SET_LATENCY SET_LATENCY SET_LATENCY
          "UPDATE jobs SET stable = 0 WHERE ended = " JOB_OF ";"
          "INSERT INTO hosts (hash, description) SELECT 'x', json_set(description, '$.cpu_model',"
          " 'other') FROM hosts LIMIT 1;"
          "UPDATE jobs SET host = last_insert_rowid() WHERE batch = '%s'",
          6.0, earlier.text, "pmullw xmm, xmm", 7.0, foreign.text, "pmullw mm, mm", 8.0, later.text,
          "pmullw mm, mm", 9.0, earlier.text, "pmullw mm, mm", earlier.text, "pmullw mm, mm",
          foreign.text);

    const json_t *const analysis =
        http_get(server.http, "/v1/sweeps/%s/analysis", sweep.text)->json;
    ck_assert_double_eq(json_number_at(analysis, "analysed"), 4);
    ck_assert_uint_eq(count_at(analysis, "disagreements"), 1);
    ck_assert_str_eq(json_text_at(analysis, "disagreements.0.name"), "pmullw xmm, xmm");
    ck_assert_double_eq(json_number_at(analysis, "disagreements.0.max"), 6);
    ck_assert(json_is_true(json_at(analysis, "disagreements.0.runs.1.earlier")));
    ck_assert_contains(client_expect(&server, 0, NULL, ARGS("analyze", sweep.text))->out,
                       "repeats disagree: pmullw xmm, xmm");
}
END_TEST

START_TEST(a_batch_falls_into_its_clusters)
{
    const struct id batch = run(
        "/v1/batches",
        "{\"jobs\": [{\"asm\": \"imul rax, rax\"}, {\"hex\": \"480fafc0\", \"name\": \"again\"},"
        "{\"asm\": \"imul rax, rax\", \"registers\": {\"rax\": 3}}, {\"asm\": \"add rax, rbx\"},"
        "{\"asm\": \"sub rax, rbx\"}, {\"asm\": \"nop\"}, {\"asm\": \"ud2\"}]}");

    plant("UPDATE measurements SET per_snippet = (SELECT json('[3, 3.05, 3.1, 1, 1.01, 0.2]') ->>"
          " jobs.position FROM jobs WHERE ended = job)");
    const json_t *analysis = http_get(server.http, "/v1/batches/%s/analysis", batch.text)->json;
    ck_assert_double_eq(json_number_at(analysis, "analysed"), 6);
    ck_assert_uint_eq(count_at(analysis, "clusters"), 2);
    ck_assert_double_eq(json_number_at(analysis, "clusters.0.measurements.0.mean"), 3.05);
    ck_assert_double_eq(json_number_at(analysis, "outliers.0.values.0"), 0.2);
    ck_assert_uint_eq(count_at(analysis, "disagreements"), 0);

    analysis = json_at(client_expect(&server, 0, NULL,
                                     ARGS("analyze", batch.text, "--tolerance", "0.01", "--json"))
                           ->lines,
                       "0");
    ck_assert_uint_eq(count_at(analysis, "clusters"), 1);
    ck_assert_uint_eq(count_at(analysis, "disagreements.0.runs"), 2);
}
END_TEST

START_TEST(a_deleted_result_gives_way_to_the_one_before)
{
    const char *const body = "{\"jobs\": [{\"instruction\": \"bswap r64\"}]}";
    const struct id first = run("/v1/batches", body), second = run("/v1/batches", body);

    ck_assert_contains(json_text_at(table(""), "items.0.latency.job"), second.text);
    http_delete(server.http, "/v1/results?batch=%s", second.text);
    ck_assert_contains(json_text_at(table(""), "items.0.latency.job"), first.text);
}
END_TEST

START_TEST(the_client_sweeps_and_shows_an_instruction)
{
    const struct client_output *output = client_expect(
        &server, 0, NULL, ARGS("sweep", "--mnemonic", "pmullw, hlt", "--mnemonic", "bswap"));

    ck_assert_contains(output->out, "pmullw xmm, m128");
    ck_assert_contains(output->out, "bswap r64");
    ck_assert_contains(output->err, "--skipped");
    ck_assert_contains(client_expect(&server, 2, NULL, ARGS("sweep", "--extension", "AVX9"))->err,
                       "unknown extension");
    output = client_expect(&server, 0, NULL, ARGS("run", "--instruction", "imul r64, r64"));
    ck_assert_contains(output->out, "latency op2 -> op1");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("table", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, filters_find_their_rows);
    tcase_add_test(tests, mistakes_are_named);
    tcase_add_test(tests, each_value_is_the_newest_that_holds_for_the_form);
    tcase_add_test(tests, failed_skipped_and_bounded_forms_are_marked);
    tcase_add_test(tests, two_sweeps_and_two_hosts_are_diffed);
    tcase_add_test(tests, a_sweep_is_held_against_earlier_results_of_its_cpu);
    tcase_add_test(tests, a_batch_falls_into_its_clusters);
    tcase_add_test(tests, a_deleted_result_gives_way_to_the_one_before);
    tcase_add_test(tests, the_client_sweeps_and_shows_an_instruction);
    return suite;
}
