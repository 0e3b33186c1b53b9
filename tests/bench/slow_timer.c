/* Stable values against a timer that shares nothing with the harness: the same text, compiled into
 * this program, runs in a plain loop for milliseconds under the system clock. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "proto/macros.h"
#include "tests/support/daemon.h"
#include "tests/support/figure.h"
#include "tests/support/require.h"

#define RUN_SECONDS 1e-3
#define GLANCE_SECONDS 1e-4
#define STEADY_FREQUENCY 0.005

/* Both sides run this first. rdi points to zeroes, and rsi 2 KiB further. */
#define SET_UP                                                                                     \
    "lea rsi, [rdi + 2048]; mov [rdi + 512], rdi; add qword ptr [rdi + 512], 512\n"                \
    "lea rbx, [rdi + 512]; mov eax, 3; mov ecx, 5; xor edx, edx\n"                                 \
    "vzeroupper; mov r8d, 1; cvtsi2sd xmm0, r8d; unpcklpd xmm0, xmm0; movaps xmm1, xmm0\n"         \
    "movaps xmm2, xmm0; fninit; fld1; fld1\n"

/* name, copies in the slow timer's loop, text */
#define SNIPPETS(X)                                                                                \
    X(multiplication, 100, "imul eax, eax")                                                        \
    X(nop, 960, "nop")                                                                             \
    X(addition, 960, "add rax, rcx")                                                               \
    X(independent_multiplies, 240, "imul r8, rcx, 3; imul r9, rcx, 5")                             \
    X(carry_chain, 960, "adc rax, rcx")                                                            \
    X(conditional_move, 200, "cmp rax, rcx; cmovz rax, rdx")                                       \
    X(division, 50, "mov eax, 1000000; xor edx, edx; div ecx")                                     \
    X(load, 480, "mov rax, [rdi]")                                                                 \
    X(pointer_chase, 200, "mov rbx, [rbx]")                                                        \
    X(indexed_chase, 200, "mov rdx, [rdi + rdx * 8]")                                              \
    X(split_load, 240, "mov rax, [rdi + 60]")                                                      \
    X(store, 480, "mov [rdi], rax")                                                                \
    X(copy, 240, "mov rax, [rdi]; mov [rsi + 8], rax")                                             \
    X(vector_forwarding, 100, "movaps [rdi], xmm0; movaps xmm0, [rdi]")                            \
    X(failed_forwarding, 100, "mov [rdi], al; mov rax, [rdi]")                                     \
    X(locked_addition, 480, "lock add [rdi], rax")                                                 \
    X(string_copy, 10, "mov ecx, 256; rep movsb; sub rdi, 256; sub rsi, 256")                      \
    X(branch_not_taken, 240, "test ecx, ecx; jz 1f; add rax, rcx; 1:")                             \
    X(branch_taken, 120, "imul eax, eax; jmp 1f; ud2; 1:")                                         \
    X(call_and_return, 60, "imul rax, rax; imul rax, rax; call 1f; jmp 2f; 1: ret; 2:")            \
    X(random_branch, 24,                                                                           \
      "imul eax, eax, 69069; inc eax; test eax, 0x40000000; jz 1f; inc edx; 1:")                   \
    X(inner_loop, 4, "mov ecx, 200; 1: imul eax, eax; dec ecx; jnz 1b")                            \
    X(x87_multiply, 100, "fmul st, st(1)")                                                         \
    X(x87_root, 50, "fsqrt")                                                                       \
    X(sse_divide, 100, "divpd xmm0, xmm1")                                                         \
    X(avx_multiply, 100, "vmulpd ymm0, ymm0, ymm1")                                                \
    X(sse_and_avx, 100, "vaddpd ymm2, ymm1, ymm1; mulpd xmm0, xmm1")                               \
    X(fence, 50, "lfence")                                                                         \
    X(long_chain, 1, ".rept 5000; imul eax, eax; .endr")                                           \
    X(millisecond, 1, "mov ecx, 2000000; 1: imul eax, eax; dec ecx; jnz 1b")

/* The same, for what is submitted as a function with a buffer. */
#define FUNCTIONS(X)                                                                               \
    X(millisecond_call, 1, "mov ecx, 1300000; 1: imul eax, eax; dec ecx; jnz 1b")                  \
    X(storing_call, 1,                                                                             \
      "mov ecx, 1000000; 1: mov edx, ecx; and edx, 1023; imul rax, rax; xor rax, rcx\n"            \
      "mov [rdi + rdx * 4], eax; dec ecx; jnz 1b")                                                 \
    X(long_call, 1, "mov ecx, 8000000; xor edx, edx; 1: mov rdx, [rdi + rdx * 8]; dec ecx; jnz 1b")

/* The calls step over the red zone. */
#define DEFINE(name, copies, text)                                                                 \
    static void name(void *memory, uint64_t turns)                                                 \
    {                                                                                              \
        register uint64_t left __asm__("r15") = turns;                                             \
        __asm__ volatile(".intel_syntax noprefix\nsub rsp, 128\n" SET_UP                           \
                         ".balign 64\n9: .rept " #copies "\n" text "\n.endr\ndec r15\njnz 9b\n"    \
                         "fninit; vzeroupper; add rsp, 128\n.att_syntax"                           \
                         : "+D"(memory), "+r"(left)                                                \
                         :                                                                         \
                         : "rax", "rbx", "rcx", "rdx", "rsi", "r8", "r9", "xmm0", "xmm1", "xmm2",  \
                           "memory");                                                              \
    }
SNIPPETS(DEFINE)
FUNCTIONS(DEFINE)

#define ROW(name, copies, text) {#name, text, name, copies, false},
#define FUNCTION_ROW(name, copies, text)                                                           \
    {#name, ".globl f\n.type f, @function\nf: " text "\nret", name, copies, true},
static const struct snippet {
    const char *name, *text;
    void (*run)(void *memory, uint64_t turns);
    int copies;
    bool is_function;
} snippets[] = {SNIPPETS(ROW) FUNCTIONS(FUNCTION_ROW)};

static double time_turns(const struct snippet *snippet, uint64_t turns)
{
    static _Alignas(4096) uint8_t memory[4096];

    memset(memory, 0, sizeof memory);
    const double start = figure_now_seconds();
    snippet->run(memory, turns);
    return figure_now_seconds() - start;
}

static double seconds_a_copy(const struct snippet *snippet, double seconds)
{
    uint64_t turns = 1;
    double taken;

    while ((taken = time_turns(snippet, turns)) < seconds)
        turns *= 4;
    return taken / (double)turns / snippet->copies;
}

/* A multiplication takes three cycles. NAN if the frequency changed meanwhile. */
static double cycles_once(const struct snippet *snippet, double seconds)
{
    const double before = seconds_a_copy(&snippets[0], GLANCE_SECONDS);
    const double taken = seconds_a_copy(snippet, seconds);
    const double after = seconds_a_copy(&snippets[0], GLANCE_SECONDS);

    return fabs(after / before - 1) < STEADY_FREQUENCY ? 3 * taken / ((before + after) / 2) : NAN;
}

/* Nops take longer while another thread has half of the core. */
static double nop_cycles(void)
{
    double cycles;

    while (isnan(cycles = cycles_once(&snippets[1], GLANCE_SECONDS)))
        continue;
    return cycles;
}

static double quiet_nop_cycles(void)
{
    double best = INFINITY, cycles[101];

    for (const double end = figure_now_seconds() + 3; figure_now_seconds() < end;) {
        for (size_t i = 0; i < COUNT_OF(cycles); i++)
            cycles[i] = nop_cycles();
        best = fmin(best, figure_median(cycles, COUNT_OF(cycles)));
    }
    return best;
}

static double slow_cycles(const struct snippet *snippet, double quiet_nop)
{
    const double end = figure_now_seconds() + 120;
    double cycles[31];

    for (size_t count = 0; count < COUNT_OF(cycles);) {
        REQUIRE(figure_now_seconds() < end, "the core is never quiet");
        if (nop_cycles() > 1.05 * quiet_nop)
            continue;
        cycles[count] = cycles_once(snippet, RUN_SECONDS);
        count += !isnan(cycles[count]) && nop_cycles() <= 1.05 * quiet_nop;
    }
    return figure_median(cycles, COUNT_OF(cycles));
}

static json_t *make_job(const struct snippet *snippet)
{
    if (snippet->is_function)
        return json_pack("{ss ss s[{s{si}}]}", "asm", snippet->text, "symbol", "f", "args",
                         "buffer", "size", 4096);
    return json_pack("{ss ss s{si} s[{si si}]}", "asm", snippet->text, "init", SET_UP, "registers",
                     "rdi", 0x30000, "memory", "address", 0x30000, "size", 4096);
}

int main(void)
{
    size_t stable = 0, right = 0;
    struct daemon daemon;

    if (!__builtin_cpu_supports("avx")) {
        printf("SKIPPED: this CPU has no AVX\n");
        return EXIT_SUCCESS;
    }
    const double quiet_nop = quiet_nop_cycles();
    daemon_start(&daemon, NULL);
    for (const struct snippet *snippet = snippets; snippet < snippets + COUNT_OF(snippets);
         snippet++) {
        json_t *const job = http_run_job_json(daemon.http, make_job(snippet));
        const double ours = json_number_at(job, "result.measurements.0.per_snippet");
        const double theirs = slow_cycles(snippet, quiet_nop);
        const bool is_stable = json_is_true(json_at(job, "result.stable"));
        const bool agrees = figure_cycles_agree(ours, theirs);

        stable += is_stable;
        right += is_stable && agrees;
        if (!agrees || !is_stable)
            printf("     %s: %.3f, slow timer %.3f; %s\n", snippet->name, ours, theirs,
                   is_stable ? "stable" : json_text_at(job, "result.unstable"));
        json_decref(job);
    }
    daemon_stop(&daemon);
    figure_share("stable values that a slow timer confirms", right, stable, 100);
    return figure_exit_status();
}
