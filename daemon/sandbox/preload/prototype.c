/* A library that stops a program before its main, and makes it a prototype: for each order it forks
 * a copy, which confines itself and goes on into main. The prototype never sees an input. */
#include <errno.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/sandbox/preload/order.h"
#include "proto/macros.h"

/* Without it, GNU as moves the end of its heap some 25 times. */
enum { HEAP_STEP_BYTES = 1 << 20 };

static bool take_order(struct spawn_restraints *restraints, int descriptors[ORDER_DESCRIPTORS])
{
    static struct sock_filter filter[BPF_MAXINSNS];
    struct iovec parts[] = {{restraints, sizeof *restraints}, {filter, sizeof filter}};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(ORDER_DESCRIPTORS * sizeof(int))];
    struct msghdr message = {.msg_iov = parts,
                             .msg_iovlen = COUNT_OF(parts),
                             .msg_control = control,
                             .msg_controllen = sizeof control};

    if (recvmsg(ORDER_SOCKET, &message, 0) <= 0 || message.msg_flags)
        return false;

    memcpy(descriptors, CMSG_DATA((struct cmsghdr *)control), ORDER_DESCRIPTORS * sizeof(int));
    restraints->filter.filter = filter;
    restraints->ruleset = descriptors[ORDER_RULESET];
    return true;
}

/* Its own Landlock domain keeps it from the prototype and from the other copies. */
static void confine_copy(const struct spawn_restraints *restraints, const int *descriptors)
{
    struct copy_report report = {0};

    dup2(descriptors[0], STDIN_FILENO); /* for the report, whichever step fails */
    const char *const step =
        spawn_child_isolate(restraints, descriptors, -1) ?: spawn_child_restrain(restraints);

    if (step) {
        report.failure = errno;
        strncpy(report.failed_step, step, sizeof report.failed_step - 1);
    }
    if (write(STDIN_FILENO, &report, sizeof report) != sizeof report || step)
        _exit(EXIT_FAILURE);
}

/* Returns only in a copy. */
__attribute__((constructor)) static void make_copies(void)
{
    struct spawn_restraints restraints;
    int descriptors[ORDER_DESCRIPTORS];

    mallopt(M_TOP_PAD, HEAP_STEP_BYTES);
    while (take_order(&restraints, descriptors)) {
        /* The daemon is its parent, and so learns how it ends. */
        const long copy = syscall(SYS_clone, CLONE_PARENT | SIGCHLD, NULL, NULL, NULL, 0L);
        const pid_t answer = copy < 0 ? -errno : (pid_t)copy;

        if (!copy) {
            confine_copy(&restraints, descriptors);
            return;
        }
        if (write(ORDER_SOCKET, &answer, sizeof answer) != sizeof answer)
            break;
        for (size_t i = 0; i < COUNT_OF(descriptors); i++)
            close(descriptors[i]);
    }
    _exit(EXIT_FAILURE);
}
