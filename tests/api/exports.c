/* format= on results, checked with each format's own consumer where that is installed. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/suite.h"
#include "tests/support/yaml_results.h"

#define EXEGESIS "/usr/bin/llvm-exegesis-19"
#define COMPARE_PY "/usr/share/benchmark/compare.py"

/* One sample gives no interval, so this is unstable on any machine. */
#define UNSTABLE "\"hex\": \"90\", \"samples\": 1"

static struct daemon server;

static void start(void)
{
    daemon_start(&server, ARGS("--cpus", api_one_cpu()));
}

static void stop(void)
{
    daemon_stop(&server);
}

static void run(const char *job)
{
    json_decref(http_run_job(server.http, job));
}

static const struct http_reply *exported(const char *query)
{
    const struct http_reply *const reply = http_get(server.http, "/v1/results?%s", query);

    ck_assert_msg(reply->status == 200, "%s: %s", query, reply->body);
    return reply;
}

/* Also requires that no object has a key twice. */
static const json_t *export_json(const char *query)
{
    const struct http_reply *const reply = exported(query);
    json_t *const strict = json_loads(reply->body, JSON_REJECT_DUPLICATES, NULL);

    ck_assert_msg(strict, "%s: %.2000s", query, reply->body);
    json_decref(strict);
    return reply->json;
}

static size_t count_of(const char *text, const char *part)
{
    size_t count = 0;

    for (; *text; text++)
        count += *text == *part && !strncmp(text, part, strlen(part));
    return count;
}

/* What the consumer printed, which the caller frees. It must succeed. */
static char *consume(const char *query, const char *command)
{
    char path[DAEMON_PATH_SIZE], line[512];

    daemon_write_file(&server, "export", exported(query)->body, path);
    snprintf(line, sizeof line, "cd %s && %s >consumed 2>&1", server.directory, command);
    const int status = system(line);
    char *const output = daemon_read_file(&server, "consumed");
    ck_assert_msg(status == 0, "%s: %.2000s", command, output);
    return output;
}

START_TEST(values_keep_their_units)
{
    json_t *const job =
        http_run_job(server.http, "{\"name\": \"mul\", \"asm\": \"imul rax, rax; imul rax, rax\", "
                                  "\"counters\": [\"page-faults\"]}");
    const double cycles = json_number_at(job, "result.measurements.0.per_snippet");

    const json_t *file = export_json("format=bmf&unstable=true");
    ck_assert_double_eq(json_number_at(file, "mul.cycles.value"), cycles);
    ck_assert_double_eq(json_number_at(file, "mul.cycles.upper_value"),
                        json_number_at(job, "result.measurements.0.high"));
    file = export_json("format=bmf1&unstable=true");
    ck_assert_double_eq(json_number_at(file, "mul.0.measures.cycles.value"), cycles);
    file = export_json("format=github-action&unstable=true&key=cycles");
    ck_assert_uint_eq(json_array_size(file), 1);
    ck_assert_str_eq(json_text_at(file, "0.name"), "mul");
    ck_assert_str_eq(json_text_at(file, "0.unit"), "cycles");
    ck_assert_double_eq(json_number_at(file, "0.value"), cycles);
    file = export_json("format=gbench&unstable=true");
    ck_assert_str_eq(json_text_at(file, "benchmarks.0.time_unit"), "ns");
    ck_assert_double_eq(json_number_at(file, "benchmarks.0.cycles"), cycles);
    ck_assert_double_eq(json_number_at(file, "benchmarks.0.real_time"),
                        json_number_at(job, "result.nanoseconds"));

    http_post(server.http, "/v1/imports", YAML_RESULT("NEG64r RAX RAX", "1.25"));
    ck_assert_double_eq(json_number_at(export_json("format=bmf"), "NEG64r.latency_cycles.value"),
                        1.25);
    ck_assert_ptr_null(
        json_at(export_json("format=gbench&host=skylake"), "benchmarks.0.real_time"));
    json_decref(job);
}
END_TEST

START_TEST(mode_decode_and_clocks_keep_their_units_too)
{
    static const char *const units[] = {"cycles", "ns", "cycles", "cycles", "ns"};
    json_t *const job = http_run_job(
        server.http,
        "{\"hex\": \"480fafc0\", \"mode\": \"decode\", \"counters\": [\"task-clock\"]}");
    const json_t *const items = export_json("format=github-action&unstable=true");

    for (size_t i = 0; i < json_array_size(items); i++)
        ck_assert_str_eq(json_text_at(json_array_get(items, i), "unit"), units[i]);
    ck_assert_uint_ge(json_array_size(items), 4); /* the kernel may refuse the counter */
    ck_assert_double_eq(
        json_number_at(export_json("format=gbench&unstable=true"), "benchmarks.0.real_time"),
        json_number_at(job, "result.nanoseconds"));
    json_decref(job);
}
END_TEST

START_TEST(what_was_not_measured_is_never_a_number)
{
    run("{\"name\": \"shaky\", " UNSTABLE "}");
    run("{\"name\": \"broke\", \"hex\": \"0f0b\"}");
    ck_assert_str_eq(exported("format=bmf")->body, "{}\n");
    ck_assert_str_eq(exported("format=bmf1")->body, "{}\n");
    const struct http_reply *const reply = exported("format=github-action");
    ck_assert_str_eq(reply->body, "[]\n");
    ck_assert_str_eq(http_header(reply, "left-out"), "failed=1, unstable=1");

    const json_t *const runs = json_at(export_json("format=gbench"), "benchmarks");
    ck_assert_uint_eq(json_array_size(runs), 0);
    ck_assert_str_eq(http_header(exported("format=gbench&unstable=1"), "left-out"),
                     "failed=1, unstable=0");

    /* An older value must not stand in for a newer failure. */
    run("{\"name\": \"shaky\", \"hex\": \"0f0b\"}");
    ck_assert_str_eq(exported("format=bmf&unstable=1")->body, "{}\n");

    json_t *const job = http_run_job(
        server.http, "{\"name\": \"c\", \"hex\": \"90\", \"counters\": [\"instructions\"]}");
    const bool counted = json_is_number(json_at(job, "result.measurements.1.per_snippet"));
    ck_assert_int_eq(!!json_at(export_json("format=bmf&unstable=1"), "c.instructions"), counted);
    ck_assert_int_eq(!strstr(exported("format=csv")->body, ",instructions,,,,,0,"), counted);
    json_decref(job);
}
END_TEST

START_TEST(names_are_unique_and_short_enough)
{
    char name[1025] = "";

    for (size_t i = 0; i < 512; i++)
        snprintf(name + 2 * i, 3, "\u00e9");
    const char *const names[] = {"a", "a/page-faults", "a", name};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_decref(
            http_run_job_json(server.http, json_pack("{ss ss s[s]}", "name", names[i], "hex", "90",
                                                     "counters", "page-faults")));
    const json_t *const items = export_json("format=github-action&unstable=true");
    json_t *const seen = json_object();
    const json_t *item = NULL;
    size_t index = 0;

    json_array_foreach (items, index, item) {
        ck_assert_uint_le(strlen(json_text_at(item, "name")), 1024);
        json_object_set(seen, json_text_at(item, "name"), json_true());
    }
    ck_assert_uint_eq(json_array_size(items), 6);
    ck_assert_uint_eq(json_object_size(seen), 6);
    json_decref(seen);

    char *const other =
        strdup(YAML_RESULT("NEG64r RAX RAX", "2") YAML_RESULT("NEG64r RAX RAX", "3"));
    *strstr(other, "skylake") = 'S';
    http_post(server.http, "/v1/imports", other);
    free(other);
    run("{\"name\": \"in\", \"hex\": \"90\", \"registers\": {\"rax\": 1}}");
    run("{\"name\": \"in\", \"hex\": \"90\", \"registers\": {\"rax\": 2}}");
    ck_assert_uint_eq(json_object_size(export_json("format=bmf&name=in&unstable=1")), 2);

    const json_t *file = export_json("format=bmf");
    ck_assert_double_eq(json_number_at(file, "NEG64r/Skylake.latency_cycles.value"), 2);
    ck_assert_double_eq(json_number_at(file, "NEG64r/skylake.latency_cycles.value"), 3);
    file = export_json("format=bmf1");
    ck_assert_str_eq(json_text_at(file, "NEG64r.1.parameters.cpu"), "skylake");
}
END_TEST

START_TEST(csv_reads_back_with_text_as_text)
{
    run("{\"name\": \"=cmd|'x'\", \"hex\": \"90\", \"labels\": {\"commit\": "
        "\"a,\\\"b\\\"\\n\\nc\"}}");
    run("{\"name\": \"bad\", \"asm\": \"mov rax, rbz\"}");

    char *const rows = consume("format=csv&columns=commit,absent",
                               "sqlite3 -json :memory: '.import --csv export t' 'SELECT * FROM t'");
    json_t *const table = json_loads(rows, 0, NULL);
    ck_assert_msg(json_array_size(table) == 2, "%s", rows);
    ck_assert_str_eq(json_text_at(table, "0.per_snippet"), "");
    ck_assert_contains(json_text_at(table, "0.problem"), "assembly_error");
    ck_assert_str_eq(json_text_at(table, "1.name"), "'=cmd|'x'");
    ck_assert_pstr_eq(json_string_value(json_object_get(json_at(table, "1"), "label.commit")),
                      "a,\"b\"\n\nc");
    ck_assert_str_eq(
        client_expect(&server, 0, NULL, ARGS("results", "--format", "csv", "--columns", "commit"))
            ->out,
        exported("format=csv&columns=commit")->body);
    json_decref(table);
    free(rows);
}
END_TEST

START_TEST(every_format_goes_past_a_page)
{
    enum { JOBS = 1100 };
    char *text = NULL;
    size_t size = 0;
    FILE *const out = open_memstream(&text, &size);

    for (int i = 0; i < JOBS; i++)
        fprintf(out, YAML_RESULT("OP%d RAX", "%d"), i, i, i);
    fclose(out);
    ck_assert_double_eq(json_number_at(http_post(server.http, "/v1/imports", text)->json, "stored"),
                        JOBS);
    free(text);
    ck_assert_uint_eq(json_array_size(json_at(export_json("limit=all"), "items")), JOBS);
    ck_assert_uint_eq(count_of(exported("format=csv")->body, "\r\n"), JOBS + 1);
    ck_assert_uint_eq(count_of(exported("format=exegesis")->body, "---\n"), JOBS);
    ck_assert_uint_eq(json_object_size(export_json("format=bmf1")), JOBS);
    ck_assert_uint_eq(json_array_size(export_json("format=github-action")), JOBS);
    ck_assert_double_eq(json_number_at(export_json("format=bmf"), "OP7.latency_cycles.value"), 7);

    const struct client_output *const output =
        client_expect(&server, 0, NULL, ARGS("results", "--format", "ndjson", "--limit", "3"));
    ck_assert_uint_eq(json_array_size(output->lines), 3);
    ck_assert_contains(output->err, "--cursor");
}
END_TEST

START_TEST(a_batch_is_exported_once_it_has_ended)
{
    const struct id batch = api_submit(
        server.http, "/v1/batches",
        "{\"jobs\": [{\"hex\": \"ebfe\", \"timeout_ms\": 100}, {\"name\": \"b\", " UNSTABLE "}]}");
    const json_t *file =
        http_get(server.http, "/v1/batches/%s/results?format=gbench&unstable", batch.text)->json;

    ck_assert_str_eq(json_text_at(file, "benchmarks.0.name"), "b");
    file = http_get(server.http, "/v1/batches/%s/results?format=json", batch.text)->json;
    ck_assert_str_eq(json_text_at(file, "items.1.name"), "b");
}
END_TEST

START_TEST(bad_options_and_a_missing_llvm_mc_are_explained)
{
    api_expect_problem(http_get(server.http, "/v1/results?format=xml"), 400, "github-action");
    api_expect_problem(http_get(server.http, "/v1/results?key=cycles"), 400, "only with format");
    api_expect_problem(http_get(server.http, "/v1/results?format=bmf&llvm=19"), 400, "exegesis");
    api_expect_problem(http_get(server.http, "/v1/results?format=exegesis&key=x"), 400, "uops");
    http_post(server.http, "/v1/imports", YAML_RESULT("NEG64r RAX RAX", "1"));
    ck_assert_contains(exported("format=exegesis&llvm=99")->body, "NEG64r");
    run("{\"hex\": \"90\"}");
    api_expect_problem(http_get(server.http, "/v1/results?format=exegesis&llvm=99"), 501,
                       "install the package llvm-99");
    ck_assert_str_eq(
        client_expect(&server, 2, NULL, ARGS("results", "--format", "exegesis", "--llvm", "99"))
            ->out,
        "");
}
END_TEST

START_TEST(llvm_exegesis_analyses_our_yaml)
{
    static const char *const named[][2] = {
        {"imul r9, rbx", "IMUL64rr R9 R9 RBX"},
        {"add r10d, -1", "ADD32ri8 R10D R10D i_0x-1"},
        {"movabs rax, 0x8000000000000000", "MOV64ri RAX i_0x-8000000000000000"},
        {"mov ah, bl", "MOV8rr AH BL"},
        {"mov rax, fs:[8]", "MOV64rm RAX %noreg i_0x1 %noreg i_0x8 FS"},
        {"lea rcx, [rip + 16]", "LEA64r RCX RIP i_0x1 %noreg i_0x10 %noreg"},
        {"paddd xmm15, xmm2", "PADDDrr XMM15 XMM15 XMM2"},
        {"fadd st, st(3)", "ADD_FST0r ST3"},
        {"nop", "NOOP"},
    };

    run("{\"name\": \"a: 'b'\\n---\\n\\u00e9\", " UNSTABLE "}");
    run("{\"hex\": \"0f0b\"}");
    run("{\"hex\": \"eb0106\"}");
    for (size_t i = COUNT_OF(named); i--;)
        json_decref(http_run_job_json(server.http, json_pack("{ss}", "asm", named[i][0])));

    const char *const text = exported("format=exegesis&key=inverse_throughput")->body;
    json_t *const documents = yaml_results_read(text);
    ck_assert_contains(text, "1 of the jobs failed");
    ck_assert_contains(text, "1 of the jobs have bytes that llvm-mc cannot name");
    ck_assert_uint_eq(json_array_size(documents), COUNT_OF(named) + 1);
    for (size_t i = 0; i < COUNT_OF(named); i++)
        ck_assert_str_eq(json_text_at(json_array_get(documents, i), "key.instructions.0"),
                         named[i][1]);
    ck_assert_str_eq(json_text_at(documents, "0.mode"), "inverse_throughput");
    ck_assert_contains(json_text_at(documents, "9.error"), "unstable");
    ck_assert_uint_eq(json_array_size(json_at(documents, "9.measurements")), 0);
    json_decref(documents);

    char *const clusters = consume("format=exegesis&unstable=true", EXEGESIS
                                   " --analysis-numpoints=1 --mode=analysis "
                                   "--benchmarks-file=export --analysis-clusters-output-file=-");
    ck_assert_contains(clusters, "imulq");
    ck_assert_contains(clusters, "paddd");
    free(clusters);
}
END_TEST

START_TEST(an_instruction_is_exported_without_its_partners)
{
    json_t *const job = http_run_job(server.http, "{\"instruction\": \"cmp r64, r64\"}");

    for (size_t i = 0; i < 2; i++) {
        const json_t *const measurement = json_array_get(json_at(job, "result.measurements"), i);
        char query[80];

        snprintf(query, sizeof query, "format=exegesis&unstable=1&key=%s",
                 json_text_at(measurement, "key"));
        json_t *const documents = yaml_results_read(exported(query)->body);
        ck_assert_uint_eq(json_array_size(json_at(documents, "0.key.instructions")), 1);
        ck_assert_contains(json_text_at(documents, "0.key.instructions.0"), "CMP64rr");
        ck_assert_double_eq(json_number_at(documents, "0.measurements.0.value"),
                            json_number_at(measurement, "per_snippet"));
        json_decref(documents);
    }

    const json_t *const runs = json_at(export_json("format=gbench&unstable=1"), "benchmarks");
    ck_assert_str_eq(json_text_at(runs, "0.name"), "cmp r64, r64/latency");
    ck_assert_str_eq(json_text_at(runs, "1.name"), "cmp r64, r64/inverse_throughput");
    ck_assert_double_eq_tol(json_number_at(runs, "0.real_time") / json_number_at(runs, "0.cycles"),
                            json_number_at(job, "result.nanoseconds_per_cycle"), 1e-4);
    json_decref(job);
}
END_TEST

START_TEST(compare_py_reads_our_gbench)
{
    run("{\"name\": \"mul\", \"hex\": \"480fafc0\"}");
    run("{\"name\": \"mul\", \"hex\": \"480fafc0\"}");
    run("{\"name\": \"bad\", \"hex\": \"0f0b\"}");

    char *const table =
        consume("format=gbench&unstable=true",
                "/usr/bin/python3 " COMPARE_PY " --no-color benchmarks export export");
    ck_assert_contains(table, "+0.0000");
    ck_assert_contains(table, "Repetitions: 2 vs 2");
    free(table);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("exports", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, values_keep_their_units);
    tcase_add_test(tests, mode_decode_and_clocks_keep_their_units_too);
    tcase_add_test(tests, what_was_not_measured_is_never_a_number);
    tcase_add_test(tests, names_are_unique_and_short_enough);
    tcase_add_test(tests, csv_reads_back_with_text_as_text);
    tcase_add_test(tests, every_format_goes_past_a_page);
    tcase_add_test(tests, a_batch_is_exported_once_it_has_ended);
    tcase_add_test(tests, bad_options_and_a_missing_llvm_mc_are_explained);
    if (access(EXEGESIS, X_OK) == 0) {
        tcase_add_test(tests, llvm_exegesis_analyses_our_yaml);
        tcase_add_test(tests, an_instruction_is_exported_without_its_partners);
    } else {
        suite_report_skipped("the tests of format exegesis", "llvm-19 is not installed");
    }
    if (access(COMPARE_PY, R_OK) == 0)
        tcase_add_test(tests, compare_py_reads_our_gbench);
    else
        suite_report_skipped("compare_py_reads_our_gbench", "libbenchmark-tools is not installed");
    return suite;
}
