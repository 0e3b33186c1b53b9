#include "tests/support/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <seccomp.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "proto/macros.h"
#include "tests/support/require.h"

#define ROOMY "size=2g"

enum { ONE_CALL_IN = 8 }; /* that fails at random */

static bool write_text(const char *path, const char *text)
{
    const int fd = open(path, O_WRONLY | O_CLOEXEC);
    const bool written = write(fd, text, strlen(text)) > 0;

    close(fd);
    return written;
}

static bool enter_namespaces(void)
{
    char user[32], group[32];

    snprintf(user, sizeof user, "%1$u %1$u 1", geteuid());
    snprintf(group, sizeof group, "%1$u %1$u 1", getegid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
           write_text("/proc/self/setgroups", "deny") && write_text("/proc/self/uid_map", user) &&
           write_text("/proc/self/gid_map", group);
}

static const char *mount_point(const struct daemon *daemon)
{
    static char path[DAEMON_PATH_SIZE - sizeof "/snipbench.db"];

    snprintf(path, sizeof path, "%s/disk", daemon->directory);
    return path;
}

bool disk_mount(struct daemon *daemon)
{
    const char *const path = mount_point(daemon);

    snprintf(daemon->database, sizeof daemon->database, "%s/snipbench.db", path);
    return enter_namespaces() && mkdir(path, 0700) == 0 &&
           mount("tmpfs", path, "tmpfs", 0, ROOMY) == 0;
}

void disk_set_full(const struct daemon *daemon, bool full)
{
    const char *const path = mount_point(daemon);
    char size[32] = ROOMY;
    struct statvfs usage;
    int status = 0;

    /* The daemon may write more meanwhile. */
    do {
        REQUIRE(statvfs(path, &usage) == 0, "cannot look at %s", path);
        if (full)
            snprintf(size, sizeof size, "nr_blocks=%lu", usage.f_blocks - usage.f_bfree);
        status = mount(NULL, path, NULL, MS_REMOUNT, size);
    } while (status && errno == EINVAL && full);
    REQUIRE(status == 0, "cannot resize %s: %s", path, strerror(errno));
}

void disk_unmount(const struct daemon *daemon)
{
    REQUIRE(umount2(mount_point(daemon), MNT_DETACH) == 0, "cannot unmount: %s", strerror(errno));
}

static _Atomic enum disk_failure present_failure;
static sem_t filter_loaded;
static int calls_fd = -1;

static bool should_fail(int call, unsigned *seed)
{
    const enum disk_failure failure = present_failure;

    switch (failure) {
    case DISK_FAILS_WRITES:
        return call == SCMP_SYS(pwrite64);
    case DISK_FAILS_SYNCS:
        return call != SCMP_SYS(pwrite64);
    case DISK_FAILS_AT_RANDOM:
        return rand_r(seed) % ONE_CALL_IN == 0;
    default:
        return false;
    }
}

static void *answer_calls(void *unused)
{
    struct seccomp_notif *call = NULL;
    struct seccomp_notif_resp *answer = NULL;
    unsigned seed = 1;

    sem_wait(&filter_loaded);
    if (calls_fd < 0 || seccomp_notify_alloc(&call, &answer) != 0)
        return unused;
    for (;;) {
        memset(call, 0, sizeof *call);
        /* Both fail if the caller has been killed. */
        if (seccomp_notify_receive(calls_fd, call) != 0)
            continue;
        const bool fails = should_fail(call->data.nr, &seed);
        *answer =
            (struct seccomp_notif_resp){.id = call->id,
                                        .error = fails ? -EIO : 0,
                                        .flags = fails ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        seccomp_notify_respond(calls_fd, answer);
    }
}

bool disk_intercept(void)
{
    const int calls[] = {SCMP_SYS(pwrite64), SCMP_SYS(fsync), SCMP_SYS(fdatasync)};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    pthread_t thread;

    /* First, so that the filter does not apply to it. */
    sem_init(&filter_loaded, 0, 0);
    REQUIRE(pthread_create(&thread, NULL, answer_calls, NULL) == 0, "cannot start a thread");
    pthread_detach(thread);
    /* Calls of the other ABIs are for the sandbox to judge. */
    seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        seccomp_rule_add(filter, SCMP_ACT_NOTIFY, calls[i], 0);
    if (seccomp_load(filter) == 0)
        calls_fd = seccomp_notify_fd(filter);
    seccomp_release(filter);
    sem_post(&filter_loaded);
    return calls_fd >= 0;
}

void disk_set_failure(enum disk_failure failure)
{
    present_failure = failure;
}
