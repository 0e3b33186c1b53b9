/* Mode decode, on each kind of code. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/measuring.h"
#include "tests/support/suite.h"

static double at(const json_t *job, const char *member)
{
    return json_number_at(json_at(job, "result.decode"), member);
}

static const json_t *measurement(const json_t *job, size_t index, const char *key)
{
    const json_t *const found = json_array_get(json_at(job, "result.measurements"), index);

    ck_assert_str_eq(json_text_at(found, "key"), key);
    return found;
}

#define ck_assert_close(a, b) ck_assert_double_eq_tol(a, b, 1e-4 * fabs(b))

START_TEST(the_figures_fit_together)
{
    const json_t *const job = measuring_done(
        "{'mode': 'decode', 'raw_samples': true, 'asm': 'imul rax, rax; lea rcx, [rbx+8];"
        " paddd xmm0, xmm1; paddd xmm2, [rbx]'}");
    const json_t *const cycles = measurement(job, 0, "decode_cycles");
    const double run = json_number_at(measurement(job, 3, "cycles"), "per_snippet");

    ck_assert_double_eq(at(job, "classes.scalar"), 2);
    ck_assert_double_eq(at(job, "classes.vector"), 1);
    ck_assert_double_eq(at(job, "classes.memory"), 1);
    ck_assert_double_eq(at(job, "bytes"), 16);
    ck_assert_between(run, 2, 6);
    ck_assert_between(json_number_at(cycles, "per_instruction"), 20, 5000);
    ck_assert_between(json_number_at(cycles, "per_snippet"), json_number_at(cycles, "low"),
                      json_number_at(cycles, "high"));
    ck_assert_double_eq(json_array_size(json_at(cycles, "raw")), json_number_at(cycles, "samples"));
    ck_assert_close(json_number_at(measurement(job, 1, "decode_ns"), "per_snippet"),
                    4 * at(job, "decoding.ns_per_instruction"));
    ck_assert_close(json_number_at(measurement(job, 2, "combined_cycles"), "per_snippet"),
                    json_number_at(cycles, "per_snippet") + run);
    ck_assert_close(4 * at(job, "execution.ns_per_instruction"),
                    json_number_at(job, "result.nanoseconds"));
    ck_assert_close(1000 / at(job, "combined.mips"),
                    1000 / at(job, "decoding.mips") + 1000 / at(job, "execution.mips"));
}
END_TEST

START_TEST(the_time_grows_with_the_code)
{
    const char *const format = "{'mode': 'decode', 'asm': '.rept %d; add rax, rbx; .endr'}";
    const double one = measuring_cycles(measuring_done(format, 1));

    ck_assert_between(measuring_cycles(measuring_done(format, 100)) / one, 15, 600);
}
END_TEST

START_TEST(data_is_not_decoded_and_a_loop_is_counted)
{
    const json_t *const job =
        measuring_done("{'mode': 'decode', 'asm': 'mov ecx, 100; 1: dec ecx; jnz 1b; jmp 2f;"
                       " .byte 0x90, 0x06, 0x90; 2:'}");

    ck_assert_double_eq(at(job, "instructions"), 4);
    ck_assert_double_eq(at(job, "executed"), 202);
}
END_TEST

START_TEST(an_instruction_is_decoded_alone_and_stays_out_of_the_table)
{
    const json_t *const job = measuring_done("{'mode': 'decode', 'instruction': 'imul r64, m64'}");

    ck_assert_double_eq(at(job, "instructions"), 1);
    ck_assert_double_eq(at(job, "classes.memory"), 1);
    ck_assert_between(json_number_at(measurement(job, 3, "inverse_throughput"), "per_snippet"), 0.2,
                      5);
    ck_assert_uint_eq(json_array_size(json_at(
                          http_get(measuring_daemon.http, "/v1/instructions")->json, "items")),
                      0);
}
END_TEST

START_TEST(a_function_is_decoded_as_its_summary_counts_it)
{
    char path[DAEMON_PATH_SIZE], command[4 * DAEMON_PATH_SIZE];

    daemon_write_file(&measuring_daemon, "f.s",
                      ".globl f\n.type f, @function\nf: pxor %xmm0, %xmm0\nimul %rdi, %rdi\nret\n"
                      ".size f, . - f\n",
                      path);
    snprintf(command, sizeof command, "as %s -o %s/f.o", path, measuring_daemon.directory);
    ck_assert_int_eq(system(command), 0);
    const json_t *const job = json_at(
        client_expect(&measuring_daemon, 0, NULL, ARGS("run", "f.o", "--mode", "decode", "--json"))
            ->lines,
        "0");
    ck_assert_double_eq(at(job, "instructions"), 3);
    ck_assert(
        json_equal(json_at(job, "result.decode.classes"), json_at(job, "result.summary.mix")));
}
END_TEST

START_TEST(a_sweep_has_one_result_under_a_steady_name)
{
    static const char *const lists[] = {"pmullw,hlt", "HLT,PMULLW,hlt"};

    for (size_t i = 0; i < 2; i++)
        ck_assert_contains(client_expect(&measuring_daemon, 0, NULL,
                                         ARGS("sweep", "--mode", "decode", "--mnemonic", lists[i]))
                               ->out,
                           "instructions: 4 (0 scalar, 2 vector, 2 memory); bytes: 14");
    const json_t *const jobs = json_at(
        http_get(measuring_daemon.http, "/v1/results?name=corpus+hlt,pmullw")->json, "items");
    ck_assert_uint_eq(json_array_size(jobs), 2);
    ck_assert_between(json_number_at(measurement(json_at(jobs, "0"), 3, "cycles"), "per_snippet"),
                      1, 12);
}
END_TEST

START_TEST(what_cannot_be_timed_says_why)
{
    struct http *const http = measuring_daemon.http;

    measuring_failed("illegal_instruction", "ud2", "{'mode': 'decode', 'asm': 'ud2'}");
    measuring_failed("unsupported", "none of these forms",
                     "{'mode': 'decode', 'forms': {'mnemonics': ['hlt']}}");
    measuring_failed("unsupported", "imul",
                     "{'mode': 'decode', 'forms': {'mnemonics': ['imull0']}}");
    api_expect_problem(http_post(http, "/v1/jobs", "{\"forms\": {}}"), 400, "mode decode");
    api_expect_problem(http_post(http, "/v1/jobs", "{\"forms\": {\"mnemonics\": \"add\"}}"), 400,
                       "forms/mnemonics: give a list");
    api_expect_problem(http_post(http, "/v1/inspect", "{\"forms\": {}, \"mode\": \"decode\"}"), 400,
                       "one piece of code");
}
END_TEST

/* Ten thousand samples of this would take half a minute. */
START_TEST(nothing_else_runs_meanwhile_and_a_cancel_frees_the_core)
{
    struct daemon server;

    daemon_start(&server, ARGS("--cpus", api_one_cpu()));
    const struct id decoding =
        api_submit(server.http, "/v1/jobs",
                   "{\"mode\": \"decode\", \"asm\": \".fill 20000, 1, 0x90\", "
                   "\"samples\": 10000, \"timeout_ms\": 600000}");
    struct id other;
    do
        other = api_submit(server.http, "/v1/jobs", "{\"hex\": \"90\"}");
    while (strcmp(json_text_at(http_get(server.http, "/v1/jobs/%s?wait=1.5", other.text)->json,
                               "state"),
                  "done") == 0 &&
           strcmp(api_job_state(server.http, decoding.text), "done") != 0);
    ck_assert_str_eq(api_job_state(server.http, other.text), "queued");
    ck_assert_str_eq(
        json_text_at(http_delete(server.http, "/v1/jobs/%s", decoding.text)->json, "state"),
        "cancelled");
    api_await_state(server.http, other.text, "done");
    daemon_stop(&server);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("mode decode", &tests);

    measuring_add_fixture(tests);
    tcase_add_test(tests, the_figures_fit_together);
    tcase_add_test(tests, the_time_grows_with_the_code);
    tcase_add_test(tests, data_is_not_decoded_and_a_loop_is_counted);
    tcase_add_test(tests, an_instruction_is_decoded_alone_and_stays_out_of_the_table);
    tcase_add_test(tests, a_function_is_decoded_as_its_summary_counts_it);
    tcase_add_test(tests, a_sweep_has_one_result_under_a_steady_name);
    tcase_add_test(tests, what_cannot_be_timed_says_why);
    tcase_add_test(tests, nothing_else_runs_meanwhile_and_a_cancel_frees_the_core);
    return suite;
}
