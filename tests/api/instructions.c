/* Instruction jobs and sweeps. Ranges hold on any core of the last ten years, and on a busy one. */
#include <signal.h>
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

static json_t *run_in_mode(const char *instruction, const char *mode)
{
    return http_run_job_json(server.http,
                             json_pack("{ss ss*}", "instruction", instruction, "mode", mode));
}

/* Tries a few times for a result that the daemon itself trusts. */
static json_t *run(const char *instruction)
{
    for (int tries = 1;; tries++) {
        json_t *const job = run_in_mode(instruction, NULL);

        ck_assert_msg(json_at(job, "result"), "%s: %s", instruction,
                      json_text_at(job, "error.detail"));
        if (json_is_true(json_at(job, "result.stable")) || tries == 5)
            return job;
        json_decref(job);
    }
}

static const json_t *find_pair(const json_t *job, const char *from, const char *to)
{
    const json_t *pair;
    size_t i;

    json_array_foreach (json_at(job, "result.latency.pairs"), i, pair)
        if (!strcmp(json_text_at(pair, "from"), from) && !strcmp(json_text_at(pair, "to"), to))
            return pair;
    ck_abort_msg("%s has no pair from %s to %s", json_text_at(job, "name"), from, to);
    return NULL;
}

static void expect_within(const json_t *json, const char *path, double low, double high)
{
    const double value = json_number_at(json, path);

    if (value < low || value > high)
        ck_abort_msg("%s is %g, not %g to %g, in %.300s", path, value, low, high,
                     json_dumps(json, 0));
}

START_TEST(every_way_to_name_a_form_builds_the_same_snippets)
{
    static const char *const texts[] = {"imul r64, r64", "imul rax, rax", " IMUL\tRAX ,RAX\r\n",
                                        "imulq %rbx, %rcx", "imul r9, rsp"};
    json_t *const first = run(texts[0]);

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        json_t *const job = run(texts[i]);

        ck_assert_str_eq(json_text_at(job, "name"), texts[i == 2 ? 1 : i]);
        ck_assert_str_eq(json_text_at(job, "result.form.text"), "imul r64, r64");
        ck_assert_str_eq(json_text_at(job, "result.measurements.0.key"), "latency");
        ck_assert_str_eq(json_text_at(job, "result.measurements.1.key"), "inverse_throughput");
        expect_within(job, "result.measurements.0.per_snippet", 2.4, 4.8);
        expect_within(job, "result.measurements.1.per_snippet", 0.2, 2.3);
        ck_assert_str_eq(json_text_at(find_pair(job, "op2", "op1"), "hex"),
                         json_text_at(find_pair(first, "op2", "op1"), "hex"));
        ck_assert_str_eq(
            json_text_at(job, "result.code.hex"),
            json_text_at(find_pair(job, json_text_at(job, "result.latency.from"), "op1"), "hex"));
        json_decref(job);
    }
    json_decref(first);
}
END_TEST

START_TEST(a_mode_chooses_the_measurements)
{
    static const char *const modes[] = {"latency", "inverse_throughput"};

    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        json_t *const job = run_in_mode("add r32, r32", modes[i]);

        ck_assert_uint_eq(json_array_size(json_at(job, "result.measurements")), 1);
        ck_assert_str_eq(json_text_at(job, "result.measurements.0.key"), modes[i]);
        json_decref(job);
    }
    json_t *const job = run_in_mode("add r32, r32", "uops");
    if (json_at(job, "error"))
        ck_assert_str_eq(json_text_at(job, "error.code"), "unsupported");
    else
        expect_within(job, "result.measurements.1.per_snippet", 0.8, 1.3);
    json_decref(job);
}
END_TEST

/* Breakers make one faster, and the other cannot do without. */
START_TEST(counters_follow_the_times)
{
    json_t *const job = http_run_job(
        server.http, _i ? "{\"instruction\": \"div r32\", \"counters\": [\"page-faults\"]}"
                        : "{\"instruction\": \"adc r32, r32\", \"counters\": [\"page-faults\"]}");

    ck_assert_uint_eq(json_array_size(json_at(job, "result.measurements")), 3);
    ck_assert_str_eq(json_text_at(job, "result.measurements.2.key"), "page-faults");
    json_decref(job);
}
END_TEST

static const struct {
    const char *instruction, *from, *to, *bound;
    double low, high;
} pairs[] = {
    {"xor rax, rax", "op2", "op1", "exact", 0.8, 1.7},     /* no zero idiom */
    {"pxor xmm0, xmm0", "op2", "op1", "exact", 0.8, 3},    /* nor here */
    {"pcmpeqd xmm0, xmm0", "op2", "op1", "exact", 0.8, 3}, /* no ones idiom */
    {"cmp r64, r64", "op1", "flags", NULL, 0.7, 2.5},      /* through a partner */
    {"adc r64, r64", "flags", "op1", NULL, 0.7, 3},        /* and back */
    {"mul r64", "rax", "rdx", "exact", 2.4, 7},            /* implicit operands */
    {"mov r64, m64", "op2.base", "op1", "exact", 3, 8},    /* the address stays good */
    {"mov rax, [rbx+rcx*8-8]", "op2.index", "op1", "exact", 3, 8},
    {"mov m64, r64", "op2", "op1", "upper", 0, 15},   /* with the load back */
    {"pmovmskb r32, xmm", "op2", "op1", NULL, 1, 16}, /* another class */
    {"div r32", "op1", "eax", "exact", 7, 50},        /* a quotient that never decays */
    {"divsd xmm, xmm", "op2", "op1", "exact", 8, 30}, /* no infinity, no denormal */
    {"sqrtps xmm, xmm", "op2", "op1", "exact", 8, 30},
    {"fmul st0, sti", "st0", "st0", "exact", 2.4, 10},
    {"faddp sti, st0", "op1", "op1", "exact", 2.4, 10}, /* the stack stays level */
    {"pmullw mm, mm", "op2", "op1", "exact", 2.4, 8},
};

START_TEST(a_pair_has_its_latency)
{
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        json_t *const job = run(pairs[i].instruction);
        const json_t *const pair = find_pair(job, pairs[i].from, pairs[i].to);

        expect_within(pair, "cycles", pairs[i].low, pairs[i].high);
        if (pairs[i].bound && json_is_true(json_at(pair, "stable")))
            ck_assert_str_eq(json_text_at(pair, "bound"), pairs[i].bound);
        json_decref(job);
    }
}
END_TEST

START_TEST(a_partner_is_measured_and_subtracted)
{
    json_t *const job = run("cmp r64, r64"), *const again = run("cmp r64, r64");
    const json_t *const pair = find_pair(job, "op1", "flags");

    expect_within(pair, "partners.0.timed.cycles", 1.7, 4);
    ck_assert_double_eq_tol(json_number_at(pair, "chain_cycles") -
                                json_number_at(pair, "partners.0.least"),
                            json_number_at(pair, "cycles"), 0.001);
    ck_assert_str_eq(json_text_at(pair, "hex"),
                     json_text_at(find_pair(again, "op1", "flags"), "hex"));
    json_decref(job);
    json_decref(again);
}
END_TEST

/* Each would take its latency if the copies waited for each other. */
static const char *const chained[] = {"mul r64", "add m64, r64", "mulps xmm, xmm", "divsd xmm, xmm",
                                      "fmul st0, sti"};

START_TEST(copies_do_not_wait_for_each_other)
{
    for (size_t i = 0; i < COUNT_OF(chained); i++) {
        json_t *const job = run(chained[i]);

        expect_within(job, "result.measurements.1.per_snippet", 0.1,
                      0.8 * json_number_at(job, "result.measurements.0.per_snippet"));
        json_decref(job);
    }
}
END_TEST

START_TEST(a_result_says_what_it_rests_on)
{
    json_t *job = run("div r8");

    ck_assert_str_eq(json_text_at(job, "result.operand_values.op1"), "0xb");
    ck_assert_str_eq(json_text_at(job, "result.operand_values.ax"), "0x76");
    ck_assert_ptr_nonnull(strstr(json_text_at(job, "result.note"), "8-bit"));
    json_decref(job);

    job = run("shl qword ptr [rax+rbx*2+24], 7");
    ck_assert_str_eq(json_text_at(job, "result.form.text"), "shl m64[r64+r64*2+disp8], imm8");
    ck_assert_str_eq(json_text_at(job, "result.form.class"), "memory");
    ck_assert_ptr_nonnull(
        strstr(json_text_at(job, "result.inverse_throughput.asm"), "*2+0x18], 0x07"));
    json_decref(job);

    job = run("mov r64, imm32");
    ck_assert(json_is_null(json_at(job, "result.measurements.0.per_snippet")));
    ck_assert(json_is_false(json_at(job, "result.latency.has_dependency")));
    ck_assert_ptr_nonnull(strstr(json_text_at(job, "result.unavailable.latency"), "no dependency"));
    json_decref(job);

    job = run("mov r64, r64");
    if (json_number_at(job, "result.measurements.0.per_snippet") < 0.8)
        ck_assert_str_eq(json_text_at(job, "result.latency.bound"), "upper");
    json_decref(job);
}
END_TEST

static const char *const failures[][3] = {
    {"imul r64, xmm", "assembly_error", "no form"},
    {"imul rax, rbz", "assembly_error", "rbz"},
    {"nop; nop", "assembly_error", "more than one"},
    {"ret", "unsupported", "branches"},
    {"hlt", "illegal_instruction", "privileged"},
    {"v4fmaddps zmm, zmm, m128", "illegal_instruction", "AVX512-4FMAPS"},
    {".byte 0x06", "unsupported", "Zydis"},
};

START_TEST(a_bad_instruction_fails_with_the_cause)
{
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        json_t *const job = run_in_mode(failures[i][0], NULL);

        ck_assert_str_eq(json_text_at(job, "error.code"), failures[i][1]);
        ck_assert_ptr_nonnull(strstr(json_text_at(job, "error.detail"), failures[i][2]));
        ck_assert_str_eq(json_text_at(job, "name"), failures[i][0]);
        json_decref(job);
    }
}
END_TEST

START_TEST(a_sweep_is_a_batch_that_remembers_what_it_skipped)
{
    const struct http_reply *reply =
        http_post(server.http, "/v1/sweeps?wait=50&gate=true",
                  "{\"mnemonics\": [\"BSWAP\", \"hlt\", \"aaa\", \"jrcxz\"], \"mode\": \"latency\","
                  " \"labels\": {\"run\": \"a\"}}");
    ck_assert_int_eq(reply->status, 200);
    json_t *const sweep = json_incref(reply->json);
    const char *const id = json_text_at(sweep, "id");

    ck_assert_double_eq(json_number_at(sweep, "done"), 3);
    ck_assert_uint_eq(json_array_size(json_at(sweep, "skipped")), 3);
    ck_assert_str_eq(json_text_at(sweep, "skipped.0.reason"), "no_encoding");
    ck_assert_str_eq(json_text_at(sweep, "skipped.1.reason"), "privileged");
    ck_assert_str_eq(json_text_at(sweep, "skipped.2.text"), "jrcxz rel8");

    daemon_signal(&server, SIGKILL);
    daemon_launch(&server, ARGS("--cpus", api_one_cpu()));
    ck_assert(json_equal(http_get(server.http, "/v1/sweeps/%s", id)->json, sweep));
    reply = http_get(server.http, "/v1/results?batch=%s&label.run=a&mode=latency", id);
    ck_assert_str_eq(json_text_at(reply->json, "items.2.name"), "bswap r64");
    json_decref(sweep);

    const struct id batch =
        api_submit(server.http, "/v1/batches", "{\"jobs\": [{\"hex\": \"90\"}]}");
    api_expect_problem(http_get(server.http, "/v1/sweeps/%s", batch.text), 404, "no sweep");
}
END_TEST

START_TEST(a_sweep_that_measures_nothing_does_not_pass)
{
    const struct http_reply *const reply =
        http_post(server.http, "/v1/sweeps?wait=50&gate=true", "{\"extensions\": [\"avx512pf\"]}");

    ck_assert_int_eq(reply->status, 422);
    ck_assert_str_eq(json_text_at(reply->json, "state"), "done");
    ck_assert_ptr_nonnull(strstr(json_text_at(reply->json, "skipped.0.detail"), "AVX512PF"));

    const struct http_reply *const stream =
        http_get(server.http, "/v1/batches/%s/results", json_text_at(reply->json, "id"));
    ck_assert_int_eq(stream->status, 200);
    ck_assert_uint_eq(stream->body_size, 0);
}
END_TEST

START_TEST(no_form_of_the_base_sets_fails)
{
    const struct http_reply *const reply =
        http_post(server.http, "/v1/sweeps?wait=55&gate=true",
                  "{\"extensions\": [\"BASE\", \"X87\", \"MMX\", \"SSE\"], \"samples\": 1}");
    ck_assert_msg(reply->status == 200, "%.200s", reply->body);
    ck_assert_double_gt(json_number_at(reply->json, "done"), 1000);
    ck_assert_int_eq(
        api_query_integer(&server, "SELECT count(*) FROM contents WHERE json LIKE '%\"error\":%'"),
        0);
}
END_TEST

static const char *const bad_sweeps[][2] = {
    {"[]", "JSON object"},
    {"{\"mnemonic\": [\"add\"]}", "\"mnemonics\""},
    {"{\"mnemonics\": \"add\"}", "list"},
    {"{\"mnemonics\": []}", "one or more"},
    {"{\"mnemonics\": [\"add\", \"imull\"]}", "mnemonics/1"},
    {"{\"extensions\": [\"AVX3\"]}", "unknown extension"},
    {"{\"mnemonics\": [\"add\"], \"extensions\": [\"AVX\"]}", "no form"},
    {"{\"mode\": \"count\"}", "mode"},
    {"{\"name\": \"all\"}", "labels"},
    {"{\"cpu\": 8000}", "cpu"},
};

START_TEST(a_bad_sweep_is_refused)
{
    for (size_t i = 0; i < COUNT_OF(bad_sweeps); i++)
        api_expect_problem(http_post(server.http, "/v1/sweeps", bad_sweeps[i][0]), 400,
                           bad_sweeps[i][1]);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("instructions", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, every_way_to_name_a_form_builds_the_same_snippets);
    tcase_add_test(tests, a_mode_chooses_the_measurements);
    tcase_add_loop_test(tests, counters_follow_the_times, 0, 2);
    tcase_add_test(tests, a_pair_has_its_latency);
    tcase_add_test(tests, a_partner_is_measured_and_subtracted);
    tcase_add_test(tests, copies_do_not_wait_for_each_other);
    tcase_add_test(tests, a_result_says_what_it_rests_on);
    tcase_add_test(tests, a_bad_instruction_fails_with_the_cause);
    tcase_add_test(tests, a_sweep_is_a_batch_that_remembers_what_it_skipped);
    tcase_add_test(tests, a_sweep_that_measures_nothing_does_not_pass);
    tcase_add_test(tests, no_form_of_the_base_sets_fails);
    tcase_add_test(tests, a_bad_sweep_is_refused);
    return suite;
}
