/* Preloaded into a daemon, it fails the calls that write or sync a database, as the file that
 * DISK_SWITCH names says. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/disk.h"

enum { ONE_CALL_IN = 8 }; /* that fails at random */

static const _Atomic enum disk_failure *present_failure;

__attribute__((constructor)) static void map_switch(void)
{
    const char *const path = getenv(DISK_SWITCH);
    const int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;

    present_failure = mmap(NULL, sizeof *present_failure, PROT_READ, MAP_SHARED, fd, 0);
    if (present_failure == MAP_FAILED)
        abort();
    close(fd);
}

static bool fails(enum disk_failure kind)
{
    static _Thread_local unsigned seed = 1;
    const enum disk_failure failure = *present_failure;

    if (failure != kind && (failure != DISK_FAILS_AT_RANDOM || rand_r(&seed) % ONE_CALL_IN))
        return false;
    errno = EIO;
    return true;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's are reserved
ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset)
{
    return fails(DISK_FAILS_WRITES) ? -1 : syscall(SYS_pwrite64, fd, data, size, offset);
}

int fsync(int fd)
{
    return fails(DISK_FAILS_SYNCS) ? -1 : (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fd)
{
    return fails(DISK_FAILS_SYNCS) ? -1 : (int)syscall(SYS_fdatasync, fd);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
