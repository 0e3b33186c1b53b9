#include "daemon/sandbox/spawn_rules.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/landlock.h>
#include <seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/sandbox/spawn.h"
#include "proto/macros.h"

enum {
    READ = LANDLOCK_ACCESS_FS_READ_FILE,
    RUN = READ | LANDLOCK_ACCESS_FS_EXECUTE,
    /* Every right of ABI 1. Of the later ones, moving files is denied unless granted, and the
     * seccomp filter stops truncation, ioctl, sockets and signals. */
    ALL_RIGHTS = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1,
};

static bool allow_path(int ruleset, const char *path, uint64_t rights)
{
    const struct landlock_path_beneath_attr rule = {rights, open(path, O_PATH | O_CLOEXEC)};
    if (rule.parent_fd < 0)
        return false;
    const bool ok = !syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);

    close(rule.parent_fd);
    return ok;
}

int spawn_rules_files(const char *program, bool on_disk, struct error *err)
{
    static const char *const libraries[] = {"/etc/ld.so.cache", "/lib/x86_64-linux-gnu",
                                            "/usr/lib/x86_64-linux-gnu", "/usr/lib64"};
    const struct landlock_ruleset_attr handled = {.handled_access_fs = ALL_RIGHTS};
    const int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);

    if (ruleset < 0) {
        error_set(err, ERROR_UNSUPPORTED,
                  "cannot confine %s without Landlock (%s); it needs Linux 5.13 with \"landlock\" "
                  "in /sys/kernel/security/lsm",
                  program, strerror(errno));
        return -1;
    }
    if ((on_disk && !allow_path(ruleset, program, RUN)) ||
        !allow_path(ruleset, "/lib64/ld-linux-x86-64.so.2", RUN)) {
        error_set(err, ERROR_UNSUPPORTED, "cannot use %s: %s", program, strerror(errno));
        close(ruleset);
        return -1;
    }
    /* No system has all of these. */
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        allow_path(ruleset, libraries[i], READ);
    return ruleset;
}

static bool allow_calls(scmp_filter_ctx filter)
{
    static const int always[] = {
        SCMP_SYS(read),
        SCMP_SYS(pread64),
        SCMP_SYS(write),
        SCMP_SYS(writev),
        SCMP_SYS(lseek),
        SCMP_SYS(fstat),
        SCMP_SYS(newfstatat),
        SCMP_SYS(mmap),
        SCMP_SYS(mprotect),
        SCMP_SYS(mremap),
        SCMP_SYS(munmap),
        SCMP_SYS(brk),
        SCMP_SYS(rt_sigaction),
        SCMP_SYS(rt_sigprocmask),
        SCMP_SYS(rt_sigreturn),
        SCMP_SYS(arch_prctl),
        SCMP_SYS(set_tid_address),
        SCMP_SYS(getrandom),
        SCMP_SYS(getrusage),
        SCMP_SYS(execve),
        SCMP_SYS(exit_group),
    };
    const struct {
        int call;
        struct scmp_arg_cmp condition;
    } limited[] = {
        /* Landlock before ABI 3 lets O_RDONLY | O_TRUNC empty a readable file, and none checks
         * the fourth access mode, which opens a device for neither reading nor writing. */
        {SCMP_SYS(openat), SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE | O_TRUNC, O_RDONLY)},
        {SCMP_SYS(openat), SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE, O_WRONLY)},
        {SCMP_SYS(openat), SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE, O_RDWR)},
        {SCMP_SYS(close), SCMP_A0(SCMP_CMP_GE, SPAWN_DESCRIPTORS)},
        {SCMP_SYS(prlimit64), SCMP_A2(SCMP_CMP_EQ, 0)},
    };
    bool ok = !seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);

    for (size_t i = 0; ok && i < COUNT_OF(always); i++)
        ok = !seccomp_rule_add(filter, SCMP_ACT_ALLOW, always[i], 0);
    for (size_t i = 0; ok && i < COUNT_OF(limited); i++)
        ok = !seccomp_rule_add(filter, SCMP_ACT_ALLOW, limited[i].call, 1, limited[i].condition);
    /* pthread_once aborts if this fails. With one thread, there is nobody to wake. */
    ok = ok && !seccomp_rule_add(filter, SCMP_ACT_ERRNO(0), SCMP_SYS(futex), 1,
                                 SCMP_A1(SCMP_CMP_EQ, FUTEX_WAKE_PRIVATE));
    /* Closing its input only seems to work, so that it makes no room for another file. */
    return ok && !seccomp_rule_add(filter, SCMP_ACT_ERRNO(0), SCMP_SYS(close), 1,
                                   SCMP_A0(SCMP_CMP_LT, SPAWN_DESCRIPTORS));
}

bool spawn_rules_calls(struct sock_fprog *out, struct error *err)
{
    /* Other calls fail and do not kill: the C library tries many that it can do without. */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    const int file = memfd_create("filter", MFD_CLOEXEC);
    const size_t room = BPF_MAXINSNS * sizeof *out->filter;
    ssize_t size = -1;

    out->filter = malloc(room);
    if (filter && file >= 0 && out->filter && allow_calls(filter) &&
        !seccomp_export_bpf(filter, file))
        size = pread(file, out->filter, room, 0);
    if (size > 0)
        out->len = (unsigned short)((size_t)size / sizeof *out->filter);
    else
        error_system(err, "compile a seccomp filter");
    if (file >= 0)
        close(file);
    seccomp_release(filter);
    return size > 0;
}
