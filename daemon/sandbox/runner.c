#include "daemon/sandbox/runner.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/sandbox/embedded.h"
#include "daemon/sandbox/passing.h"
#include "proto/macros.h"

EMBED_FILE(runner_image, BUILD_DIR "/runner/runner");

enum {
    /* Runners that a job may lose: while it ran, which may be its doing, and while it waited. */
    MOST_LOST_RUNNING = 3,
    MOST_LOST_WAITING = 100,
    MOST_CPUS = 8192,
    QUIET_MS = 20,
};

struct runner {
    int32_t cpu;
    pthread_mutex_t lock; /* guards the rest */
    pid_t pid;            /* 0 while there is no process */
    int queues[QUEUE_COUNT];
};

enum attempt { ATTEMPT_ENDED, ATTEMPT_LOST_RUNNING, ATTEMPT_LOST_WAITING, ATTEMPT_FAILED };

struct losses {
    int running, waiting;
};

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

/* Returns 0 or an errno. */
static int spawn_image(int image_fd, const int queues[QUEUE_COUNT], pid_t *pid)
{
    static char name[] = "snipbench-run";
    char *const arguments[] = {name, NULL}, *const environment[] = {NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", image_fd);
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    /* Its own process group keeps a terminal's Ctrl-C from it. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);
    posix_spawn_file_actions_init(&actions);

    int status = 0;
    for (int queue = 0; queue < QUEUE_COUNT && !status; queue++)
        status = posix_spawn_file_actions_adddup2(&actions, queues[queue], queue);
    if (!status)
        status = posix_spawn(pid, path, &actions, &attributes, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return status;
}

static void stop(struct runner *runner)
{
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        close_if_open(runner->queues[queue]);
        runner->queues[queue] = -1;
    }
    if (runner->pid) {
        kill(runner->pid, SIGKILL);
        waitpid(runner->pid, NULL, 0);
    }
    runner->pid = 0;
}

static bool pin(pid_t pid, int32_t cpu)
{
    const size_t count = (size_t)cpu + 1, size = CPU_ALLOC_SIZE(count);
    cpu_set_t *const set = CPU_ALLOC(count);

    if (!set)
        return false;
    CPU_ZERO_S(size, set);
    CPU_SET_S((size_t)cpu, size, set);
    const bool pinned = sched_setaffinity(pid, size, set) == 0;
    CPU_FREE(set);
    return pinned;
}

static bool start(struct runner *runner, struct error *err)
{
    int far_ends[QUEUE_COUNT] = {-1, -1};
    const int image_fd =
        embedded_open("snipbench-run", runner_image, (size_t)(runner_image_end - runner_image));
    bool ok = image_fd >= 0;

    for (int queue = 0; queue < QUEUE_COUNT && ok; queue++) {
        int pair[2] = {-1, -1};
        ok = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0;
        runner->queues[queue] = pair[0];
        far_ends[queue] = pair[1];
    }
    if (ok) {
        errno = spawn_image(image_fd, far_ends, &runner->pid);
        ok = errno == 0 && pin(runner->pid, runner->cpu);
    }
    if (!ok) {
        error_set(err, ERROR_INTERNAL, "cannot start the runner on CPU %d: %s", runner->cpu,
                  strerror(errno));
        stop(runner);
    }
    for (int queue = 0; queue < QUEUE_COUNT; queue++)
        close_if_open(far_ends[queue]);
    close_if_open(image_fd);
    return ok;
}

struct runner *runner_create(int32_t cpu, struct error *err)
{
    struct runner *const runner = malloc(sizeof *runner);

    if (!runner) {
        error_out_of_memory(err);
        return NULL;
    }
    *runner = (struct runner){.cpu = cpu, .lock = PTHREAD_MUTEX_INITIALIZER, .queues = {-1, -1}};
    if (!start(runner, err)) {
        free(runner);
        return NULL;
    }
    return runner;
}

void runner_destroy(struct runner *runner)
{
    if (!runner)
        return;
    stop(runner);
    free(runner);
}

static bool send_ticket(int queue_fd, struct ticket ticket, const int fds[TICKET_DESCRIPTOR_COUNT])
{
    return passing_send(queue_fd, &(struct iovec){&ticket, sizeof ticket}, 1, fds,
                        TICKET_DESCRIPTOR_COUNT);
}

static bool peer_is_gone(void)
{
    return errno == EPIPE || errno == ECONNRESET;
}

/* Queues the ticket, on a new runner if the last one is gone. If that one is gone too, the ticket's
 * channel says so, as it does for a runner that dies later. */
static bool submit(struct runner *runner, enum ticket_queue queue, struct ticket ticket,
                   const int fds[TICKET_DESCRIPTOR_COUNT], struct error *err)
{
    pthread_mutex_lock(&runner->lock);
    bool ok = runner->pid && send_ticket(runner->queues[queue], ticket, fds);
    if (!ok && runner->pid && !peer_is_gone()) {
        error_system(err, "reach the runner");
    } else if (!ok) {
        stop(runner);
        ok = start(runner, err) && (send_ticket(runner->queues[queue], ticket, fds) ||
                                    peer_is_gone() || error_system(err, "reach the new runner"));
    }
    pthread_mutex_unlock(&runner->lock);
    return ok;
}

/* For the first quiet_ms only the channel's end wakes this thread. A short run thus wakes it once,
 * and waking another core costs the runner's as much as a few samples. */
static enum attempt await_end(int channel, const struct run_control *control, int quiet_ms,
                              struct ticket_reply *reply)
{
    struct pollfd watched[] = {{channel, 0, 0}, {control->cancel_fd, POLLIN, 0}};
    bool started = false;

    poll(watched, COUNT_OF(watched), quiet_ms);
    watched[0].events = POLLIN;
    while (TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), -1)) >= 0) {
        if (!watched[0].revents) {
            reply->event = TICKET_CANCELLED;
            return ATTEMPT_ENDED;
        }
        if (TEMP_FAILURE_RETRY(read(channel, reply, sizeof *reply)) != sizeof *reply)
            break;
        if (reply->event != TICKET_STARTED)
            return ATTEMPT_ENDED;
        started = true;
        if (control->on_start)
            control->on_start(control->context, reply->detail);
    }
    return started ? ATTEMPT_LOST_RUNNING : ATTEMPT_LOST_WAITING;
}

/* Whether an attempt that has not ended is worth another. If not, err says why. */
static bool may_retry(enum attempt attempt, struct losses *losses, struct error *err)
{
    if (attempt == ATTEMPT_LOST_RUNNING)
        return ++losses->running < MOST_LOST_RUNNING ||
               error_set(err, ERROR_INTERNAL, "the runner died %d times while it ran this job",
                         losses->running);
    return attempt == ATTEMPT_LOST_WAITING &&
           (++losses->waiting < MOST_LOST_WAITING ||
            error_set(err, ERROR_INTERNAL, "the runner died %d times before it got to this job",
                      losses->waiting));
}

static int memory_create(const struct run_request *request)
{
    const int fd = memfd_create("snipbench-job", MFD_CLOEXEC);

    if (fd >= 0 &&
        (ftruncate(fd, (off_t)request->memory_size) != 0 ||
         write(fd, request->input, request->input_size) != (ssize_t)request->input_size)) {
        close(fd);
        return -1;
    }
    return fd;
}

static enum attempt attempt_run(struct runner *runner, const struct run_request *request,
                                const struct run_control *control, struct run_outcome *out,
                                struct error *err)
{
    const struct ticket ticket = {request->memory_size, request->timeout_ms};
    int channel[2];

    out->memory_fd = memory_create(request);
    if (out->memory_fd < 0 || pipe2(channel, O_CLOEXEC) != 0) {
        error_system(err, "hand the job to the runner");
        return ATTEMPT_FAILED;
    }
    const int fds[] = {[TICKET_MEMORY] = out->memory_fd, [TICKET_CHANNEL] = channel[1]};
    const bool sent = submit(runner, control->bulk ? QUEUE_BULK : QUEUE_SINGLE, ticket, fds, err);
    close(channel[1]);
    const enum attempt attempt =
        sent ? await_end(channel[0], control, QUIET_MS, &out->end) : ATTEMPT_FAILED;
    close(channel[0]);

    if (attempt != ATTEMPT_ENDED)
        return attempt;
    if (out->end.event == TICKET_CANCELLED)
        error_set(err, ERROR_CANCELLED, "the job was cancelled");
    else if (out->end.event == TICKET_FORK_FAILED)
        error_set(err, ERROR_INTERNAL, "the runner cannot fork: %s",
                  strerror((int)out->end.detail));
    else
        return ATTEMPT_ENDED;
    return ATTEMPT_FAILED;
}

bool runner_run(struct runner *runner, const struct run_request *request,
                const struct run_control *control, struct run_outcome *out, struct error *err)
{
    for (struct losses losses = {0};;) {
        const enum attempt attempt = attempt_run(runner, request, control, out, err);
        if (attempt == ATTEMPT_ENDED)
            return true;
        close_if_open(out->memory_fd);
        if (!may_retry(attempt, &losses, err))
            return false;
    }
}

static bool work_on_core(int32_t cpu, void (*work)(void *context), void *context, struct error *err)
{
    cpu_set_t home[MOST_CPUS / CPU_SETSIZE];

    if (sched_getaffinity(0, sizeof home, home) != 0 || !pin(0, cpu))
        return error_system(err, "move to the worker's core");
    work(context);
    return sched_setaffinity(0, sizeof home, home) == 0 ||
           error_system(err, "leave the worker's core");
}

static enum attempt attempt_loan(struct runner *runner, const struct run_control *control,
                                 void (*work)(void *context), void *context, struct error *err)
{
    struct ticket_reply reply = {0};
    int channel[2];

    if (pipe2(channel, O_CLOEXEC) != 0) {
        error_system(err, "ask the runner for its core");
        return ATTEMPT_FAILED;
    }
    const int fds[] = {[TICKET_MEMORY] = channel[1], [TICKET_CHANNEL] = channel[1]};
    const bool sent =
        submit(runner, control->bulk ? QUEUE_BULK : QUEUE_SINGLE, (struct ticket){0}, fds, err);
    close(channel[1]);
    enum attempt attempt = sent ? await_end(channel[0], control, 0, &reply) : ATTEMPT_FAILED;
    if (attempt == ATTEMPT_ENDED &&
        !(reply.event == TICKET_LENT ? work_on_core(runner->cpu, work, context, err)
                                     : error_set(err, ERROR_CANCELLED, "the job was cancelled")))
        attempt = ATTEMPT_FAILED;
    close(channel[0]);
    return attempt;
}

bool runner_lend_core(struct runner *runner, const struct run_control *control,
                      void (*work)(void *context), void *context, struct error *err)
{
    for (struct losses losses = {0};;) {
        const enum attempt attempt = attempt_loan(runner, control, work, context, err);
        if (attempt == ATTEMPT_ENDED || !may_retry(attempt, &losses, err))
            return attempt == ATTEMPT_ENDED;
    }
}
