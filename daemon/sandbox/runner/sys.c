/* What the runner needs of a C library. */
#include "daemon/sandbox/runner/sys.h"

#include <string.h>

enum { SA_RESTORER_FLAG = 0x04000000 };

struct kernel_sigaction {
    uintptr_t handler;
    uint64_t flags;
    void (*restorer)(void);
    uint64_t mask;
};

void sys_exit(int status)
{
    for (;;)
        SYS(exit_group, status);
}

int64_t sys_set_handler(int signal, uintptr_t signal_handler, uint64_t flags)
{
    const struct kernel_sigaction action = {
        .handler = signal_handler,
        .flags = flags | SA_RESTORER_FLAG,
        .restorer = sys_signal_return,
    };
    return SYS(rt_sigaction, signal, &action, 0, sizeof action.mask);
}

/* These two use no vector register, so they may run while a snippet's values are loaded. */

void *memcpy(void *restrict dest, const void *restrict src, size_t n)
{
    void *to = dest;

    __asm__ volatile("rep movsb" : "+D"(to), "+S"(src), "+c"(n) : : "memory");
    return dest;
}

void *memset(void *s, int c, size_t n)
{
    void *to = s;

    __asm__ volatile("rep stosb" : "+D"(to), "+c"(n) : "a"(c) : "memory");
    return s;
}
