/* A little of all that the linker handles. */
#include <stddef.h>
#include <string.h>

extern int absent(int);
extern int optional(int) __attribute__((weak));
int shared[4];
__thread int own = 1;
static const char *const names[] = {"a", "b"};

int f(char *buffer, size_t size, double scale)
{
    switch (size) {
    case 0:
        return optional ? optional(1) : own++;
    case 1:
        return *names[*buffer & 1];
    case 2:
        return shared[*buffer & 3]++;
    case 3:
        return (int)(scale * 1.5);
    case 4:
        return (int)strlen(buffer);
    default:
        return __builtin_popcountl(size);
    }
}

int g(void) __asm__("_ZN1n1gEv");

int g(void)
{
    return absent(2);
}
