/* Mode count on snippets, against single-stepping. */
#include <string.h>
#include <sys/mman.h>

#include "daemon/measure/isa.h"
#include "daemon/measure/plan.h"
#include "proto/hex.h"
#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/measuring.h"
#include "tests/support/stepper.h"
#include "tests/support/suite.h"

enum { MAPPED_BYTES = 1 << 16, RET = 0xc3 };

static size_t total_of(const json_t *job)
{
    return (size_t)json_number_at(job, "result.counts.total");
}

static void require_consistent_blocks(const json_t *counts)
{
    const json_t *item;
    size_t i, total = 0;

    json_array_foreach (json_at(counts, "blocks"), i, item)
        total += (size_t)(json_number_at(item, "count") * json_number_at(item, "instructions"));
    ck_assert_uint_eq(total, json_number_at(counts, "total"));
    json_array_foreach (json_at(counts, "instructions"), i, item) {
        const json_t *const block =
            json_array_get(json_at(counts, "blocks"), (size_t)json_number_at(item, "block"));
        ck_assert(json_equal(json_at(block, "count"), json_at(item, "count")));
    }
}

/* The snippet must set all that its path depends on, and leave rsp as it was. A pinned one
 * stands at a fixed address, with a page of zeroes at the end of its MAPPED_BYTES. */
static void compare_with_stepping(const char *text, bool pinned)
{
    json_t *const job = http_run_job_json(
        measuring_daemon.http,
        pinned ? json_pack("{ss ss si s[{si si}]}", "asm", text, "mode", "count", "code_address",
                           0x50000, "memory", "address", 0x5f000, "size", 4096)
               : json_pack("{ss ss}", "asm", text, "mode", "count"));
    uint8_t *const memory = mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct bytes code;
    const json_t *instruction;
    size_t i;

    ck_assert_msg(json_at(job, "result"), "%s\n%.2000s", json_text_at(job, "error.detail"), text);
    ck_assert(hex_parse_bytes(json_text_at(job, "result.code.hex"), &code, &(struct error){0}));
    ck_assert(memory != MAP_FAILED && code.size < MAPPED_BYTES);
    memcpy(memory, code.data, code.size);
    memory[code.size] = RET;

    struct steps steps = stepper_create(memory, code.size);
    stepper_call(&steps, memory, 0);
    json_array_foreach (json_at(job, "result.counts.instructions"), i, instruction)
        stepper_require_same(&steps, (size_t)json_number_at(instruction, "offset"), instruction);
    ck_assert_uint_eq(total_of(job), steps.total);
    require_consistent_blocks(json_at(job, "result.counts"));
    stepper_free(&steps);
    munmap(memory, MAPPED_BYTES);
    free(code.data);
    json_decref(job);
}

static const char *const plain_kernels[] = {
    /* Each flag lives across a jump, a call, a return and an indirect jump. */
    "mov ecx, 64; 1: imul eax, ecx, 0x2d9; and eax, 0xcd5; pushfq; and qword ptr [rsp], ~0xcd5;"
    "or [rsp], rax; popfq; jmp 2f;"
    "2: call 8f; lea rdx, [rip + 3f]; jmp rdx; 3: jo 4f; nop; 4: js 4f; nop; 4: jz 4f; nop;"
    "4: jp 4f; nop; 4: jc 4f; nop; 4: pushfq; pop rdx; xor edx, eax; test edx, 0xcd5; jz 4f; ud2;"
    "4: loop 1b; cld; jmp 9f; 8: ret; 9:",
    /* All of the red zone. */
    "mov ecx, 16; 1: imul rax, rcx, -8; mov [rsp + rax], rcx; loop 1b; lea rdx, [rip + 2f];"
    "jmp rdx; 2: mov ecx, 16; 1: imul rax, rcx, -8; cmp [rsp + rax], rcx; je 3f; ud2; 3: loop 1b",
    /* A jump table within the code, whose cases fall into each other. */
    "mov esi, 20; 1: mov eax, esi; and eax, 3; lea rdx, [rip + 7f]; movsxd rax, dword ptr [rdx + "
    "rax * 4];"
    "add rax, rdx; notrack jmp rax; 7: .long 2f - 7b, 3f - 7b, 4f - 7b, 3f - 7b;"
    "2: nop; 3: nop; nop; 4: dec esi; jnz 1b",
    /* Data that swallows the code behind it; a branch into an instruction. */
    "lea rax, [rip + 1f]; jmp rax; .byte 0x48, 0xb8; 1: nop; nop; lea rax, [rip + 2f + 1]; jmp rax;"
    "2: mov eax, 0x90909090; nop",
    "mov ecx, 5; 1: test cl, 1; jz 2f + 1; 2: mov eax, 0xc0ffc0ff; loop 1b",
    "mov eax, 3; 1: test al, 1; jz 2f; .byte 0xf0; 2: inc dword ptr [rsp - 8]; dec eax; jns 1b",
    /* Return addresses are the original's. */
    "call 1f; 1: pop rax; lea rdx, [rip + 1b]; cmp rax, rdx; jne 3f; lea rax, [rip + 2f]; jmp rax; "
    "3: ud2; 2:",
    "call 1f; ud2; 1: add qword ptr [rsp], 2f - 1b + 2; ret; 2: nop",
    "push 1; push 2; call 1f; jmp 2f; 1: ret 16; 2:",
    "lea rcx, [rip + 1f]; push rcx; call [rsp]; mov r12, rsp; xor r9d, r9d; call [r12 + r9 * 8];"
    "call rcx; pop r11; call r11; jmp 2f; 1: rep ret; 2:",
    /* Recursion. */
    "mov edi, 9; call 1f; jmp 9f; 1: cmp edi, 2; jb 2f; push rdi; dec edi; call 1b; pop rdi;"
    "sub edi, 2; jmp 1b; 2: ret; 9:",
    /* rep counts once, even with nothing to do. */
    "lea rdi, [rsp - 120]; mov ecx, 100; xor eax, eax; rep stosb; rep stosb; lea rdi, [rsp - 120];"
    "mov ecx, 50; repe scasb; jrcxz 1f; ud2; 1:",
    "mov ecx, 9; 1: cmp ecx, 4; loopne 1b; 1: cmp eax, eax; loope 1b; bts rcx, 40; jecxz 2f; ud2;"
    "2: jrcxz 3f; add rcx, 3; 1: addr32 loop 1b; 3:",
    /* RIP-relative data, with immediates, and beside the registers that stand in for RIP. */
    "mov dword ptr [rip + 7f], 3; 1: mov rsi, [rip + 7f]; imul edi, [rip + 7f], 7; cmp edi, esi;"
    "add r14b, [rip + 7f]; push [rip + 7f]; pop [rip + 8f]; sub dword ptr [rip + 7f], 1; jnz 1b;"
    "cmp rsi, [rip + 8f]; jne 6f; lea rax, [rip + 9f]; mov [rip + 8f], rax; jmp [rip + 8f];"
    "6: ud2; .balign 8; 7: .quad 0; 8: .quad 0; 9:",
    /* A prefix that RIP ignores, and a register would not. */
    "mov r14d, 5; .byte 0x41, 0x8b, 0x05; .long 7f - 1f; 1: add eax, r14d; cmp eax, 12; je 9f;"
    "ud2; 7: .long 7; 9:",
};

START_TEST(a_kernel_counts_as_it_steps)
{
    compare_with_stepping(plain_kernels[_i], false);
}
END_TEST

static const char *const masked_kernels[] = {
    "mov ecx, 40; mov rax, 0x9e3779b97f4a7c15; 1: rol rax, 7; kmovq k1, rax; cmp ecx, 20;"
    "vpaddb zmm0{k1}, zmm0, zmm1; vpaddw zmm0{k1}{z}, zmm0, zmm1; vpaddd zmm0{k1}, zmm0, zmm1;"
    "vpaddq xmm0{k1}, xmm0, xmm1; vmovss xmm0{k1}, xmm0, xmm1; vpmovqb xmm2{k1}, zmm0; jb 2f; nop;"
    "2: loop 1b",
    /* The instruction changes its own mask. */
    "vpxor xmm1, xmm1, xmm1; mov dword ptr [rsp - 8], 0; mov ecx, 9; 1: imul eax, ecx, 0x1357;"
    "kmovw k7, eax; vpgatherdd zmm0{k7}, [rsp + zmm1 * 4 - 8]; kmovw k2, eax;"
    "vpscatterqd [rsp + zmm1 * 4 - 8]{k2}, ymm1; kmovw k3, eax; vpcmpd k3{k3}, zmm1, zmm1, 4;"
    "vpaddd zmm0{k3}, zmm0, zmm0; loop 1b",
    "mov eax, 0x33; kmovw k1, eax; vpaddd zmm0{k1}, zmm0, dword ptr [rip + 7f]{1to16};"
    "mov edx, 2; mulx rsi, rdi, [rip + 7f]; cmp edi, 10; je 9f; ud2; .balign 8; 7: .quad 5; 9:",
};

START_TEST(masks_are_read_as_they_change)
{
    compare_with_stepping(masked_kernels[_i], false);
}
END_TEST

START_TEST(vector_masks_count_too)
{
    const json_t *const job = measuring_done(
        "{'mode': 'count', 'registers': {'ymm1': '0x80000000ffffffff0000000080000000', 'ymm2': 0},"
        " 'asm': 'vmaskmovps ymm0, ymm1, [rsi]; vmaskmovpd [rsi], ymm1, ymm0; maskmovdqu xmm0, "
        "xmm1; vpgatherdd ymm0, [rsi + ymm2], ymm1; vaddps ymm0, ymm0, ymm0; vaddss xmm0, xmm0, "
        "xmm0'}");
    static const int lanes[][2] = {{3, 8}, {1, 4}, {6, 16}, {3, 8}, {8, 8}};
    const json_t *const instructions = json_at(job, "result.counts.instructions");

    for (size_t i = 0; i < COUNT_OF(lanes); i++) {
        ck_assert_int_eq(json_number_at(json_array_get(instructions, i), "active_lanes"),
                         lanes[i][0]);
        ck_assert_int_eq(json_number_at(json_array_get(instructions, i), "available_lanes"),
                         lanes[i][1]);
    }
    ck_assert(json_is_null(json_at(instructions, "5.active_lanes")));
    ck_assert_int_eq(json_number_at(job, "result.counts.active_lanes"), 21);
    ck_assert_int_eq(json_number_at(job, "result.counts.functions.0.available_lanes"), 44);
}
END_TEST

/* ---- Generated control flow. Branches lead forward and calls to later functions, so it ends. */

enum { FUNCTIONS = 3, BLOCKS = 12, PROGRAMS = 40 };

static unsigned seed;

static int pick(int choices)
{
    return rand_r(&seed) % choices;
}

#define ONE_OF(...) ((const char *[]){__VA_ARGS__})[pick(COUNT_OF(((const char *[]){__VA_ARGS__})))]

static const char *any_register(void)
{
    return ONE_OF("rax", "rcx", "rdx", "rbx", "rsi", "rdi", "r8", "r11", "r14");
}

static const char *any_condition(void)
{
    return ONE_OF("o", "no", "c", "nc", "z", "nz", "a", "be", "s", "ns", "p", "np", "l", "ge");
}

static void put_operation(FILE *out)
{
    const char *const first = any_register(), *const second = any_register();
    const int slot = 40 + 8 * pick(12);

    switch (pick(6)) {
    case 0:
        fprintf(out, "cmov%s %s, %s\n", any_condition(), first, second);
        break;
    case 1:
        fprintf(out, "xchg %s, [rsp - %d]\n", first, slot);
        break;
    case 2:
        fprintf(out, "%s %s, [rip + data]\n", ONE_OF("adc", "xchg"), first);
        break;
    case 3:
        fprintf(out, "rol %s, 1\n", first);
        break;
    default:
        fprintf(out, "%s %s, %s\n", ONE_OF("add", "adc", "sbb", "cmp", "xchg"), first, second);
    }
}

static void put_transfer(FILE *out, int function, int block)
{
    const int callee = function + 1 + pick(FUNCTIONS);
    char near[16], far[16];

    snprintf(near, sizeof near, "f%d_%d", function, block + 1);
    snprintf(far, sizeof far, "f%d_%d", function, block + 1 + pick(MIN_OF(BLOCKS - block, 4)));
    switch (pick(callee < FUNCTIONS ? 10 : 7)) {
    case 0:
        fprintf(out, "%s 1f; jmp %s; 1: jmp %s\n", ONE_OF("loop", "loope", "jrcxz"), near, far);
        break;
    case 1:
        fprintf(out, "lea r12, [rip + %s]; lea r13, [rip + %s]; cmov%s r12, r13\n", near, far,
                any_condition());
        fprintf(out, "%s; .byte %d, 0x0f\n", ONE_OF("jmp r12", "push r12; ret"), pick(256));
        break;
    case 2:
        fprintf(out, "j%s 1f + 1; 1: mov eax, 0xf5c0fff5\n", any_condition());
        break;
    case 3:
        break;
    case 7:
        fprintf(out, "call f%d_0\n", callee);
        break;
    case 8:
        fprintf(out, "lea r12, [rip + f%d_0]; mov [rsp - 8], r12; call [rsp - 8]\n", callee);
        break;
    case 9:
        fprintf(out, "j%s f%d_0\n", any_condition(), callee);
        break;
    default:
        fprintf(out, "j%s %s\n", any_condition(), far);
    }
}

static char *generate(void)
{
    char *text = NULL;
    size_t size = 0;
    FILE *const out = open_memstream(&text, &size);

    fputs(
        ".set data, . + 0xf000; mov ecx, 20; 1: imul rax, rcx, -8; mov [rsp + rax], rax; loop 1b\n",
        out);
    for (const char *const *name =
             ARGS("rax", "rcx", "rdx", "rbx", "rsi", "rdi", "r8", "r11", "r14");
         *name; name++)
        fprintf(out, "mov %s, 0x%x%08x\n", *name, (unsigned)pick(RAND_MAX) * 2, pick(RAND_MAX));
    fputs("mov r15d, 8; add rax, rbx; again: call f0_0; dec r15d; jnz again; jmp done\n", out);
    for (int function = 0; function < FUNCTIONS; function++) {
        for (int block = 0; block < BLOCKS; block++) {
            fprintf(out, "f%d_%d:\n", function, block);
            for (int count = pick(4); count > 0; count--)
                put_operation(out);
            put_transfer(out, function, block);
        }
        fprintf(out, "f%d_%d: ret\n", function, BLOCKS);
    }
    fputs("done:\n", out);
    fclose(out);
    return text;
}

START_TEST(generated_control_flow_counts_as_it_steps)
{
    seed = (unsigned)_i;
    char *const text = generate();

    compare_with_stepping(text, true);
    free(text);
}
END_TEST

/* ---- The job and its result */

START_TEST(the_result_is_an_exact_total_and_no_time)
{
    const json_t *const job = measuring_done(
        "{'asm': '1: dec rcx; jnz 1b', 'registers': {'rcx': 12345678}, 'mode': 'count'}");
    const char *key;
    const json_t *value;

    ck_assert_uint_eq(total_of(job), 24691356);
    ck_assert_uint_eq(json_array_size(json_at(job, "result.measurements")), 1);
    ck_assert_str_eq(json_text_at(job, "result.measurements.0.key"), "instructions");
    ck_assert_double_eq(json_number_at(job, "result.measurements.0.per_snippet"), 24691356);
    ck_assert_double_eq(json_number_at(job, "result.measurements.0.low"), 24691356);
    ck_assert_double_eq(json_number_at(job, "result.measurements.0.high"), 24691356);
    ck_assert(json_is_true(json_at(job, "result.stable")) && !json_at(job, "result.nanoseconds"));
    json_object_foreach (json_at(job, "result.validation"), key, value)
        ck_assert(json_is_null(value) ? !!json_object_get(json_at(job, "result.unavailable"), key)
                                      : !strcmp(key, "dropped") || !strcmp(key, "repetitions"));
    ck_assert_str_eq(json_text_at(job, "result.counts.instructions.1.text"), "jnz 0x0");
}
END_TEST

START_TEST(it_starts_as_timing_does)
{
    static const char *const jobs[] = {
        "'asm': 'mov rax, [rbx]; mov rdx, [rax + 8]; mov [rdx], rax; add rsi, [rip + 0x4000]'",
        "'asm': 'div rbx'",
        "'asm': 'mov eax, [rdi + rsi * 8]; shl rsi, 2'",
        "'asm': 'mov rax, [rbx]; shl rbx, 1'",
        "'asm': 'add rax, fs:[0x28]; mov rcx, [rax]'",
    };

    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        json_t *const timed =
            json_incref(json_at(measuring_done("{%s}", jobs[i]), "result.start.registers"));
        const json_t *const job = measuring_done("{%s, 'mode': 'count'}", jobs[i]);

        ck_assert_msg(json_equal(timed, json_at(job, "result.start.registers")), "%s", jobs[i]);
        ck_assert_uint_eq(total_of(job), json_array_size(json_at(job, "result.code.instructions")));
        json_decref(timed);
    }
    ck_assert_uint_eq(total_of(measuring_done("{'init': 'mov ecx, 7', 'asm': '1: loop 1b', "
                                              "'mode': 'count'}")),
                      7);
    ck_assert_uint_eq(
        total_of(measuring_done(
            "{'asm': 'lea rax, [rip]; sub rax, 0x50010; xchg eax, ecx; 1: loop 1b; add ecx, "
            "[0x30000]; 1: loop 1b', 'code_address': '0x50000', 'alignment_offset': 16, 'memory': "
            "[{'address': '0x30000', 'size': 4096, 'fill': '09000000'}], 'mode': 'count'}")),
        3 + 7 + 1 + 9);
}
END_TEST

START_TEST(faults_are_those_of_a_timed_run)
{
    static const char *const texts[] = {
        "nop; jz 1f; 1: mov rax, [0]",
        "call 1f; 1: ud2",
        "nop; syscall",
        "nop; int3",
        "nop; ret",
        "xor ecx, ecx; jmp 1f; 1: div ecx",
        "1: jmp 1b",
    };

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        json_t *const timed = json_incref(
            json_at(measuring_run("{'asm': '%s', 'timeout_ms': 900}", texts[i]), "error"));
        const json_t *const job =
            measuring_run("{'asm': '%s', 'timeout_ms': 900, 'mode': 'count'}", texts[i]);

        ck_assert_str_eq(json_text_at(job, "error.code"), json_text_at(timed, "code"));
        ck_assert_msg(
            json_equal(json_at(job, "error.offset"), json_at(timed, "offset")) &&
                json_equal(json_at(job, "error.instruction"), json_at(timed, "instruction")),
            "%s", texts[i]);
        json_decref(timed);
    }
}
END_TEST

START_TEST(what_cannot_be_exact_says_why)
{
    const json_t *job = measuring_failed(
        "unsupported", "far branch",
        "{'asm': 'mov eax, cs; push rax; lea rax, [rip + 1f]; push rax; retfq; 1: nop', "
        "'mode': 'count'}");

    ck_assert_int_eq(json_number_at(job, "error.offset"), 11);
    measuring_failed("unsupported", "more than 64 places",
                     "{'asm': '.rept 70; lea rax, [rip + 3]; jmp rax; mov eax, 0x90909090; .endr', "
                     "'mode': 'count'}");
    /* The plan of a counted run differs from that of a plain one. */
    measuring_failed("unsupported", "other registers or buffers",
                     "{'asm': 'movabs rax, [%llu]', 'mode': 'count'}",
                     SANDBOX_SHARED_ADDRESS + offsetof(struct plan, stand_in.entry));
    job = measuring_failed(
        "unsupported", "in one run and not in another",
        "{'asm': 'movabs rax, [%llu]; xchg rax, rcx; jrcxz 1f; ud2; 1:', 'mode': 'count'}",
        SANDBOX_SHARED_ADDRESS + offsetof(struct plan, stand_in.entry));
    ck_assert_str_eq(json_text_at(job, "error.instruction"), "ud2");
    measuring_failed("limit_exceeded", "limit of 200000 instructions",
                     "{'asm': '.fill 200001, 1, 0x90', 'mode': 'count'}");
    measuring_failed("limit_exceeded", "200001 instructions were executed",
                     "{'asm': '.globl f; f: .fill 200000, 1, 0x90; ret', 'mode': 'count'}");
    job = measuring_done("{'asm': 'rdtsc', 'mode': 'count'}");
    ck_assert(json_is_false(json_at(job, "result.stable")));
    ck_assert_contains(json_text_at(job, "result.unstable"), "rdtsc");
    ck_assert_uint_eq(
        total_of(measuring_done("{'asm': 'jmp 1f; rdtsc; retfq; 1:', 'mode': 'count'}")), 1);
    api_expect_problem(
        http_post(measuring_daemon.http, "/v1/jobs",
                  "{\"hex\": \"90\", \"mode\": \"count\", \"counters\": [\"cycles\"]}"),
        400, "counters");
}
END_TEST

START_TEST(the_client_lists_counts_and_saves_a_profile)
{
    const struct client_output *output = client_expect(
        &measuring_daemon, 0, NULL,
        ARGS("run", "mov ecx, 1000; 1: addps xmm0, xmm1; loop 1b; jrcxz 2f; cpuid; 2:", "--mode",
             "count", "--name", "two\nlines", "--callgrind", "out.callgrind"));

    ck_assert_contains(output->out, " 1000      4/4      1       0x5  addps xmm0, xmm1\n");
    ck_assert_contains(output->out, " 2002   100.0%        100.0%  in all\n");
    ck_assert(strstr(output->out, "not run") && !strstr(output->out, "cpuid"));

    client_expect(&measuring_daemon, 2, NULL, ARGS("run", "nop", "--callgrind", "out.callgrind"));
    output = client_expect(&measuring_daemon, 0,
                           &(struct client_setup){.program = "/usr/bin/callgrind_annotate"},
                           ARGS("out.callgrind"));
    ck_assert_str_eq(output->err, "");
    ck_assert_contains(output->out, "two?lines");
    ck_assert_contains(output->out, "2,002 (100.0%) 4,000 (100.0%) 4,000 (100.0%)  ???:snippet");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("count_snippets", &tests);

    measuring_add_fixture(tests);
    tcase_add_loop_test(tests, a_kernel_counts_as_it_steps, 0, COUNT_OF(plain_kernels));
    tcase_add_loop_test(tests, generated_control_flow_counts_as_it_steps, 0, PROGRAMS);
    if (isa_missing_extension(ZYDIS_ISA_SET_AVX512BW_128))
        suite_report_skipped("masks_are_read_as_they_change", "no AVX-512");
    else
        tcase_add_loop_test(tests, masks_are_read_as_they_change, 0, COUNT_OF(masked_kernels));
    if (isa_missing_extension(ZYDIS_ISA_SET_AVX2))
        suite_report_skipped("vector_masks_count_too", "no AVX2");
    else
        tcase_add_test(tests, vector_masks_count_too);
    tcase_add_test(tests, the_result_is_an_exact_total_and_no_time);
    tcase_add_test(tests, it_starts_as_timing_does);
    tcase_add_test(tests, faults_are_those_of_a_timed_run);
    tcase_add_test(tests, what_cannot_be_exact_says_why);
    tcase_add_test(tests, the_client_lists_counts_and_saves_a_profile);
    return suite;
}
