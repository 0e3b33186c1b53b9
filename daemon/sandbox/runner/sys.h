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

/* The address after the program's one syscall instruction, as seccomp sees it. */
extern const char sys_stub_end[];

/* Ends a signal handler. */
void sys_signal_return(void);

_Noreturn void sys_exit(int status);

/* signal_handler is an address, or 1 to ignore the signal. */
int64_t sys_set_handler(int signal, uintptr_t signal_handler, uint64_t flags);
