/* Mode count on compiled functions, against single-stepping and against timed jobs. */
#include <string.h>

#include "daemon/measure/isa.h"
#include "proto/macros.h"
#include "tests/support/client.h"
#include "tests/support/counted.h"
#include "tests/support/measuring.h"
#include "tests/support/suite.h"

static const char *const compilers[] = {
    "gcc -O0 -fstack-protector-all",
    "gcc -O2 -fno-pic -fcf-protection",
    "gcc -O3 -march=native -mprefer-vector-width=512 -fPIC -fno-plt -ffunction-sections",
    "gcc -Os -fno-pic -mindirect-branch=thunk -mfunction-return=thunk",
    "clang -O1 -fno-pic",
    "clang -O3 -march=native -mprefer-vector-width=512",
};

static void compare_with_stepping(const struct object *object, const char *symbol, long size)
{
    json_t *const job = counted_run(measuring_daemon.http, object, symbol, size);

    counted_require_as_stepped(job, object, symbol, size);
    json_decref(job);
}

START_TEST(compiled_kernels_count_as_they_step)
{
    const struct object object = objects_compile(&measuring_daemon, compilers[_i], "counted.c");

    for (const char *const *kernel = counted_kernels; *kernel; kernel++)
        compare_with_stepping(&object, *kernel, 69);
    if (!isa_missing_extension(ZYDIS_ISA_SET_AVX512F_512))
        compare_with_stepping(&object, "masked", 69);
}
END_TEST

START_TEST(cold_parts_and_provided_functions_have_their_own_totals)
{
    const struct object object = objects_compile(&measuring_daemon, "gcc -O2", "counted.c");
    json_t *const cold = counted_run(measuring_daemon.http, &object, "cold_part", 500);
    json_t *const copies = counted_run(measuring_daemon.http, &object, "copies", 500);
    char *const listing = json_dumps(json_at(copies, "result.counts.instructions"), 0);

    ck_assert_uint_gt(counted_total_of(json_at(cold, "result.counts"), "cold_part.cold"), 0);
    ck_assert_uint_gt(counted_total_of(json_at(copies, "result.counts"), "memset"), 0);
    ck_assert_contains(listing, "\"call memset.plt\"");
    ck_assert(!strstr(listing, "quicksort"));
    free(listing);
    json_decref(cold);
    json_decref(copies);
}
END_TEST

static struct object compile_text(const char *compiler, const char *text)
{
    char path[DAEMON_PATH_SIZE];

    daemon_write_file(&measuring_daemon, "source", text, path);
    return objects_make(&measuring_daemon, "%s -c %s -o $out", compiler, path);
}

/* Takes over more, whose members are added to the job. */
static json_t *run(const struct object *object, const char *args, json_t *more)
{
    json_t *const job = objects_job(object, NULL, args);

    json_object_update_new(job, more);
    return http_run_job_json(measuring_daemon.http, job);
}

static json_t *in_mode(const char *mode)
{
    return json_pack("{ss}", "mode", mode);
}

static json_t *with_sets(const char *sets)
{
    return json_pack("{ss so}", "mode", "count", "arg_sets", json_loads(sets, 0, NULL));
}

/* 4 + 3 * n instructions; returns the number of calls so far. */
static const char countdown[] = ".intel_syntax noprefix; .globl f; .type f, @function\n"
                                "f: inc dword ptr [rip + calls]\n"
                                "1: inc byte ptr [rdi + rsi - 1]; dec rsi; jnz 1b\n"
                                "mov eax, [rip + calls]; nop; ret; .size f, . - f\n"
                                ".lcomm calls, 4\n";

START_TEST(argument_sets_are_counted_apart_and_together)
{
    const struct object object = compile_text("gcc -x assembler", countdown);
    json_t *const job = run(&object, "",
                            with_sets("[[{\"buffer\": {\"size\": 64}}, {\"int\": 10}],"
                                      " [{\"buffer\": {\"size\": 64}}, {\"int\": 64}],"
                                      " [{\"buffer\": {\"size\": 64}}, {\"int\": 10}]]"));
    const json_t *const counts = json_at(job, "result.counts");

    ck_assert_int_eq(json_number_at(counts, "invocations.0.total"), 34);
    ck_assert_int_eq(counted_total_of(json_at(counts, "invocations.1"), "f"), 196);
    ck_assert_int_eq(json_number_at(counts, "total"), 264);
    ck_assert_int_eq(json_number_at(job, "result.measurements.0.per_snippet"), 264);
    ck_assert_int_eq(json_number_at(counts, "blocks.1.count"), 84);
    ck_assert_str_eq(json_text_at(counts, "invocations.2.returned.rax"), "0x1");
    ck_assert(json_equal(json_at(counts, "invocations.0"), json_at(counts, "invocations.2")));
    ck_assert_str_ne(json_text_at(counts, "invocations.0.buffers.0.digest"),
                     json_text_at(counts, "invocations.1.buffers.0.digest"));
    json_decref(job);
}
END_TEST

START_TEST(a_fault_names_its_argument_set_and_the_original_instruction)
{
    const struct object object = compile_text("gcc -x assembler", countdown);
    json_t *const job = run(&object, "",
                            with_sets("[[{\"buffer\": {\"size\": 64}}, {\"int\": 64}],"
                                      " [{\"buffer\": {\"size\": 64}}, {\"int\": 65}]]"));

    ck_assert_str_eq(json_text_at(job, "error.code"), "memory_fault");
    ck_assert_str_eq(json_text_at(job, "error.symbol"), "f");
    ck_assert_int_eq(json_number_at(job, "error.offset"), 6);
    ck_assert_contains(json_text_at(job, "error.detail"), "with arg_sets[1], in f, `inc ");
    json_decref(job);
}
END_TEST

START_TEST(a_refusal_names_the_original_instruction)
{
    const struct object object = compile_text(
        "gcc -x assembler", ".intel_syntax noprefix; .globl f; f: call g; ret\n"
                            ".type g, @function; g: mov eax, cs; xchg rax, [rsp]; push rax; mov "
                            "rax, [rsp + 8]; lea rdx, [rip + 1f]; push rax; push rdx; retfq\n"
                            "1: ret 8; .size g, . - g\n");
    json_t *const job = run(&object, "", in_mode("count"));

    ck_assert_str_eq(json_text_at(job, "error.code"), "unsupported");
    ck_assert_str_eq(json_text_at(job, "error.symbol"), "g");
    ck_assert_int_eq(json_number_at(job, "error.offset"), 21);
    json_decref(job);
}
END_TEST

START_TEST(wild_and_endless_code_fails_as_when_timed)
{
    static const char *const cases[][2] = {
        {"nop; mov dword ptr [0x40000000], 1", "memory_fault"},
        {"nop; call rdi", "memory_fault"},
        {"nop; call f", "memory_fault"},
        {"nop; syscall", "forbidden_syscall"},
        {"nop; int3", "trap"},
        {"nop; div edi", "arithmetic_fault"},
        {"nop; 1: jmp 1b", "timeout"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[128];

        snprintf(text, sizeof text, ".intel_syntax noprefix; .globl f; f: %s; ret\n", cases[i][0]);
        const struct object object = compile_text("gcc -x assembler", text);
        json_t *const timed = run(&object, "int:0", json_pack("{si}", "timeout_ms", 900));
        json_t *const job =
            run(&object, "int:0", json_pack("{si ss}", "timeout_ms", 900, "mode", "count"));

        ck_assert_str_eq(json_text_at(job, "error.code"), cases[i][1]);
        if (strcmp(cases[i][1], "timeout") == 0)
            ck_assert_int_eq(json_number_at(job, "error.offset"), 1);
        else
            ck_assert_str_eq(json_text_at(job, "error.detail"),
                             json_text_at(timed, "error.detail"));
        json_decref(timed);
        json_decref(job);
    }
}
END_TEST

START_TEST(a_call_of_200_million_instructions_needs_no_options)
{
    const struct object object =
        compile_text("gcc -x assembler", ".intel_syntax noprefix; .globl f\n"
                                         "f: call 1f; dec edi; jnz f; 1: ret\n");
    json_t *const job = run(&object, "int:50000000", in_mode("count"));

    ck_assert_int_eq(json_number_at(job, "result.counts.total"), 200000001);
    ck_assert_int_eq(json_number_at(job, "result.measurements.0.per_snippet"), 200000001);
    json_decref(job);
}
END_TEST

START_TEST(outputs_are_those_of_a_timed_job_and_counts_repeat)
{
    static const char args[] = "buffer:4096:random=int32 int:1024 double:1.5";
    const struct object object =
        compile_text("clang -O2 -x c++", "#include <algorithm>\n"
                                         "double median(int *values, long count, double scale) {\n"
                                         "  std::sort(values, values + count);\n"
                                         "  return values[count / 2] * scale; }\n");
    json_t *const jobs[3] = {
        run(&object, args, json_pack("{ss}", "symbol", "_Z6medianPild")),
        run(&object, args, json_pack("{ss ss}", "symbol", "_Z6medianPild", "mode", "count")),
        run(&object, args, json_pack("{ss ss}", "symbol", "_Z6medianPild", "mode", "count")),
    };

    ck_assert_str_eq(json_text_at(jobs[0], "result.buffers.0.digest"),
                     json_text_at(jobs[1], "result.buffers.0.digest"));
    ck_assert(json_equal(json_at(jobs[0], "result.returned"), json_at(jobs[1], "result.returned")));
    ck_assert(json_equal(json_at(jobs[1], "result.counts"), json_at(jobs[2], "result.counts")));
    ck_assert_contains(
        http_get(measuring_daemon.http, "/v1/jobs/%s?format=callgrind", json_text_at(jobs[1], "id"))
            ->body,
        ") median(int*, long, double)\n0x0 0 1 0 0\n");
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        json_decref(jobs[i]);
}
END_TEST

START_TEST(the_client_shows_each_argument_set)
{
    const struct object object = objects_compile(&measuring_daemon, "gcc -O2", "counted.c");
    const struct client_output *const output =
        client_expect(&measuring_daemon, 0, NULL,
                      ARGS("run", object.path, "--symbol", "tail_calls", "--mode", "count",
                           "--arg-sets", "[[{\"int\": 0}], [{\"int\": 100}]]"));

    ck_assert_contains(output->out, "\ntail_partner:\n");
    ck_assert_contains(output->out, " tail_calls\n");
    ck_assert_contains(output->out, "\narg_sets[1]: ");
    ck_assert_contains(output->out, "0x7");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("count_functions", &tests);

    measuring_add_fixture(tests);
    tcase_add_loop_test(tests, compiled_kernels_count_as_they_step, 0, COUNT_OF(compilers));
    tcase_add_test(tests, cold_parts_and_provided_functions_have_their_own_totals);
    tcase_add_test(tests, argument_sets_are_counted_apart_and_together);
    tcase_add_test(tests, a_fault_names_its_argument_set_and_the_original_instruction);
    tcase_add_test(tests, a_refusal_names_the_original_instruction);
    tcase_add_test(tests, wild_and_endless_code_fails_as_when_timed);
    tcase_add_test(tests, a_call_of_200_million_instructions_needs_no_options);
    tcase_add_test(tests, outputs_are_those_of_a_timed_job_and_counts_repeat);
    tcase_add_test(tests, the_client_shows_each_argument_set);
    return suite;
}
