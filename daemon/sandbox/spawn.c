#include "daemon/sandbox/spawn.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/sandbox/embedded.h"
#include "daemon/sandbox/spawn_child.h"
#include "daemon/sandbox/spawn_rules.h"
#include "proto/macros.h"

/* glibc's clone under its second name, which ThreadSanitizer does not take for a fork. */
extern int plain_clone(int (*function)(void *), void *stack, int flags, void *argument,
                       ...) __asm__("__clone");

enum { CHILD_STACK_BYTES = 32 << 10 };

/* An embedded program is the descriptor after the given ones, until execve closes it. */
#define EMBEDDED_PATH "/proc/self/fd/4"

struct spawner {
    const char *path;
    int program; /* if it is embedded; else -1 */
    struct spawn_restraints restraints;
};

struct launch {
    const struct spawner *spawner;
    const char *const *argv;
    const int *descriptors;
    enum spawn_role role;
    const char *failed_step; /* set by the child */
    int failure;
};

/* Never above the limit in force, which a plain user cannot raise. */
static struct spawn_limit limit_to(int resource, rlim_t value)
{
    struct rlimit now = {RLIM_INFINITY, RLIM_INFINITY};

    getrlimit(resource, &now);
    value = MIN_OF(value, now.rlim_max);
    return (struct spawn_limit){resource, {value, value}};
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
        .restraints.parent = getpid(),
        .restraints.ruleset = spawn_rules_files(path, !embedded->size, err),
        .restraints.limits = {limit_to(RLIMIT_AS, limits->memory_bytes),
                              limit_to(RLIMIT_FSIZE, limits->file_bytes),
                              limit_to(RLIMIT_CPU, limits->cpu_seconds),
                              limit_to(RLIMIT_NOFILE, SPAWN_DESCRIPTORS + limits->open_files),
                              limit_to(RLIMIT_CORE, 1)}, /* 1, unlike 0, also stops piped dumps */
    };
    if (embedded->size && spawner->program < 0)
        error_system(err, "load an embedded program");
    else if (spawner->restraints.ruleset >= 0 &&
             spawn_rules_calls(&spawner->restraints.filter, err))
        return spawner;
    spawner_destroy(spawner);
    return NULL;
}

void spawner_destroy(struct spawner *spawner)
{
    if (!spawner)
        return;
    if (spawner->restraints.ruleset >= 0)
        close(spawner->restraints.ruleset);
    if (spawner->program >= 0)
        close(spawner->program);
    free(spawner->restraints.filter.filter);
    free(spawner);
}

/* Returns only on failure, with the step that failed. */
IN_CHILD static const char *confine_and_execute(const struct launch *launch)
{
    static const char *const environments[][2] = {
        [SPAWN_PROTOTYPE] = {"LD_PRELOAD=/proc/self/fd/0"}};
    const struct spawner *const spawner = launch->spawner;
    const char *step =
        spawn_child_isolate(&spawner->restraints, launch->descriptors, spawner->program);

    if (!step && launch->role != SPAWN_PROTOTYPE)
        step = spawn_child_restrain(&spawner->restraints);
    if (step)
        return step;
    syscall(SYS_execve, spawner->program < 0 ? spawner->path : EMBEDDED_PATH, launch->argv,
            environments[launch->role]);
    return "execve";
}

IN_CHILD static int run_child(void *argument)
{
    struct launch *const launch = argument;

    launch->failed_step = confine_and_execute(launch);
    launch->failure = errno;
    return (int)syscall(SYS_exit_group, EXIT_FAILURE);
}

int spawner_start(const struct spawner *spawner, enum spawn_role role, const char *const argv[],
                  const int descriptors[SPAWN_DESCRIPTORS], struct error *err)
{
    struct launch launch = {spawner, argv, descriptors, .role = role};
    _Alignas(16) char stack[CHILD_STACK_BYTES];
    sigset_t all, before;
    int pidfd = -1;

    /* No handler of ours may run in the child. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (plain_clone(run_child, stack + sizeof stack, CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD,
                    &launch, &pidfd) < 0) {
        error_system(err, "start a process");
        pidfd = -1;
    } else if (launch.failed_step) {
        spawn_refuse(argv[0], launch.failed_step, launch.failure, err);
        spawn_end(pidfd, NULL);
        pidfd = -1;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pidfd;
}

const struct spawn_restraints *spawner_restraints(const struct spawner *spawner)
{
    return &spawner->restraints;
}

bool spawn_refuse(const char *program, const char *step, int failure, struct error *err)
{
    return error_set(err, ERROR_INTERNAL, "cannot start %s confined: %s: %s", program, step,
                     strerror(failure));
}

/* The signal changes nothing for a process that has ended. */
bool spawn_end(int pidfd, siginfo_t *ended)
{
    pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
    const bool reaped = !TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)pidfd, ended, WEXITED));

    close(pidfd);
    return reaped;
}
