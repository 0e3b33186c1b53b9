/* What a new process does to confine itself. Each function returns NULL, or the step that failed.
 * They make only raw system calls, so they can run on borrowed memory. */
#pragma once

#include <linux/filter.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "daemon/sandbox/spawn.h"

/* Until execve a child has the caller's memory, and a stack that sanitizers know nothing of. */
#define IN_CHILD __attribute__((no_sanitize("address", "thread", "undefined")))

enum { SPAWN_LIMIT_COUNT = 5 };

struct spawn_restraints {
    pid_t parent;
    int ruleset; /* of Landlock */
    struct spawn_limit {
        int resource;
        struct rlimit value;
    } limits[SPAWN_LIMIT_COUNT];
    struct sock_fprog filter;
};

/* Leaves it no privileges, only the files of the ruleset, and only these descriptors. program,
 * unless it is -1, follows them until execve. */
const char *spawn_child_isolate(const struct spawn_restraints *restraints,
                                const int descriptors[SPAWN_DESCRIPTORS], int program);

/* Sets the resource limits and the seccomp filter. */
const char *spawn_child_restrain(const struct spawn_restraints *restraints);
