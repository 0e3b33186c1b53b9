#include "tests/support/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "tests/support/require.h"

#define ROOMY "size=2g"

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

static _Atomic enum disk_failure *present_failure;

static void preload(void)
{
    setenv("LD_PRELOAD", BUILD_DIR "/failing_disk.so", 1);
    setenv("ASAN_OPTIONS", "verify_asan_link_order=0", 0);
}

void disk_intercept(struct daemon *daemon)
{
    char path[DAEMON_PATH_SIZE];

    daemon_write_file(daemon, "switch", "", path);
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    REQUIRE(ftruncate(fd, sizeof *present_failure) == 0, "cannot write %s", path);
    present_failure =
        mmap(NULL, sizeof *present_failure, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    REQUIRE(present_failure != MAP_FAILED, "cannot map %s", path);
    close(fd);
    setenv(DISK_SWITCH, path, 1);
    daemon->before_exec = preload;
}

void disk_set_failure(enum disk_failure failure)
{
    *present_failure = failure;
}
