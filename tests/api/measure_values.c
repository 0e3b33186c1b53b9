/* Times of known code, and the controls over how it is timed. */
#include <math.h>
#include <string.h>

#include "tests/support/measuring.h"
#include "tests/support/suite.h"

START_TEST(a_multiplication_takes_three_cycles)
{
    const json_t *job = measuring_done("{'asm': 'imul eax, eax'}");
    const double cycles = measuring_cycles(job);

    ck_assert_between(cycles, 2, 4.5);
    ck_assert_str_eq(json_text_at(job, "result.measurements.0.key"), "cycles");
    ck_assert_between(cycles, json_number_at(job, "result.measurements.0.low"),
                      json_number_at(job, "result.measurements.0.high"));
    ck_assert_between(json_number_at(job, "result.nanoseconds"), 0.4, 6);
    ck_assert_str_eq(json_text_at(job, "result.code.instructions.0.text"), "imul eax, eax");
}
END_TEST

START_TEST(per_instruction_divides_by_the_instructions)
{
    const json_t *job = measuring_done("{'hex': '480fafc0480fafc0'}");

    ck_assert_between(measuring_cycles(job), 4, 9);
    ck_assert_double_eq_tol(json_number_at(job, "result.measurements.0.per_instruction") * 2,
                            measuring_cycles(job), 0.001);
    ck_assert_int_eq(json_number_at(job, "result.code.instructions.1.offset"), 4);
}
END_TEST

START_TEST(a_nop_includes_no_overhead)
{
    ck_assert_between(measuring_cycles(measuring_done("{'hex': '90'}")), 0.02, 0.9);
}
END_TEST

START_TEST(an_addition_is_never_confidently_wrong)
{
    for (int i = 0; i < 200; i++) {
        const json_t *job = measuring_run("{'hex': '4801d8'}");
        if (json_is_true(json_at(job, "result.stable")))
            ck_assert_between(measuring_cycles(job), 0.85, 1.15);
        else
            ck_assert(*json_text_at(job, "result.unstable"));
    }
}
END_TEST

/* A pass of microseconds would be learned by heart, or fit in a cache. */
START_TEST(random_branches_and_addresses_get_long_passes)
{
    static const char *const uses[] = {
        "test eax, 0x40000000; jz 1f; inc edx; 1:'",
        "mov ecx, eax; shr ecx, 5; and ecx, 0xffffc0; add eax, [rdi + rcx]', 'registers': "
        "{'rdi': '0x30000000'}, 'memory': [{'address': '0x30000000', 'size': 16777216}]",
    };
    double longest = 0;

    /* A disturbance can make the short pass look as slow as the long one. */
    for (int try = 0; try < 20 && longest < 30000; try++) {
        const json_t *job = measuring_run(
            "{'timeout_ms': 30000, 'asm': 'imul eax, eax, 69069; inc eax; %s}", uses[_i]);
        longest = measuring_cycles(job) * json_number_at(job, "result.method.unroll") *
                  json_number_at(job, "result.method.loops");
    }
    ck_assert_double_ge(longest, 30000);
}
END_TEST

START_TEST(a_loop_inside_the_snippet_runs_whole)
{
    const char *const format = "{'asm': 'mov ecx, %d\\n1: imul eax, eax\\ndec ecx\\njnz 1b'}";

    ck_assert_between(measuring_cycles(measuring_done(format, 100)), 200, 480);
    /* Long enough to be timed one repetition at a time. */
    const json_t *job = measuring_done(format, 5000000);
    ck_assert_between(measuring_cycles(job), 10e6, 150e6);
    ck_assert_int_eq(json_number_at(job, "result.method.unroll"), 0);
}
END_TEST

START_TEST(a_snippet_larger_than_the_caches_is_measured)
{
    const json_t *job = measuring_done("{'asm': '.rept 20000\\nimul eax, eax\\n.endr'}");

    ck_assert_between(json_number_at(job, "result.measurements.0.per_instruction"), 2, 4.5);
    ck_assert(json_is_true(json_at(job, "result.code.truncated")));
}
END_TEST

START_TEST(samples_before_the_timeout_give_a_result)
{
    const json_t *job = measuring_run(
        "{'asm': 'mov ecx, 2000000\\n1: imul eax, eax\\ndec ecx\\njnz 1b', 'samples': 10000, "
        "'timeout_ms': 500}");

    ck_assert_str_eq(json_text_at(job, "state"), "done");
    ck_assert_between(json_number_at(job, "result.measurements.0.samples"), 1, 1000);
}
END_TEST

START_TEST(unroll_loops_and_samples_are_obeyed)
{
    const json_t *job = measuring_done(
        "{'asm': 'imul eax, eax', 'unroll': 50, 'loops': 40, 'samples': 23, 'raw_samples': true}");
    const double kept = json_number_at(job, "result.measurements.0.samples");

    ck_assert_int_eq(json_number_at(job, "result.method.unroll"), 50);
    ck_assert_int_eq(json_number_at(job, "result.method.loops"), 40);
    ck_assert_int_eq(kept + json_number_at(job, "result.validation.dropped"), 23);
    ck_assert_int_eq(json_array_size(json_at(job, "result.measurements.0.raw")), kept);
    ck_assert_int_eq(json_number_at(job, "result.validation.repetitions"),
                     3 * 50 * 40 * 23 * json_number_at(job, "result.method.passes"));
    ck_assert_between(measuring_cycles(job), 2, 4.5);
}
END_TEST

START_TEST(no_pass_repeats_more_often_than_the_counts_say)
{
    const char *const format = "{'asm': 'inc rax\\ncmp rax, %d\\njbe 1f\\nint3\\n1:', 'unroll': 5, "
                               "'loops': 3, 'registers': {'rax': 0}}";

    measuring_done(format, 30);
    measuring_failed("trap", "int3", format, 29);
}
END_TEST

START_TEST(too_little_to_time_is_not_stable)
{
    const char *const jobs[] = {"{'hex': '90', 'unroll': 1, 'loops': 1}",
                                "{'hex': '90', 'samples': 2}"};
    const json_t *job = measuring_run("%s", jobs[_i]);

    ck_assert(json_is_false(json_at(job, "result.stable")));
    ck_assert(*json_text_at(job, "result.unstable"));
}
END_TEST

START_TEST(a_precision_out_of_reach_spends_the_whole_budget)
{
    double most = 0;

    for (int i = 0; i < 20 && most < 300; i++) {
        const json_t *job =
            measuring_run("{'asm': 'imul eax, eax', 'precision': 0.00001, 'aggregate': 'mean'}");
        most = json_number_at(job, "result.validation.dropped") +
               json_number_at(job, "result.measurements.0.samples");
    }
    ck_assert_int_ge(most, 300);
}
END_TEST

START_TEST(each_aggregate_is_that_of_the_raw_samples)
{
    static const char *const names[] = {"min", "mean", "median"};
    const json_t *job = measuring_done(
        "{'asm': 'imul eax, eax', 'raw_samples': true, 'aggregate': '%s'}", names[_i]);
    const json_t *raw = json_at(job, "result.measurements.0.raw");
    const size_t count = json_array_size(raw);
    double least = INFINITY, sum = 0;
    size_t below = 0, above = 0;

    for (size_t i = 0; i < count; i++) {
        const double value = json_number_value(json_array_get(raw, i));
        least = fmin(least, value);
        sum += value;
        below += value < measuring_cycles(job) - 1e-4;
        above += value > measuring_cycles(job) + 1e-4;
    }
    if (_i == 2)
        ck_assert(count && below <= count / 2 && above <= count / 2);
    else
        ck_assert_double_eq_tol(measuring_cycles(job), _i == 0 ? least : sum / count, 1e-3);
    ck_assert_str_eq(json_text_at(job, "result.method.aggregate"), names[_i]);
}
END_TEST

START_TEST(every_repetition_mode_gives_the_same_time)
{
    static const char *const modes[] = {"loop", "duplicate", "min"};
    const json_t *job =
        measuring_done("{'asm': 'imul eax, eax', 'repetition': '%s', 'harness': true}", modes[_i]);
    const bool looped = strcmp(json_text_at(job, "result.method.repetition"), "loop") == 0;

    ck_assert_between(measuring_cycles(job), 2, 4.5);
    ck_assert(_i == 2 || looped == (_i == 0));
    ck_assert(looped == (strstr(json_text_at(job, "result.harness"), "jnz") != NULL));
    ck_assert(strstr(json_text_at(job, "result.harness"), "imul eax, eax"));
}
END_TEST

START_TEST(the_code_stands_where_the_job_says)
{
    const json_t *job = measuring_done("{'asm': 'imul eax, eax', 'code_address': '0x7000000', "
                                       "'alignment_offset': 13, 'harness': true}");

    ck_assert(strstr(json_text_at(job, "result.harness"), "700000d  imul eax, eax"));
    job = measuring_failed(
        "memory_fault", "read-only",
        "{'asm': 'mov [rip], al', 'code_address': '0x7000000', 'alignment_offset': 13}");
    ck_assert_str_eq(json_text_at(job, "error.address"), "0x7000013");
}
END_TEST

START_TEST(every_copy_keeps_its_alignment_offset)
{
    measuring_done("{'asm': '0: lea rax, [rip + 0b]\\nand eax, 63\\ncmp eax, 13\\nje 1f\\nud2\\n"
                   "1: lea rax, [rip + 2f]\\njmp rax\\n.fill 64 - (. - 0b), 1, 0x90\\n2:', "
                   "'alignment_offset': 13}");
}
END_TEST

START_TEST(a_wait_for_main_memory_is_never_stable)
{
    for (int run = 0; run < 20; run++) {
        const json_t *const job = measuring_done("{'asm': 'movnti [rdi], rax\\nmfence'}");

        ck_assert(measuring_cycles(job) <= 40 || !json_is_true(json_at(job, "result.stable")));
        /* What init does is not timed. */
        const json_t *const doubt = json_at(
            measuring_done("{'init': 'clflush [rdi]', 'asm': '.rept 20; imul eax, eax; .endr'}"),
            "result.unstable");
        ck_assert(!doubt || !strstr(json_string_value(doubt), "main memory"));
    }
}
END_TEST

START_TEST(a_function_waits_for_main_memory_only_if_it_takes_that_path)
{
    for (int run = 0; run < 20; run++) {
        const json_t *const job =
            measuring_done("{'asm': '.globl f\\n.type f, @function\\nf: test esi, esi\\njz "
                           "1f\\nmovnti [rdi], rsi\\n"
                           "1: mfence\\n.rept 20; imul esi, esi; .endr\\nret', 'symbol': 'f', "
                           "'args': [{'buffer': {'size': 64, 'access': 'write'}}, {'int': %d}]}",
                           _i);
        const char *const doubt = json_string_value(json_at(job, "result.unstable"));

        ck_assert(_i ? doubt != NULL : !doubt || !strstr(doubt, "main memory"));
    }
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_case("measured values", &tests);

    measuring_add_fixture(tests);
    tcase_add_test(tests, a_multiplication_takes_three_cycles);
    tcase_add_test(tests, per_instruction_divides_by_the_instructions);
    tcase_add_test(tests, a_nop_includes_no_overhead);
    tcase_add_test(tests, an_addition_is_never_confidently_wrong);
    tcase_add_loop_test(tests, random_branches_and_addresses_get_long_passes, 0, 2);
    tcase_add_test(tests, a_loop_inside_the_snippet_runs_whole);
    tcase_add_test(tests, a_snippet_larger_than_the_caches_is_measured);
    tcase_add_test(tests, samples_before_the_timeout_give_a_result);
    tcase_add_test(tests, unroll_loops_and_samples_are_obeyed);
    tcase_add_test(tests, no_pass_repeats_more_often_than_the_counts_say);
    tcase_add_loop_test(tests, too_little_to_time_is_not_stable, 0, 2);
    tcase_add_test(tests, a_precision_out_of_reach_spends_the_whole_budget);
    tcase_add_loop_test(tests, each_aggregate_is_that_of_the_raw_samples, 0, 3);
    tcase_add_loop_test(tests, every_repetition_mode_gives_the_same_time, 0, 3);
    tcase_add_test(tests, the_code_stands_where_the_job_says);
    tcase_add_test(tests, every_copy_keeps_its_alignment_offset);
    tcase_add_test(tests, a_wait_for_main_memory_is_never_stable);
    tcase_add_loop_test(tests, a_function_waits_for_main_memory_only_if_it_takes_that_path, 0, 2);
    return suite;
}
