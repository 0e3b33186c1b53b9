/* What compiled code expects of its run-time, for a process with one thread. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* These have names that only an implementation may use. */
#define PROVIDE(type, name, ...)                                                                   \
    type name(__VA_ARGS__) __asm__("__" #name);                                                    \
    type name(__VA_ARGS__)

/* The daemon knows these two by their names, and says what a fault in them means. */
/* NOLINTNEXTLINE(clang-diagnostic-unknown-attributes) */
__attribute__((noipa)) PROVIDE(void, stack_chk_fail, void)
{
    __builtin_trap();
}

/* NOLINTNEXTLINE(clang-diagnostic-unknown-attributes) */
__attribute__((noipa)) PROVIDE(void, chk_fail, void)
{
    __builtin_trap();
}

PROVIDE(void *, memcpy_chk, void *to, const void *from, size_t size, size_t room)
{
    if (size > room)
        chk_fail();
    return memcpy(to, from, size);
}

PROVIDE(void *, memmove_chk, void *to, const void *from, size_t size, size_t room)
{
    if (size > room)
        chk_fail();
    return memmove(to, from, size);
}

PROVIDE(void *, memset_chk, void *to, int byte, size_t size, size_t room)
{
    if (size > room)
        chk_fail();
    return memset(to, byte, size);
}

/* The linker makes an index's second word an offset from the thread pointer. */
PROVIDE(void *, tls_get_addr, const intptr_t *index)
{
    return (char *)__builtin_thread_pointer() + index[1];
}

/* Around the initialiser of a static variable inside a C++ function. */
PROVIDE(int, cxa_guard_acquire, const char *guard)
{
    return !*guard;
}

PROVIDE(void, cxa_guard_release, char *guard)
{
    *guard = 1;
}

/* Such a variable's destructor is for an exit that never comes. */
void *const dso_handle __asm__("__dso_handle") = NULL;

PROVIDE(int, cxa_atexit, void)
{
    return 0;
}

PROVIDE(int, cxa_thread_atexit, void)
{
    return 0;
}
