#include "daemon/measure/child/signals.h"

#include "daemon/measure/address_map.h"
#include "daemon/measure/child/child.h"
#include "daemon/measure/child/enter.h"
#include "daemon/measure/child/memory.h"
#include "daemon/measure/child/pass.h"
#include "daemon/sandbox/runner/sys.h"
#include "proto/macros.h"

/* A snippet's rsp may be anything. A signal frame with AMX state takes 12 KiB, and frames nest. */
static _Alignas(PAGE_BYTES) char handler_stack[65536];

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
        if (fault.refusal == REFUSAL_NONE)
            return;
    }
    pass_fault = fault;
    enter_abandon();
}
