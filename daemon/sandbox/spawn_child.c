#include "daemon/sandbox/spawn_child.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { KERNEL_SIGSET_BYTES = 8 };

IN_CHILD static bool reset_signals(void)
{
    static const uint64_t default_action[4], no_signals;

    for (long number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, KERNEL_SIGSET_BYTES);
    return !syscall(SYS_rt_sigprocmask, SIG_SETMASK, &no_signals, NULL, KERNEL_SIGSET_BYTES);
}

IN_CHILD static bool place_descriptors(const int *descriptors, int program)
{
    const int count = SPAWN_DESCRIPTORS + (program >= 0);
    long moved[SPAWN_DESCRIPTORS + 1];

    /* Out of the way first: one may stand where another belongs. */
    for (int i = 0; i < count; i++)
        moved[i] =
            syscall(SYS_fcntl, i < SPAWN_DESCRIPTORS ? descriptors[i] : program, F_DUPFD, count);
    for (int i = 0; i < count; i++)
        if (syscall(SYS_dup3, moved[i], i, i < SPAWN_DESCRIPTORS ? 0 : O_CLOEXEC) < 0)
            return false;
    return !syscall(SYS_close_range, count, ~0U, 0);
}

IN_CHILD const char *spawn_child_isolate(const struct spawn_restraints *restraints,
                                         const int descriptors[SPAWN_DESCRIPTORS], int program)
{
    static const struct __user_cap_data_struct no_capabilities[_LINUX_CAPABILITY_U32S_3];
    struct __user_cap_header_struct self = {.version = _LINUX_CAPABILITY_VERSION_3};

    /* A group of its own keeps the terminal's signals away. */
    if (syscall(SYS_prctl, PR_SET_PDEATHSIG, (long)SIGKILL) ||
        syscall(SYS_getppid) != restraints->parent || syscall(SYS_setpgid, 0, 0) ||
        !reset_signals())
        return "signals";
    if (syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) ||
        syscall(SYS_capset, &self, no_capabilities))
        return "privileges";
    if (syscall(SYS_landlock_restrict_self, restraints->ruleset, 0))
        return "Landlock";
    return place_descriptors(descriptors, program) ? NULL : "descriptors";
}

IN_CHILD const char *spawn_child_restrain(const struct spawn_restraints *restraints)
{
    for (size_t i = 0; i < SPAWN_LIMIT_COUNT; i++)
        if (syscall(SYS_setrlimit, restraints->limits[i].resource, &restraints->limits[i].value))
            return "resource limits";
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &restraints->filter) ? "seccomp" : NULL;
}
