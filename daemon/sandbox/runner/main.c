/* The runner: a freshly executed program, pinned to a worker core, that knows no secret. It takes
 * tickets from the daemon, forks a child for each, and kills the child at its timeout. It stays
 * this small because every page and mapping that it has makes each fork slower. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

#include "daemon/sandbox/runner/confine.h"
#include "daemon/sandbox/runner/payload.h"
#include "daemon/sandbox/runner/sys.h"
#include "daemon/sandbox/ticket.h"
#include "proto/limits.h"
#include "proto/macros.h"

/* How long a child has, after SIGALRM, to note where it was. */
enum { GRACE_MS = 20 };

enum { CHILD_SIGNALS_FD = QUEUE_COUNT };

struct order {
    struct ticket ticket;
    int fds[TICKET_DESCRIPTOR_COUNT];
};

_Noreturn void runner_main(void);

/* Ends the runner once the daemon is gone. */
static void receive(enum ticket_queue queue, struct order *order)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof order->fds)];
    struct iovec part = {.iov_base = &order->ticket, .iov_len = sizeof order->ticket};
    struct msghdr message = {
        .msg_iov = &part,
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };

    if (SYS(recvmsg, queue, &message) != sizeof order->ticket ||
        message.msg_controllen != sizeof control || message.msg_flags & MSG_CTRUNC)
        sys_exit(0);
    memcpy(order->fds, CMSG_DATA((struct cmsghdr *)control), sizeof order->fds);
}

/* When both queues have work they take turns. */
static enum ticket_queue next_queue(enum ticket_queue last)
{
    const enum ticket_queue other = last == QUEUE_SINGLE ? QUEUE_BULK : QUEUE_SINGLE;
    struct pollfd queues[QUEUE_COUNT] = {{QUEUE_SINGLE, POLLIN, 0}, {QUEUE_BULK, POLLIN, 0}};

    while (SYS(poll, queues, QUEUE_COUNT, -1) <= 0)
        continue;
    return queues[other].revents ? other : last;
}

static void reply(const struct order *order, enum ticket_event event, int64_t detail)
{
    const struct ticket_reply message = {event, detail};

    SYS(write, order->fds[TICKET_CHANNEL], &message, sizeof message);
}

static void reply_started(const struct order *order)
{
    struct timespec now = {0};

    SYS(clock_gettime, CLOCK_MONOTONIC, &now);
    reply(order, TICKET_STARTED, now.tv_sec * 1000000 + now.tv_nsec / 1000);
}

static _Noreturn void become_child(const struct order *order, int64_t runner_pid)
{
    if (SYS(prctl, PR_SET_PDEATHSIG, SIGKILL) < 0 || SYS(getppid, 0) != runner_pid ||
        SYS(mmap, SANDBOX_SHARED_ADDRESS, order->ticket.memory_size, PROT_READ | PROT_WRITE,
            MAP_SHARED | MAP_FIXED_NOREPLACE, order->fds[TICKET_MEMORY]) < 0)
        sys_exit(1);
    payload_run((void *)SANDBOX_SHARED_ADDRESS, order->fds[TICKET_MEMORY]);
}

enum waiting { WAIT_ENDED, WAIT_EXPIRED, WAIT_CANCELLED };

/* A signalfd is cheaper than a pidfd for each child, but also reports one that was only stopped. */
static enum waiting await_child(int64_t pid, int channel, uint64_t timeout_ms, int *status)
{
    struct pollfd watched[] = {{CHILD_SIGNALS_FD, POLLIN, 0}, {channel, 0, 0}};
    /* The kernel counts it down. */
    struct timespec left = {(time_t)(timeout_ms / 1000), (long)(timeout_ms % 1000 * 1000000)};
    struct signalfd_siginfo ignored;

    while (SYS(ppoll, watched, COUNT_OF(watched), &left) != 0) {
        if (watched[1].revents)
            return WAIT_CANCELLED;
        SYS(read, CHILD_SIGNALS_FD, &ignored, sizeof ignored);
        if (SYS(wait4, pid, status, WNOHANG) == pid)
            return WAIT_ENDED;
    }
    return WAIT_EXPIRED;
}

static void supervise(const struct order *order, int64_t pid)
{
    int status = 0;
    const enum waiting first =
        await_child(pid, order->fds[TICKET_CHANNEL], order->ticket.timeout_ms, &status);
    enum waiting last = first;

    if (first == WAIT_EXPIRED) {
        SYS(kill, pid, SIGALRM);
        last = await_child(pid, order->fds[TICKET_CHANNEL], GRACE_MS, &status);
    }
    if (last != WAIT_ENDED) {
        SYS(kill, pid, SIGKILL);
        SYS(wait4, pid, &status);
    }

    if (first != WAIT_ENDED)
        reply(order, TICKET_TIMED_OUT, 0); /* after a cancel, nobody reads it */
    else if (WIFSIGNALED(status))
        reply(order, TICKET_SIGNALED, WTERMSIG(status));
    else
        reply(order, TICKET_EXITED, WEXITSTATUS(status));
}

static void lend_core(const struct order *order)
{
    struct pollfd channel = {order->fds[TICKET_CHANNEL], 0, 0};

    reply(order, TICKET_LENT, 0);
    SYS(poll, &channel, 1, -1);
    SYS(close, order->fds[TICKET_MEMORY]);
}

static void serve(const struct order *order, int64_t runner_pid)
{
    const int64_t pid = SYS(clone, SIGCHLD);

    if (pid == 0)
        become_child(order, runner_pid);
    /* Closed early so that the daemon's core, not this one, frees the job's memory. */
    SYS(close, order->fds[TICKET_MEMORY]);
    if (pid < 0)
        reply(order, TICKET_FORK_FAILED, -pid);
    else
        supervise(order, pid);
}

static bool watch_children(void)
{
    const uint64_t mask = 1ULL << (SIGCHLD - 1);

    return SYS(rt_sigprocmask, SIG_BLOCK, &mask, 0, sizeof mask) == 0 &&
           SYS(signalfd4, -1, &mask, sizeof mask, SFD_NONBLOCK) == CHILD_SIGNALS_FD;
}

static bool prepare(void)
{
    const struct rlimit none = {0, 0};

    /* The first stack and the vDSO lie at random addresses, where a job may want its memory. A
     * kernel that seals the vDSO refuses, which costs only some speed. */
    SYS(munmap, SANDBOX_END_ADDRESS, LIMIT_ADDRESS_END - SANDBOX_END_ADDRESS);
    SYS(prctl, PR_SET_NAME, "snipbench-run");

    /* A service manager signals every process of the service; the daemon decides what stops. */
    return sys_set_handler(SIGTERM, (uintptr_t)SIG_IGN, 0) == 0 &&
           sys_set_handler(SIGPIPE, (uintptr_t)SIG_IGN, 0) == 0 &&
           SYS(close_range, QUEUE_COUNT, ~0U) == 0 && watch_children() &&
           SYS(prctl, PR_SET_NO_NEW_PRIVS, 1) == 0 && SYS(prctl, PR_SET_DUMPABLE, 0) == 0 &&
           SYS(setrlimit, RLIMIT_CORE, &none) == 0 && SYS(setrlimit, RLIMIT_FSIZE, &none) == 0 &&
           payload_prepare();
}

void runner_main(void)
{
    const int64_t runner_pid = SYS(getpid, 0);
    enum ticket_queue queue = QUEUE_BULK;

    if (!prepare())
        sys_exit(1);
    confine_install_filter();
    for (;;) {
        struct order order;

        queue = next_queue(queue);
        receive(queue, &order);
        reply_started(&order);
        if (order.ticket.memory_size)
            serve(&order, runner_pid);
        else
            lend_core(&order);
        SYS(close, order.fds[TICKET_CHANNEL]);
    }
}
