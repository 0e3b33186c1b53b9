#include "daemon/sandbox/prototype.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/sandbox/embedded.h"
#include "daemon/sandbox/passing.h"
#include "daemon/sandbox/preload/order.h"
#include "proto/macros.h"

EMBED_FILE(prototype_library, BUILD_DIR "/preload/prototype.so");

static bool start(struct prototype *prototype, struct error *err)
{
    const int library = embedded_open("prototype", prototype_library,
                                      (size_t)(prototype_library_end - prototype_library));
    int ends[2] = {-1, -1};

    prototype->pidfd = -1;
    prototype->messages = memfd_create("messages", MFD_CLOEXEC);
    if (library < 0 || prototype->messages < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)) {
        error_system(err, "open a prototype's files");
    } else {
        const int descriptors[] = {library, prototype->messages,
                                   prototype->messages, [ORDER_SOCKET] = ends[1]};

        prototype->pidfd =
            spawner_start(prototype->spawner, SPAWN_PROTOTYPE, prototype->argv, descriptors, err);
    }
    close(library);
    close(ends[1]);
    prototype->orders = ends[0];
    prototype->running = true;
    if (prototype->pidfd < 0)
        prototype_stop(prototype);
    return prototype->running;
}

void prototype_stop(struct prototype *prototype)
{
    if (!prototype->running)
        return;
    if (prototype->pidfd >= 0)
        spawn_end(prototype->pidfd, NULL);
    close(prototype->orders);
    close(prototype->messages);
    prototype->running = false;
}

/* The prototype's answer; 0 if it gives none, and has been stopped. */
static pid_t order(struct prototype *prototype, const int given[SPAWN_DESCRIPTORS],
                   struct error *err)
{
    struct spawn_restraints restraints = *spawner_restraints(prototype->spawner);
    struct iovec parts[] = {
        {&restraints, sizeof restraints},
        {restraints.filter.filter, restraints.filter.len * sizeof(struct sock_filter)}};
    int descriptors[ORDER_DESCRIPTORS] = {[ORDER_RULESET] = restraints.ruleset};
    char complaint[200] = ""; /* of the loader */
    pid_t answer;

    memcpy(descriptors, given, SPAWN_DESCRIPTORS * sizeof *given);
    if (passing_send(prototype->orders, parts, COUNT_OF(parts), descriptors,
                     COUNT_OF(descriptors)) &&
        TEMP_FAILURE_RETRY(read(prototype->orders, &answer, sizeof answer)) == sizeof answer)
        return answer;
    const bool complained = pread(prototype->messages, complaint, sizeof complaint - 1, 0) > 0;

    error_set(err, ERROR_INTERNAL, "cannot start %s: %s", prototype->argv[0],
              complained ? complaint : "it ended at once");
    prototype_stop(prototype);
    return 0;
}

/* False if the copy has ended, or is about to. */
static bool is_confined(const struct prototype *prototype, int pidfd, int input, struct error *err)
{
    struct pollfd news[] = {{input, POLLIN, 0}, {pidfd, POLLIN, 0}};
    struct copy_report report;

    TEMP_FAILURE_RETRY(poll(news, COUNT_OF(news), -1));
    if (recv(input, &report, sizeof report, MSG_DONTWAIT) != sizeof report)
        report = (struct copy_report){ESRCH, "its report"};
    return !*report.failed_step ||
           spawn_refuse(prototype->argv[0], report.failed_step, report.failure, err);
}

int prototype_copy(struct prototype *prototype, const int descriptors[SPAWN_DESCRIPTORS], int input,
                   struct error *err)
{
    const pid_t copy =
        prototype->running || start(prototype, err) ? order(prototype, descriptors, err) : 0;

    if (copy < 0)
        spawn_refuse(prototype->argv[0], "clone", -copy, err);
    if (copy <= 0)
        return -1;
    /* It is our child, so the number stays its own until we have waited for it. */
    const int pidfd = pidfd_open(copy, 0);

    if (pidfd < 0) {
        error_system(err, "watch a process");
        kill(copy, SIGKILL);
        waitpid(copy, NULL, 0);
    } else if (!is_confined(prototype, pidfd, input, err)) {
        spawn_end(pidfd, NULL);
        return -1;
    }
    return pidfd;
}
