/* POST /v1/imports and `snipbench import`. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "proto/limits.h"
#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/suite.h"
#include "tests/support/yaml_results.h"

#define ADD YAML_RESULT("ADD64rr RAX RAX RBX", "1.02")
#define IMUL YAML_RESULT("IMUL64rr RAX RAX RAX", "3.0625")

static struct daemon server;

static void start(void)
{
    daemon_start(&server, ARGS("--cpus", api_one_cpu()));
}

static void stop(void)
{
    daemon_stop(&server);
}

static const json_t *import(const char *path, const char *text, int stored, int duplicates,
                            int rejected)
{
    const struct http_reply *const reply = http_post(server.http, path, text);

    ck_assert_msg(reply->status == (stored + duplicates ? 200 : 422) &&
                      json_number_at(reply->json, "stored") == stored &&
                      json_number_at(reply->json, "duplicates") == duplicates &&
                      json_array_size(json_at(reply->json, "rejected")) == (size_t)rejected,
                  "%ld %s for\n%.1000s", reply->status, reply->body, text);
    return reply->json;
}

/* The caller frees it. */
static char *replaced(const char *text, const char *old, const char *new)
{
    char *result = NULL;
    size_t size = 0;
    FILE *const out = open_memstream(&result, &size);

    ck_assert_ptr_nonnull(strstr(text, old));
    for (const char *found; (found = strstr(text, old)); text = found + strlen(old))
        fprintf(out, "%.*s%s", (int)(found - text), text, new);
    fputs(text, out);
    fclose(out);
    return result;
}

START_TEST(results_become_history_of_their_own_cpu)
{
    import(
        "/v1/imports?label.commit=4f2a",
        IMUL
        "---\n"
        "mode: inverse_throughput\n"
        "key: {instructions: ['NEG64r RAX RAX', 'NEG64r RCX RCX'], register_initial_values: []}\n"
        "cpu_name: haswell\nllvm_triple: x86_64\nnum_repetitions: 600\nerror: ''\ninfo: x\n"
        "measurements: [{key: old, debug_string: inverse_throughput, value: 0.25,\n"
        "  validation_counters: {instructions-retired: 607}}]\n"
        "---\n"
        "mode: uops\nkey: {instructions: [UD2], register_initial_values: []}\n"
        "cpu_name: haswell\nllvm_triple: x86_64\nmeasurements: []\n"
        "error: 'snippet crashed while running: Illegal instruction'\n",
        3, 0, 0);

    const json_t *page = http_get(server.http, "/v1/results?host=skylake&label.commit=4f2a")->json;
    ck_assert_uint_eq(json_array_size(json_at(page, "items")), 1);
    ck_assert_str_eq(json_text_at(page, "items.0.name"), "IMUL64rr");
    ck_assert_str_eq(json_text_at(page, "items.0.result.host.cpu_model"), "skylake");
    ck_assert_str_eq(json_text_at(page, "items.0.result.clock"), "imported");
    ck_assert_double_eq(json_number_at(page, "items.0.result.measurements.0.per_snippet"), 3.0625);
    ck_assert(json_is_null(json_at(page, "items.0.result.measurements.0.low")));

    page = http_get(server.http, "/v1/results?host=haswell")->json;
    ck_assert_str_eq(json_text_at(page, "items.0.error.code"), "illegal_instruction");
    ck_assert_str_eq(json_text_at(page, "items.1.name"), "NEG64r x2");
    const json_t *const result = json_at(page, "items.1.result");
    ck_assert_str_eq(json_text_at(result, "measurements.0.key"), "inverse_throughput");
    ck_assert_double_eq(json_number_at(result, "measurements.0.per_snippet"), 0.5);
    ck_assert_double_eq(json_number_at(result, "validation.instructions-retired"), 607);
    ck_assert(json_is_null(json_at(result, "validation.page-faults")));
}
END_TEST

START_TEST(an_import_is_a_series_of_its_own)
{
    json_decref(http_run_job(
        server.http,
        "{\"name\": \"IMUL64rr\", \"instruction\": \"imul r64, r64\", \"mode\": \"latency\"}"));
    import("/v1/imports", IMUL IMUL, 2, 0, 0);

    const json_t *const page = http_get(server.http, "/v1/series?name=IMUL64rr")->json;
    ck_assert_uint_eq(json_array_size(json_at(page, "items")), 2);
    ck_assert_str_eq(json_text_at(page, "items.0.clock"), "imported");
    ck_assert_uint_eq(json_array_size(json_at(page, "items.0.points")), 2);

    /* What was deleted can be imported again. */
    ck_assert_int_eq(http_delete(server.http, "/v1/results?host=skylake")->status, 200);
    import("/v1/imports", IMUL IMUL, 2, 0, 0);
}
END_TEST

START_TEST(a_broken_document_is_rejected_alone)
{
    static const char *const faults[][3] = {
        {"'RAX=0x7'", "'RAX=0x7", "not YAML"},
        {"value: 3.0625,", "value: fast,", "measurements: value: \"fast\""},
        {"value: 3.0625,", "value: nan,", "finite"},
        {"value: 3.0625,", "value: 3,0625,", "unknown key \"0625\""},
        {"cpu_name:        skylake\n", "", "cpu_name: missing"},
        {"cpu_name:", "cpu_nam:", "did you mean cpu_name"},
        {"mode:            latency", "mode: analysis", "mode: give latency"},
        {"    - 'IMUL64rr RAX RAX RAX'\n", "", "the list is empty"},
        {"info:", "error:", "comes twice"},
        {"made up", "caf\xe9", "UTF-8"},
        {"info:            made up for a test", "assembled_snippet: 48F", "hex digits"},
    };

    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        char *const broken = replaced(IMUL, faults[i][0], faults[i][1]);
        char text[2048], path[64];

        snprintf(text, sizeof text, "%s%s%s", ADD, broken, IMUL);
        snprintf(path, sizeof path, "/v1/imports?label.case=%zu", i);
        const json_t *const report = import(path, text, 2, 0, 1);
        ck_assert_double_eq(json_number_at(report, "rejected.0.index"), 1);
        ck_assert_double_ge(json_number_at(report, "rejected.0.line"), 17);
        ck_assert_double_le(json_number_at(report, "rejected.0.line"), 32);
        ck_assert_contains(json_text_at(report, "rejected.0.detail"), faults[i][2]);
        import(path, broken, 0, 0, 1);
        ck_assert_int_eq(http_post(server.http, "/v1/imports?gate=true", text)->status, 422);
        free(broken);
    }
}
END_TEST

START_TEST(a_second_import_adds_only_what_is_new)
{
    static const char *const spellings[][2] = {
        {"\n", "\r\n"},
        {"\n", "\r"},
        {"\n", "  \n\n"},
        {"...\n", ""},
        {"---\n", ""},
        {"---", "\xef\xbb\xbf---"},
        {"---\n", "Check generated assembly with: /usr/bin/objdump -d /tmp/s.o\n---\n"},
        {"'", "\""},
        {"1.02", "1.020"},
        {"  latency", "  Latency"},
        {"---\n", "# a run\n%YAML 1.1\n--- # next\n"},
    };

    import("/v1/imports", ADD ADD, 2, 0, 0);
    daemon_signal(&server, SIGTERM);
    daemon_launch(&server, NULL);
    ck_assert(json_is_null(json_at(import("/v1/imports", ADD ADD, 0, 2, 0), "batch")));
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        char *const text = replaced(ADD ADD, spellings[i][0], spellings[i][1]);
        import("/v1/imports", text, 0, 2, 0);
        free(text);
    }
    import("/v1/imports", ADD ADD IMUL ADD, 2, 2, 0);
    import("/v1/imports?label.run=2", ADD, 1, 0, 0);
    import("/v1/imports?host=lab", ADD, 1, 0, 0);
    ck_assert_int_eq(api_query_integer(&server, "SELECT count(*) FROM jobs"), 6);
}
END_TEST

static void print_random_document(FILE *out, unsigned *seed)
{
    static const char *const modes[] = {"latency", "uops", "inverse_throughput"};

    fprintf(out, "---\nmode: %s\nkey:\n  instructions:\n", modes[rand_r(seed) % 3]);
    for (int i = rand_r(seed) % 4; i >= 0; i--)
        fprintf(out, "    - 'SHL64ri RCX RCX i_0x%x'\n", rand_r(seed) % 64);
    fprintf(out, "  register_initial_values: []\ncpu_name: cpu%d\nllvm_triple: x86_64\n%s: %d\n",
            rand_r(seed) % 3, rand_r(seed) % 2 ? "num_repetitions" : "min_instructions",
            rand_r(seed));
    fputs("measurements:\n", out);
    for (int i = rand_r(seed) % 4; i; i--)
        fprintf(out,
                "  - { key: Port%d, value: %d.%de%d, per_snippet_value: %d.%d, validation_counters:"
                " { l1d-cache-load-misses: %d } }\n",
                i, rand_r(seed) % 1000, rand_r(seed), rand_r(seed) % 20 - 10, rand_r(seed) % 100,
                rand_r(seed), rand_r(seed) % 100 - 10);
    fprintf(out, "error: '%s'\ninfo: \"it's\\n%d: \\u00e9\"\nassembled_snippet: %08d\n...\n",
            rand_r(seed) % 5 ? "" : "crashed", rand_r(seed), rand_r(seed) % 1000);
}

START_TEST(what_is_imported_exports_the_same)
{
    enum { DOCUMENTS = 300 };
    unsigned seed = 6;
    char *text = NULL;
    size_t size = 0;
    FILE *const out = open_memstream(&text, &size);

    for (int i = 0; i < DOCUMENTS; i++)
        print_random_document(out, &seed);
    fclose(out);

    const json_t *const report = import("/v1/imports", text, DOCUMENTS, 0, 0);
    char *const again = strdup(http_get(server.http, "/v1/batches/%s/results?format=exegesis",
                                        json_text_at(report, "batch"))
                                   ->body);
    json_t *const before = yaml_results_read(text), *const after = yaml_results_read(again);
    ck_assert_uint_eq(json_array_size(after), DOCUMENTS);
    ck_assert(json_equal(before, after));
    import("/v1/imports", again, 0, DOCUMENTS, 0);
    json_decref(before);
    json_decref(after);
    free(again);
    free(text);
}
END_TEST

START_TEST(bad_requests_are_refused)
{
    char *const flat = replaced(ADD, "\n", "");
    char *const many = calloc(LIMIT_BATCH_JOBS + 2, 8);

    for (size_t i = 0; i <= LIMIT_BATCH_JOBS; i++)
        snprintf(many + 6 * i, 8, "--- x\n");
    api_expect_problem(http_post(server.http, "/v1/imports", many), 413, "split it");
    api_expect_problem(http_post(server.http, "/v1/imports", "# nothing\n---\n"), 400,
                       "no document");
    api_expect_problem(http_post(server.http, "/v1/imports", flat), 400, "--data-binary");
    api_expect_problem(http_post(server.http, "/v1/imports?label.=x", ADD), 400, "label");
    api_expect_problem(http_send(server.http, &(struct http_request){.path = "/v1/imports",
                                                                     .body = "\xff\xfe-\0-\0",
                                                                     .body_size = 6}),
                       400, "UTF-16");
    free(many);
    free(flat);
}
END_TEST

START_TEST(the_client_imports_and_reports)
{
    char path[DAEMON_PATH_SIZE];

    daemon_write_file(&server, "a.yaml", ADD "--- [\n" IMUL, path);
    const struct client_output *output =
        client_expect(&server, 1, NULL, ARGS("import", "a.yaml", "--label", "commit=4f2a"));
    ck_assert_contains(output->out, "2 stored, 0 imported before, 1 rejected");
    ck_assert_contains(output->err, "(document at index 1): not YAML");
    output = client_expect(&server, 0, &(struct client_setup){.input = ADD},
                           ARGS("import", "-", "--label", "commit=4f2a", "--json"));
    ck_assert_double_eq(json_number_at(output->lines, "0.duplicates"), 1);
    output = client_expect(&server, 1, &(struct client_setup){.input = "nop"}, ARGS("import", "-"));
    ck_assert_contains(output->err, "not a result of llvm-exegesis");
    ck_assert_contains(client_expect(&server, 0, NULL, ARGS("results"))->out, "imported");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("imports", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, results_become_history_of_their_own_cpu);
    tcase_add_test(tests, an_import_is_a_series_of_its_own);
    tcase_add_test(tests, a_broken_document_is_rejected_alone);
    tcase_add_test(tests, a_second_import_adds_only_what_is_new);
    tcase_add_test(tests, what_is_imported_exports_the_same);
    tcase_add_test(tests, bad_requests_are_refused);
    tcase_add_test(tests, the_client_imports_and_reports);
    return suite;
}
