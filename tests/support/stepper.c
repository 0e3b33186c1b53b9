#include "tests/support/stepper.h"

#include <cpuid.h>
#include <signal.h>
#include <string.h>

#include "daemon/measure/count/lanes.h"
#include "tests/support/http.h"
#include "tests/support/require.h"

enum { XSAVE_LEAF = 0xd, XSAVE_MASKS = 5, XSAVE_HEADER_OFFSET = 512 };

static struct steps *current;
static size_t last_offset;
static uint32_t masks_offset;

/* Calls entry with the trap flag set. */
uint64_t stepper_trampoline(uint64_t argument, const void *entry);
__asm__(".pushsection .text\n"
        "stepper_trampoline:\n"
        ".irp name, rbx, rbp, r12, r13, r14, r15, rax\n push %\\name\n.endr\n"
        "pushfq; orl $0x100, (%rsp); popfq\n"
        "call *%rsi\n"
        "pushfq; andl $~0x40500, (%rsp); popfq\n"
        ".irp name, rcx, r15, r14, r13, r12, rbp, rbx\n pop %\\name\n.endr\n"
        "ret\n"
        ".popsection");

static void decode(const struct steps *steps, size_t offset, struct instruction *out)
{
    decode_at(&(struct bytes){(uint8_t *)steps->code, steps->size}, (uint32_t)offset, out);
}

static bool has_mask(const struct instruction *instruction)
{
    return instruction->info.avx.mask.reg > ZYDIS_REGISTER_K0;
}

static uint64_t saved_mask(const ucontext_t *context, ZydisRegister mask)
{
    const uint8_t *const area = (const uint8_t *)context->uc_mcontext.fpregs;
    uint64_t value = 0;

    if (area[XSAVE_HEADER_OFFSET] >> XSAVE_MASKS & 1)
        memcpy(&value, area + masks_offset + sizeof value * (mask - ZYDIS_REGISTER_K0),
               sizeof value);
    return value;
}

/* Comes before each instruction, and again before each further turn of a rep. */
static void on_step(int signal, siginfo_t *info, void *saved)
{
    const ucontext_t *const context = saved;
    const size_t offset = (size_t)context->uc_mcontext.gregs[REG_RIP] - (size_t)current->code;
    const bool again = offset == last_offset;
    struct instruction instruction;

    (void)signal, (void)info;
    last_offset = offset;
    if (offset >= current->size)
        return;
    decode(current, offset, &instruction);
    /* A gather, too, can be interrupted by a page fault and come again. */
    if (again && instruction.info.meta.branch_type == ZYDIS_BRANCH_TYPE_NONE)
        return;
    current->counts[offset]++;
    current->total++;
    if (has_mask(&instruction))
        current->masked_lanes[offset] +=
            __builtin_popcountll(saved_mask(context, instruction.info.avx.mask.reg)
                                 << (64 - lanes_of(&instruction).available));
}

struct steps stepper_create(const void *code, size_t size)
{
    const struct steps steps = {code, size, calloc(size, sizeof(uint64_t)),
                                .masked_lanes = calloc(size, sizeof(uint64_t))};

    REQUIRE(steps.counts && steps.masked_lanes, "out of memory");
    return steps;
}

void stepper_free(struct steps *steps)
{
    free(steps->counts);
    free(steps->masked_lanes);
}

uint64_t stepper_call(struct steps *steps, const void *entry, uint64_t argument)
{
    static char handler_stack[1 << 18];
    const stack_t stack = {.ss_sp = handler_stack, .ss_size = sizeof handler_stack};
    const struct sigaction action = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    stack_t old_stack;
    uint32_t unused;

    __cpuid_count(XSAVE_LEAF, XSAVE_MASKS, unused, masks_offset, unused, unused);
    REQUIRE(sigaltstack(&stack, &old_stack) == 0 && sigaction(SIGTRAP, &action, NULL) == 0,
            "cannot catch SIGTRAP");
    current = steps;
    last_offset = SIZE_MAX;
    const uint64_t returned = stepper_trampoline(argument, entry);
    current = NULL;
    sigaltstack(&old_stack, NULL);
    return returned;
}

void stepper_require_same(const struct steps *steps, size_t offset, const json_t *instruction)
{
    const uint64_t count = (uint64_t)json_number_at(instruction, "count");
    const uint64_t active = (uint64_t)json_integer_value(json_at(instruction, "active_lanes"));
    struct instruction decoded;

    decode(steps, offset, &decoded);
    REQUIRE(count == steps->counts[offset] &&
                (!count || !has_mask(&decoded) || active == steps->masked_lanes[offset]),
            "stepping gives a count of %lu and %lu masked lanes for %s", steps->counts[offset],
            steps->masked_lanes[offset], json_dumps(instruction, 0));
}
