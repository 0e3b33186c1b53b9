/* Every way in which a snippet can fail ends as its typed error, and harms nothing else. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/measure/isa.h"
#include "proto/macros.h"
#include "tests/support/measuring.h"
#include "tests/support/scramble.h"
#include "tests/support/suite.h"

/* Each follows a nop; offset counts from the faulting code's own start. */
static const struct {
    const char *code, *error, *words, *instruction;
    int offset;
} faults[] = {
    {"cli", "illegal_instruction", "privileged", "cli", 0},
    {"hlt", "illegal_instruction", "privileged", "hlt", 0},
    {"wrmsr", "illegal_instruction", "privileged", "wrmsr", 0},
    {"in al, dx", "illegal_instruction", "privileged", "in al, dx", 0},
    {"mov rax, cr3", "illegal_instruction", "privileged", "mov rax, cr3", 0},
    {"ud2", "illegal_instruction", "invalid-opcode", "ud2", 0},
    {".byte 0x06", "illegal_instruction", "no instruction", ".byte 0x06", 0},
    {".byte 0x48, 0x0f", "illegal_instruction", "cuts off", ".byte 0x48", 0},
    {"int3", "trap", "breakpoint", "int3", 0},
    {"int3\\nnop", "trap", "breakpoint", "int3", 0},
    {".byte 0xf1", "trap", "debug", "int1", 0},
    {"int 0x21", "trap", "interrupt", "int 0x21", 0},
    {"int 4\\nnop", "trap", "interrupt", "int 0x04", 0},
    {"syscall", "forbidden_syscall", "system call", "syscall", 0},
    {"sysenter", "forbidden_syscall", "system call", "sysenter", 0},
    {"int 0x80", "forbidden_syscall", "system call", "int 0x80", 0},
    {"xor ecx, ecx\\ndiv rcx", "arithmetic_fault", "by zero", "div rcx", 2},
    {"mov rax, [0]", "memory_fault", "null", "mov rax, [0x0]", 0},
    {"movabs rax, 1 << 63\\nmov rax, [rax]", "memory_fault", "non-canonical", "mov rax, [rax]", 10},
    {"movabs rsp, 1 << 62\\npop rax", "memory_fault", "non-canonical", "pop rax", 10},
    {"movaps xmm0, [0x30001]", "memory_fault", "misaligned", "movaps xmm0, [0x30001]", 0},
    {"mov rax, -8\\nmov [rax], al", "memory_fault", "kernel", "mov [rax], al", 7},
    {"xor esp, esp\\npush rax", "memory_fault", "writes", "push rax", 2},
    {"ret", "memory_fault", "leaves the snippet", "ret", 0},
    {"jmp rax", "memory_fault", "leaves the snippet", "jmp rax", 0},
    {"jz . + 100", "memory_fault", "branches out", "jz 0x65", 0},
    {"jmp .", "timeout", "no sample", "jmp 0x1", 0},
};

START_TEST(a_fault_names_its_instruction_and_spares_the_next_job)
{
    const bool hangs = strcmp(faults[_i].error, "timeout") == 0;
    const json_t *job = measuring_failed(faults[_i].error, faults[_i].words,
                                         "{'asm': 'nop\\n%s', 'timeout_ms': %d}", faults[_i].code,
                                         hangs ? 300 : 20000);

    /* A child that gets no turn on a busy core before it is killed cannot say where it was. */
    if (!hangs || json_at(job, "error.offset")) {
        ck_assert_int_eq(json_number_at(job, "error.offset"), 1 + faults[_i].offset);
        ck_assert_str_eq(json_text_at(job, "error.instruction"), faults[_i].instruction);
        ck_assert(strstr(json_text_at(job, "error.detail"), faults[_i].instruction));
    }
    ck_assert_int_eq(http_get(measuring_daemon.http, "/healthz")->status, 200);
    ck_assert_between(measuring_cycles(measuring_done("{'hex': '0fafc0'}")), 2, 4.5);
}
END_TEST

START_TEST(a_missing_extension_is_named)
{
    /* No CPU has both. */
    const bool has_xop = !isa_missing_extension(ZYDIS_ISA_SET_XOP);

    measuring_failed("illegal_instruction", has_xop ? "AVX512" : "XOP", "{'asm': '%s'}",
                     has_xop ? "vaddps zmm0, zmm0, zmm0" : "vprotb xmm0, xmm1, 3");
}
END_TEST

START_TEST(a_fault_in_init_says_so)
{
    const json_t *job =
        measuring_failed("trap", "in init", "{'asm': 'nop', 'init': 'nop\\nnop\\nint3'}");

    ck_assert_int_eq(json_number_at(job, "error.offset"), 2);
    measuring_failed("memory_fault", "in init", "{'asm': 'nop', 'init': 'jmp . + 100'}");
}
END_TEST

START_TEST(limits_are_named)
{
    measuring_failed("limit_exceeded", "pages",
                     "{'asm': '1: mov [rdi], al\\nadd rdi, 4096\\njmp 1b', 'timeout_ms': 50000}");
    /* At its first page. */
    const json_t *job = measuring_failed(
        "limit_exceeded", "pages",
        "{'asm': 'rep stosq', 'registers': {'rdi': '0x30000', 'rcx': '0x1000000'}}");
    ck_assert_str_eq(json_text_at(job, "error.address"), "0x30000");
    measuring_failed("limit_exceeded", "unroll",
                     "{'asm': '.fill 4096, 1, 0x90', 'unroll': 100000}");
    measuring_failed("unsupported", "harness", "{'hex': '90', 'code_address': '0x6b6b40000000'}");
    measuring_failed(
        "unsupported", "overlaps",
        "{'hex': '90', 'code_address': '0x30000', 'memory': [{'address': '0x31000', 'size': 8}]}");
}
END_TEST

START_TEST(random_bytes_end_as_a_result_or_the_snippets_own_error)
{
    json_t *const tally = json_object();
    unsigned seed = 20270102;

    scramble_run(measuring_daemon.http, SCRAMBLE_BYTES, 1000, &seed, tally);
    scramble_run(measuring_daemon.http, SCRAMBLE_INSTRUCTIONS, 300, &seed, tally);
    ck_assert_uint_eq(scramble_count(tally, "internal"), 0);
    ck_assert_uint_gt(scramble_count(tally, "done"), 20);
    json_decref(tally);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_case("faults", &tests);

    measuring_add_fixture(tests);
    tcase_add_loop_test(tests, a_fault_names_its_instruction_and_spares_the_next_job, 0,
                        COUNT_OF(faults));
    tcase_add_test(tests, a_missing_extension_is_named);
    tcase_add_test(tests, a_fault_in_init_says_so);
    tcase_add_test(tests, limits_are_named);
    tcase_add_test(tests, random_bytes_end_as_a_result_or_the_snippets_own_error);
    return suite;
}
