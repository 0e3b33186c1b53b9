#include "daemon/sandbox/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/sandbox/embedded.h"
#include "daemon/sandbox/spawn_rules.h"
#include "proto/macros.h"

/* Until execve the child borrows the caller's memory, on a stack that sanitizers know nothing
 * of. So it makes only raw system calls, and is not instrumented. */
#define IN_CHILD __attribute__((no_sanitize("address", "thread", "undefined")))

/* glibc's clone under its second name, which ThreadSanitizer does not take for a fork. */
extern int plain_clone(int (*function)(void *), void *stack, int flags, void *argument,
                       ...) __asm__("__clone");

enum { LIMIT_COUNT = 5, CHILD_STACK_BYTES = 32 << 10, KERNEL_SIGSET_BYTES = 8 };

/* An embedded program is the descriptor after the given ones, until execve closes it. */
#define EMBEDDED_PATH "/proc/self/fd/4"

struct spawner {
    const char *path;
    int program; /* if it is embedded; else -1 */
    int ruleset;
    struct sock_fprog filter;
    struct resource_limit {
        int resource;
        struct rlimit value;
    } limits[LIMIT_COUNT];
};

struct launch {
    const struct spawner *spawner;
    const char *const *argv;
    const int *descriptors;
    pid_t parent;
    const char *failed_step; /* set by the child */
    int failure;
};

/* Never above the limit in force, which a plain user cannot raise. */
static struct resource_limit limit_to(int resource, rlim_t value)
{
    struct rlimit now = {RLIM_INFINITY, RLIM_INFINITY};

    getrlimit(resource, &now);
    value = MIN_OF(value, now.rlim_max);
    return (struct resource_limit){resource, {value, value}};
}

struct spawner *spawner_create(const char *path, const struct bytes *embedded,
                               const struct spawn_limits *limits, struct error *err)
{
    struct spawner *const spawner = malloc(sizeof *spawner);
    if (!spawner) {
        error_out_of_memory(err);
        return NULL;
    }
    *spawner = (struct spawner){
        .path = path,
        .program = embedded->size ? embedded_open(path, embedded->data, embedded->size) : -1,
        .ruleset = spawn_rules_files(path, !embedded->size, err),
        .limits = {limit_to(RLIMIT_AS, limits->memory_bytes),
                   limit_to(RLIMIT_FSIZE, limits->file_bytes),
                   limit_to(RLIMIT_CPU, limits->cpu_seconds),
                   limit_to(RLIMIT_NOFILE, SPAWN_DESCRIPTORS + limits->open_files),
                   limit_to(RLIMIT_CORE, 1)}, /* 1, unlike 0, also stops piped dumps */
    };
    if (embedded->size && spawner->program < 0)
        error_system(err, "load an embedded program");
    else if (spawner->ruleset >= 0 && spawn_rules_calls(&spawner->filter, err))
        return spawner;
    spawner_destroy(spawner);
    return NULL;
}

void spawner_destroy(struct spawner *spawner)
{
    if (!spawner)
        return;
    if (spawner->ruleset >= 0)
        close(spawner->ruleset);
    if (spawner->program >= 0)
        close(spawner->program);
    free(spawner->filter.filter);
    free(spawner);
}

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

/* Returns only on failure, with the step that failed. */
IN_CHILD static const char *confine_and_execute(const struct launch *launch)
{
    static const struct __user_cap_data_struct no_capabilities[_LINUX_CAPABILITY_U32S_3];
    static const char *const no_environment[1];
    struct __user_cap_header_struct self = {.version = _LINUX_CAPABILITY_VERSION_3};
    const struct spawner *const spawner = launch->spawner;

    /* A group of its own keeps the terminal's signals away. */
    if (syscall(SYS_prctl, PR_SET_PDEATHSIG, (long)SIGKILL) ||
        syscall(SYS_getppid) != launch->parent || syscall(SYS_setpgid, 0, 0) || !reset_signals())
        return "signals";
    if (syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) ||
        syscall(SYS_capset, &self, no_capabilities))
        return "privileges";
    if (syscall(SYS_landlock_restrict_self, spawner->ruleset, 0))
        return "Landlock";
    if (!place_descriptors(launch->descriptors, spawner->program))
        return "descriptors";
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        if (syscall(SYS_setrlimit, spawner->limits[i].resource, &spawner->limits[i].value))
            return "resource limits";
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &spawner->filter))
        return "seccomp";
    syscall(SYS_execve, spawner->program < 0 ? spawner->path : EMBEDDED_PATH, launch->argv,
            no_environment);
    return "execve";
}

IN_CHILD static int run_child(void *argument)
{
    struct launch *const launch = argument;

    launch->failed_step = confine_and_execute(launch);
    launch->failure = errno;
    return (int)syscall(SYS_exit_group, EXIT_FAILURE);
}

int spawner_start(const struct spawner *spawner, const char *const argv[],
                  const int descriptors[SPAWN_DESCRIPTORS], struct error *err)
{
    struct launch launch = {spawner, argv, descriptors, .parent = getpid()};
    _Alignas(16) char stack[CHILD_STACK_BYTES];
    sigset_t all, before;
    siginfo_t ended;
    int pidfd = -1;

    /* No handler of ours may run in the child. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (plain_clone(run_child, stack + sizeof stack, CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD,
                    &launch, &pidfd) < 0) {
        error_system(err, "start a process");
        pidfd = -1;
    } else if (launch.failed_step) {
        error_set(err, ERROR_INTERNAL, "cannot start %s confined: %s: %s", spawner->path,
                  launch.failed_step, strerror(launch.failure));
        waitid(P_PIDFD, (id_t)pidfd, &ended, WEXITED);
        close(pidfd);
        pidfd = -1;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pidfd;
}
