#include "daemon/sandbox/tool_process.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void close_if_open(int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

static bool start_once(const struct spawner *spawner, const char *const argv[],
                       struct prototype *prototype, struct tool_process *out, struct error *err)
{
    /* A socket, not a pipe: it raises no SIGPIPE, and shutdown ends the input even while another
     * child, between clone and execve, holds a copy of our end. */
    int ends[2] = {-1, -1};

    *out = (struct tool_process){.pidfd = -1,
                                 .input = -1,
                                 .messages = memfd_create("messages", MFD_CLOEXEC),
                                 .output = memfd_create("output", MFD_CLOEXEC)};
    if (out->messages < 0 || out->output < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
        error_system(err, "open a tool's files");
    } else {
        const int descriptors[SPAWN_DESCRIPTORS] = {ends[1], out->messages, out->messages,
                                                    out->output};

        out->input = ends[0];
        out->pidfd = prototype ? prototype_copy(prototype, descriptors, out->input, err)
                               : spawner_start(spawner, SPAWN_ORDINARY, argv, descriptors, err);
        close(ends[1]);
    }
    if (out->pidfd >= 0)
        return true;
    tool_process_discard(out);
    return false;
}

bool tool_process_start(const struct spawner *spawner, const char *const argv[],
                        struct prototype *prototype, struct tool_process *out, struct error *err)
{
    const bool may_have_died = prototype && prototype->running;

    /* With new files: a prototype that died may have left a copy that holds the first ones. */
    return start_once(spawner, argv, prototype, out, err) ||
           (may_have_died && start_once(spawner, argv, prototype, out, err));
}

bool tool_process_has_ended(const struct tool_process *process)
{
    struct pollfd ended = {process->pidfd, POLLIN, 0};

    return poll(&ended, 1, 0) > 0;
}

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool wait_for(int descriptor, short event, int64_t deadline_ms)
{
    struct pollfd wanted = {descriptor, event, 0};

    for (int64_t left; (left = deadline_ms - now_ms()) > 0;)
        if (poll(&wanted, 1, (int)left) > 0)
            return true;
    return false;
}

/* False if the input was cut short, other than by the program's own choice. */
static bool feed(int socket, const uint8_t *data, size_t size, int64_t deadline_ms)
{
    while (size) {
        const ssize_t sent = send(socket, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);

        if (sent > 0) {
            data += sent;
            size -= (size_t)sent;
        } else if (errno == EPIPE || errno == ECONNRESET) {
            return true;
        } else if (!wait_for(socket, POLLOUT, deadline_ms)) {
            return false;
        }
    }
    return !shutdown(socket, SHUT_WR);
}

static enum tool_end classify(const siginfo_t *ended)
{
    if (ended->si_code == CLD_EXITED)
        return ended->si_status ? TOOL_FAILED : TOOL_SUCCEEDED;
    if (ended->si_status == SIGXFSZ)
        return TOOL_OUTPUT_TOO_LARGE;
    return ended->si_status == SIGKILL ? TOOL_OUT_OF_TIME : TOOL_FAILED;
}

/* RLIMIT_FSIZE has bounded the size. */
static bool read_whole(int file, struct bytes *out)
{
    struct stat status;

    if (fstat(file, &status))
        return false;
    out->size = (size_t)status.st_size;
    out->data = calloc(out->size + 1, 1);
    return out->data && pread(file, out->data, out->size, 0) == status.st_size;
}

bool tool_process_run(struct tool_process *process, const void *input, size_t size,
                      uint32_t wall_ms, struct tool_result *out, struct error *err)
{
    const int64_t deadline_ms = now_ms() + wall_ms;
    siginfo_t ended;

    *out = (struct tool_result){0};
    if (feed(process->input, input, size, deadline_ms))
        wait_for(process->pidfd, POLLIN, deadline_ms);
    const bool reaped = spawn_end(process->pidfd, &ended);

    process->pidfd = -1;
    if (!reaped)
        return error_system(err, "wait for a tool");
    out->end = classify(&ended);
    if (read_whole(process->messages, &out->messages) &&
        (out->end != TOOL_SUCCEEDED || read_whole(process->output, &out->output)))
        return true;
    error_system(err, "read a tool's output");
    tool_result_free(out);
    return false;
}

void tool_process_discard(struct tool_process *process)
{
    if (process->pidfd >= 0)
        spawn_end(process->pidfd, NULL);
    process->pidfd = -1;
    close_if_open(&process->input);
    close_if_open(&process->messages);
    close_if_open(&process->output);
}

void tool_result_free(struct tool_result *result)
{
    free(result->output.data);
    free(result->messages.data);
    *result = (struct tool_result){0};
}
