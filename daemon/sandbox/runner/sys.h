/* System calls without a C library. */
#pragma once

#include <stdint.h>
#include <sys/syscall.h>

/* Returns -errno on failure. */
int64_t sys_call(int64_t number, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e,
                 uint64_t f);

#define SYS_CALL_PADDED(number, a, b, c, d, e, f, ...)                                             \
    sys_call(number, (uint64_t)(a), (uint64_t)(b), (uint64_t)(c), (uint64_t)(d), (uint64_t)(e),    \
             (uint64_t)(f))
#define SYS(name, ...) SYS_CALL_PADDED(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

/* The two syscall instructions, by the address after each, which is what seccomp sees. */
extern const char sys_runner_stub_end[], sys_harness_stub_end[];

/* The one that sys_call uses: the runner's, until this is set to sys_harness_stub. */
extern const char *sys_stub;
extern const char sys_harness_stub[];

/* Places a large array apart from the small variables; runner.ld has the order. */
#define PLACED(kind) __attribute__((section(".bss." #kind)))

/* Ends a signal handler. */
void sys_signal_return(void);

_Noreturn void sys_exit(int status);

/* signal_handler is an address, or 1 to ignore the signal. */
int64_t sys_set_handler(int signal, uintptr_t signal_handler, uint64_t flags);
