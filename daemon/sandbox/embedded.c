#include "daemon/sandbox/embedded.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MFD_EXEC_FLAG = 0x10 };

int embedded_open(const char *name, const void *program, size_t size)
{
    const unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;

    int fd = memfd_create(name, flags | MFD_EXEC_FLAG);
    if (fd < 0 && errno == EINVAL) /* the flag came with Linux 6.3 */
        fd = memfd_create(name, flags);
    if (fd >= 0 && (write(fd, program, size) != (ssize_t)size ||
                    fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK))) {
        close(fd);
        return -1;
    }
    return fd;
}
