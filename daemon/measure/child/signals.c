#include "daemon/measure/child/signals.h"

#include "daemon/measure/address_map.h"
#include "daemon/measure/child/child.h"
#include "daemon/measure/child/enter.h"
#include "daemon/measure/child/memory.h"
#include "daemon/measure/child/pass.h"
#include "daemon/sandbox/runner/sys.h"
#include "proto/limits.h"
#include "proto/macros.h"

/* A snippet's rsp may be anything. A signal frame with AMX state takes 12 KiB, and frames nest. */
PLACED(sparse) static _Alignas(PAGE_BYTES) char handler_stack[65536];

bool signals_install(void)
{
    static const int handled[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, SIGALRM};
    const stack_t stack = {.ss_sp = handler_stack, .ss_size = sizeof handler_stack};

    /* NODEFER lets a handler leave by enter_abandon, with no signal left blocked. */
    for (size_t i = 0; i < COUNT_OF(handled); i++)
        if (sys_set_handler(handled[i], (uintptr_t)enter_signal,
                            SA_SIGINFO | SA_ONSTACK | SA_NODEFER) < 0)
            return false;
    return SYS(sigaltstack, &stack) == 0;
}

static void describe(struct fault *fault, const siginfo_t *info, const greg_t *saved)
{
    static const uint8_t slots[GENERAL_COUNT] = {
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
        REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
    };

    fault->code = info->si_code;
    fault->address = (uintptr_t)info->si_addr;
    fault->trap = (uint32_t)saved[REG_TRAPNO];
    fault->trap_error = (uint32_t)saved[REG_ERR];
    fault->rip = (uint64_t)saved[REG_RIP];
    for (size_t i = 0; i < GENERAL_COUNT; i++)
        fault->registers[i] = (uint64_t)saved[slots[i]];
    fault->registers[FS_BASE] = enter_state.registers[FS_BASE];
    fault->registers[GS_BASE] = enter_state.registers[GS_BASE];
    pass_locate(fault);
}

/* A `rep movs` or `rep stos` whose count came from a pointer would take a third of a second to
 * reach the limit page by page. */
static bool must_pass_page_limit(const struct fault *fault)
{
    enum { REP = 0xf3, REX_W = 0x48, MOVS = 0xa4, STOS = 0xaa };
    const uint8_t *const code = (const uint8_t *)fault->rip;

    if (child.plan->fixed_memory || child.plan->job_memory.count || code[0] != REP)
        return false;
    const bool has_rex = code[1] == REX_W;
    const uint8_t opcode = code[1 + has_rex];
    const uint64_t element_bytes = opcode & 1 ? (has_rex ? 8 : 4) : 1;

    return ((opcode & ~1) == MOVS || (opcode & ~1) == STOS) &&
           fault->registers[RCX] > (uint64_t)LIMIT_MAPPED_PAGES * PAGE_BYTES / element_bytes;
}

void signals_handle(int signal, const siginfo_t *info, const ucontext_t *context)
{
    struct fault fault = {.signal = signal};

    if (!child.report) /* the runner itself, or a child that has no job yet */
        sys_exit(1);
    describe(&fault, info, context->uc_mcontext.gregs);
    if (signal == SIGALRM) {
        child.report->fault = fault;
        sys_exit(0);
    }
    if (fault.place == PLACE_HARNESS)
        child_fail(&fault);
    if (signal == SIGSEGV && fault.code == SEGV_MAPERR && fault.place != PLACE_ELSEWHERE) {
        fault.refusal = memory_map_page(fault.address, fault.repetition);
        if (fault.refusal == REFUSAL_NONE && must_pass_page_limit(&fault))
            fault.refusal = REFUSAL_PAGE_LIMIT;
        if (fault.refusal == REFUSAL_NONE)
            return;
    }
    pass_fault = fault;
    enter_abandon();
}
