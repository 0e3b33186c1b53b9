/* The state that a snippet starts from. Most snippets here check it themselves, and run ud2 if it
 * is wrong, so that a result is the proof. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"
#include "tests/support/measuring.h"
#include "tests/support/suite.h"

#define UNLESS(condition) "\\nj" condition " 9f\\nud2\\n9:\\n"

static const char *const general[] = {"rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi",
                                      "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"};

static void append(char *text, size_t size, const char *format, const char *name, int number)
{
    snprintf(text + strlen(text), size - strlen(text), format, name, number);
}

START_TEST(set_up_and_loop_clobber_no_register)
{
    /* The second reads a flag before writing it, which takes the other kind of loop. */
    char code[2048], values[512] = "";

    snprintf(code, sizeof code, "%s", _i ? "jz 8f\\n8:\\n" : "");
    for (int i = 0; i < 16; i++) {
        append(code, sizeof code, "cmp %s, %d" UNLESS("e"), general[i], 1000 + i);
        append(values, sizeof values, i ? ", '%s': %d" : "'%s': %d", general[i], 1000 + i);
    }
    measuring_done("{'asm': '%s', 'registers': {%s}, 'loops': 3}", code, values);
}
END_TEST

START_TEST(the_snippet_may_write_every_register)
{
    char code[1024] = "";

    for (int i = 0; i < 16; i++)
        append(code, sizeof code, "mov %s, %d\\n", general[i], -1);
    ck_assert_between(measuring_cycles(measuring_done("{'asm': '%s'}", code)), 1, 20);
}
END_TEST

START_TEST(the_harness_needs_no_stack_flag_or_segment)
{
    static const char *const jobs[] = {
        "'asm': 'nop', 'registers': {'rsp': 0}",
        "'asm': 'xor esp, esp'",
        "'asm': 'push rdx; pop rdx'",
        "'asm': 'std'",
        "'asm': 'pushfq\\nor dword ptr [rsp], 0x40000\\npopfq'",
        "'asm': 'xor eax, eax\\nmov fs, eax'",
        "'asm': 'push 0\\nldmxcsr [rsp]\\npop rax'",
    };

    ck_assert_double_gt(measuring_cycles(measuring_done("{%s}", jobs[_i])), 0);
}
END_TEST

START_TEST(the_loop_keeps_each_flag_that_the_snippet_reads)
{
    static const struct {
        const char *set, *clear;
        int bit;
    } flags[] = {
        {"c", "nc", 1}, {"p", "np", 4}, {"z", "nz", 0x40}, {"s", "ns", 0x80}, {"o", "no", 0x800}};
    const char *const format =
        "{'asm': 'j%s 1f\\nud2\\n1:', 'registers': {'rflags': %d}, 'loops': 9}";

    measuring_done(format, flags[_i].set, flags[_i].bit);
    measuring_done(format, flags[_i].clear, 0);
    measuring_failed("illegal_instruction", "ud2", format, flags[_i].set, 0);
}
END_TEST

START_TEST(registers_start_on_their_own_page_and_line)
{
    const json_t *job = measuring_done("{'hex': '90'}");
    uint64_t values[16];

    for (size_t i = 0; i < 16; i++) {
        const json_t *registers = json_at(job, "result.start.registers");
        values[i] = strtoull(json_text_at(registers, general[i]), NULL, 16);
        for (size_t k = 0; k < i; k++) {
            ck_assert_uint_ne(values[i] / 4096, values[k] / 4096);
            ck_assert_uint_ne(values[i] % 4096 / 64, values[k] % 4096 / 64);
        }
    }
}
END_TEST

START_TEST(our_pointers_invent_no_dependency)
{
    static const char *const prefixes[] = {"", "mov rsi, [rbx]\\nmov rdi, [rbx + 8]\\n"};
    const char *const body = "mov rax, [rsi]\\nimul rax, rax\\nimul rax, rax\\nmov [rdi], rax";

    ck_assert_between(measuring_cycles(measuring_done("{'asm': '%s%s'}", prefixes[_i], body)), 0.4,
                      5);
    ck_assert_between(measuring_cycles(measuring_done(
                          "{'asm': '%s', 'registers': {'rsi': 65536, 'rdi': 65536}}", body)),
                      5.5, 40);
}
END_TEST

START_TEST(pointers_in_memory_differ_and_can_be_chased_in_l1)
{
    measuring_done("{'asm': 'mov rax, [rdi]\\ncmp rax, [rdi + 8]" UNLESS(
        "ne") "cmp rax, [rsi]" UNLESS("ne") "'}");
    ck_assert_between(measuring_cycles(measuring_done("{'asm': 'mov rax, [rax]'}")), 2.5, 9);
}
END_TEST

START_TEST(a_walk_stays_in_l1)
{
    static const char *const walks[] = {
        "mov rax, [rdi]\\nadd rdi, 64",
        "mov rax, [rdi]\\nadd rdi, 1000",
        "mov rax, [rdi]\\nadd rdi, rsi",
        "mov [rdi], rax\\nsub rdi, 256",
        "push rax",
        "pop rax",
    };
    const json_t *job = measuring_done("{'asm': '%s'}", walks[_i]);
    const json_t *range;
    double bytes = 0;
    size_t index;

    json_array_foreach (json_at(job, "result.start.pages"), index, range)
        bytes += json_number_at(range, "size");
    ck_assert_between(bytes, 4096, 48 * 4096);
    ck_assert_between(measuring_cycles(job), 0.1, 5);
}
END_TEST

START_TEST(work_that_changes_as_it_repeats_is_not_stable)
{
    /* The first 1,500 of a pass's repetitions are slow, and the others fast. */
    const json_t *job = measuring_run("{'asm': 'dec rcx\\njs 1f\\n.rept 5\\nimul rax, "
                                      "rax\\n.endr\\n1:', 'registers': {'rcx': 1500}, "
                                      "'unroll': 10, 'loops': 100}");

    ck_assert(json_is_false(json_at(job, "result.stable")));
}
END_TEST

START_TEST(every_pass_starts_from_the_same_registers_and_memory)
{
    /* The counts in rcx and in memory agree only if both are reset. */
    const char *const code = "inc rcx\\ninc qword ptr [rdi]\\ncmp rcx, [rdi]" UNLESS("e");

    measuring_done("{'asm': '%s', 'registers': {'rcx': 0, 'rdi': '0x30000'}, "
                   "'memory': [{'address': '0x30000', 'size': 8, 'fill': '00'}]}",
                   code);
    measuring_done("{'asm': '%s', 'init': 'mov rcx, [rdi]\\ncmp rcx, [rdi + 4096]" UNLESS(
                       "e") "', "
                            "'registers': {'rdi': '0x18000000'}}",
                   code);
}
END_TEST

START_TEST(blocks_of_real_programs_find_their_starting_values)
{
    static const char *const blocks[] = {
        "div rcx",
        "idiv rcx",
        "cqo\\nidiv qword ptr [rsi + 8]",
        "xor edx, edx\\ndiv dword ptr [rsi + 4]",
        "div cl",
        "mov rax, fs:0x28\\nmov rbx, gs:[rcx]",
        "movaps xmm0, [rsp + 8]",
        "push rax\\nmovaps [rsp], xmm0\\npop rax",
        "mov rax, [rdi]\\nmovaps xmm0, [rax + 4]",
        "addps xmm0, [rip + 0x1233]",
        "imul rax, rbx\\nmov rcx, [rdi + rax * 8]",
        "shl rax, 5\\nadd rax, [rdx + 8]\\nmovzx eax, byte ptr [rax + 0x19]",
        "mov eax, [rdi + 4]\\nmov rbx, [rax]",
        "mov rax, [rbx * 8]",
        "rep movsb",
        "leave\\npush rbp\\nmov rbp, rsp",
    };

    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        measuring_done("{'asm': '%s'}", blocks[i]);
}
END_TEST

START_TEST(a_block_that_overwrites_its_pointer_gets_a_bound)
{
    const json_t *job = measuring_run("{'asm': 'imul edx, [r9]\\nxor r9d, r9d'}");

    ck_assert_between(measuring_cycles(job), 2, 5.5);
    ck_assert(json_is_false(json_at(job, "result.stable")));
    ck_assert(strstr(json_text_at(job, "result.unstable"), "sets r9 again"));
    ck_assert_uint_eq(json_array_size(json_at(job, "result.code.instructions")), 2);
    measuring_failed("memory_fault", "in repetition 2",
                     "{'asm': 'imul edx, [r9]\\nxor r9d, r9d', 'registers': {'r9': 65536}}");
}
END_TEST

START_TEST(the_jobs_own_values_are_never_replaced)
{
    measuring_failed("arithmetic_fault", "div", "{'asm': 'div rcx', 'registers': {'rcx': 0}}");
    measuring_failed("memory_fault", "null", "{'asm': 'mov rax, [rdi]', 'registers': {'rdi': 8}}");
}
END_TEST

START_TEST(a_result_can_be_replayed_from_its_start)
{
    const char *const code = "mov rax, [rdi + rcx * 8]\\nmulsd xmm1, [rax]";
    json_t *start = json_deep_copy(json_at(measuring_done("{'asm': '%s'}", code), "result.start"));
    char *registers = json_dumps(json_object_get(start, "registers"), 0);

    const json_t *again = measuring_done("{'asm': '%s', 'registers': %s}", code, registers);
    ck_assert(json_equal(json_at(again, "result.start"), start));
    ck_assert_uint_ge(json_array_size(json_at(again, "result.start.values")), 1);
    free(registers);
    json_decref(start);
}
END_TEST

START_TEST(every_copy_reaches_one_rip_relative_address)
{
    measuring_done(
        "{'asm': 'inc rcx\\ninc qword ptr [rip + 1f]\\ncmp rcx, [rip + 1f]\\nje 2f\\nud2\\n"
        "1: .quad 41\\n2:', 'registers': {'rcx': 41}}");
    measuring_done("{'asm': 'lea rax, [rip + 0x100]\\ncmp rax, rbx\\ncmove rcx, rdx\\ninc rcx\\n"
                   "mov rbx, rax\\ncmp rcx, 1" UNLESS("e") "', 'registers': {'rcx': 0, 'rdx': 0}}");
}
END_TEST

START_TEST(calls_and_computed_jumps_stay_in_their_copy)
{
    measuring_done(
        "{'asm': 'call 1f\\njmp 2f\\n1: ret\\n2: lea rax, [rip + 3f]\\njmp rax\\nud2\\n3:'}");
}
END_TEST

START_TEST(memory_holds_its_fill_and_nothing_else_exists)
{
    const char *const format =
        "{'asm': '%s', 'memory': [{'address': '0x30002', 'size': 5000, 'fill': '010203'}]}";

    measuring_done(format,
                   "cmp dword ptr [0x30000], 0x02010000" UNLESS(
                       "e") "cmp dword ptr [0x31387], 0x020103" UNLESS("e") "push rax\\npop rax");
    const json_t *job =
        measuring_failed("memory_fault", "outside the job", format, "mov eax, [0x32000]");
    ck_assert_str_eq(json_text_at(job, "error.address"), "0x32000");
    measuring_failed("memory_fault", "outside the job", format, "mov eax, [rbx]");
}
END_TEST

START_TEST(init_runs_before_each_pass_and_is_not_timed)
{
    const json_t *job = measuring_done(
        "{'init': 'mov ecx, 3000\\n1: imul eax, eax\\ndec ecx\\njnz 1b\\nmov ebx, 7\\nmovd xmm3, "
        "ebx\\nstc', "
        "'asm': 'jc 1f\\nud2\\n1: imul eax, eax\\nmovd edx, xmm3\\ncmp edx, ebx" UNLESS(
            "e") "stc'}");

    ck_assert_between(measuring_cycles(job), 2.5, 15);
}
END_TEST

START_TEST(legacy_register_classes_hold_their_values)
{
    static const char *const jobs[] = {
        "'asm': 'movq rax, mm3\\ncmp rax, 77" UNLESS("e") "', 'registers': {'mm3': 77}",
        "'asm': 'fld st(1)\\nfistp dword ptr [rdi]\\ncmp dword ptr [rdi], 3" UNLESS(
            "e") "', "
                 "'registers': {'st1': '0x4000c000000000000000'}",
        "'asm': 'stmxcsr [rdi]\\ncmp dword ptr [rdi], 0x7f80" UNLESS(
            "e") "', 'registers': {'mxcsr': '0x7f80'}",
        "'asm': 'movhlps xmm0, xmm9\\nmovq rax, xmm0\\ncmp rax, 5" UNLESS(
            "e") "', "
                 "'registers': {'xmm9': '0x50000000000000001'}",
        "'asm': 'cmp byte ptr fs:[1], 2" UNLESS(
            "e") "', 'registers': {'fs_base': '0x30000'}, "
                 "'memory': [{'address': '0x30000', 'size': 2, 'fill': '0102'}]",
    };

    measuring_done("{%s}", jobs[_i]);
}
END_TEST

START_TEST(avx_registers_hold_their_values)
{
    measuring_done("{'asm': 'vextractf128 xmm0, ymm7, 1\\nvmovq rax, xmm0\\ncmp rax, 9" UNLESS(
                       "e") "', "
                            "'registers': {'ymm7': '0x9%032d'}}",
                   0);
}
END_TEST

START_TEST(avx512_registers_hold_their_values)
{
    measuring_done("{'asm': 'vextractf32x4 xmm0, zmm%d, 3\\nvmovq rax, xmm0\\ncmp rax, 9" UNLESS(
                       "e") "kmovw eax, k5\\ncmp eax, 15" UNLESS("e") "', 'registers': {'zmm%d': "
                                                                      "'0x9%096d', 'k5': 15}}",
                   _i ? 29 : 2, _i ? 29 : 2, 0);
}
END_TEST

START_TEST(denormals_are_flushed_unless_the_job_brings_values)
{
    static const char *const extras[] = {"", ", 'registers': {'xmm5': 1}", ", 'init': 'nop'",
                                         ", 'memory': []"};

    measuring_done("{'asm': 'stmxcsr [rsp]\\ncmp dword ptr [rsp], %d" UNLESS("e") "'%s}",
                   _i ? 0x1f80 : 0x9fc0, extras[_i]);
}
END_TEST

START_TEST(our_own_values_are_never_denormal)
{
    /* With flushing off and the denormal and underflow exceptions unmasked, one would fault. */
    static const char *const blocks[] = {
        "mulsd xmm0, xmm1\\nmulps xmm2, xmm3\\ndivpd xmm4, xmm5",
        "mulsd xmm0, [rdi]",
        "mulsd xmm0, [rdi]\\nadd rdi, 8",
        "movaps xmm1, [rsi + rcx]\\nmulpd xmm0, xmm1\\nadd rcx, 16",
        "mov rax, [rsp]\\nmulsd xmm0, [rsp + 8]\\nmulsd xmm0, [rax]\\nmulss xmm1, [rsp + 16]",
        "mulsd xmm0, [rip + 0x4000]\\nmov rax, [rdi]\\nmov rax, [rax]",
    };

    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        measuring_done("{'asm': '%s', 'registers': {'mxcsr': '0x1680'}}", blocks[i]);
    measuring_failed("arithmetic_fault", "floating-point",
                     "{'asm': 'mulsd xmm0, xmm1', 'registers': {'mxcsr': '0x1680', 'xmm1': 1}}");
}
END_TEST

START_TEST(the_x87_stack_neither_runs_over_nor_dry)
{
    static const char *const blocks[] = {
        "fmul st, st(3)",
        "fld qword ptr [rdi]\\nfld tbyte ptr [rsi]\\nfmulp\\nfstp qword ptr [rbx]", "fld1",
        "fstp dword ptr [rdi]"};

    /* No invalid operation, denormal or stack fault may be flagged. */
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        measuring_done("{'asm': '%s\\nfnstsw ax\\ntest al, 0x43" UNLESS("z") "'}", blocks[i]);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_case("starting state", &tests);

    measuring_add_fixture(tests);
    tcase_add_loop_test(tests, set_up_and_loop_clobber_no_register, 0, 2);
    tcase_add_test(tests, the_snippet_may_write_every_register);
    tcase_add_loop_test(tests, the_harness_needs_no_stack_flag_or_segment, 0, 7);
    tcase_add_loop_test(tests, the_loop_keeps_each_flag_that_the_snippet_reads, 0, 5);
    tcase_add_test(tests, registers_start_on_their_own_page_and_line);
    tcase_add_loop_test(tests, our_pointers_invent_no_dependency, 0, 2);
    tcase_add_test(tests, pointers_in_memory_differ_and_can_be_chased_in_l1);
    tcase_add_loop_test(tests, a_walk_stays_in_l1, 0, 6);
    tcase_add_test(tests, work_that_changes_as_it_repeats_is_not_stable);
    tcase_add_test(tests, every_pass_starts_from_the_same_registers_and_memory);
    tcase_add_test(tests, blocks_of_real_programs_find_their_starting_values);
    tcase_add_test(tests, a_block_that_overwrites_its_pointer_gets_a_bound);
    tcase_add_test(tests, the_jobs_own_values_are_never_replaced);
    tcase_add_test(tests, a_result_can_be_replayed_from_its_start);
    tcase_add_test(tests, every_copy_reaches_one_rip_relative_address);
    tcase_add_test(tests, calls_and_computed_jumps_stay_in_their_copy);
    tcase_add_test(tests, memory_holds_its_fill_and_nothing_else_exists);
    tcase_add_test(tests, init_runs_before_each_pass_and_is_not_timed);
    tcase_add_loop_test(tests, legacy_register_classes_hold_their_values, 0, 5);
    tcase_add_loop_test(tests, denormals_are_flushed_unless_the_job_brings_values, 0, 4);
    tcase_add_test(tests, our_own_values_are_never_denormal);
    tcase_add_test(tests, the_x87_stack_neither_runs_over_nor_dry);
    if (__builtin_cpu_supports("avx"))
        tcase_add_test(tests, avx_registers_hold_their_values);
    else
        suite_report_skipped("avx_registers_hold_their_values", "this CPU has no AVX");
    if (__builtin_cpu_supports("avx512f"))
        tcase_add_loop_test(tests, avx512_registers_hold_their_values, 0, 2);
    else
        suite_report_skipped("avx512_registers_hold_their_values", "this CPU has no AVX-512");
    return suite;
}
