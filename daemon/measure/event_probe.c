#include "daemon/measure/event_probe.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { WORK_TURNS = 100000 };

int event_probe_open(const struct perf_event_attr *attr, int32_t cpu)
{
    struct perf_event_attr stopped = *attr;

    stopped.disabled = 1;
    stopped.pinned = 1;
    return (int)syscall(SYS_perf_event_open, &stopped, 0, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

bool event_probe_advances(const struct perf_event_attr *attr, int32_t cpu)
{
    const int fd = event_probe_open(attr, cpu);
    uint64_t count = 0;

    if (fd < 0)
        return false;
    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
    for (uint32_t turn = 0; turn < WORK_TURNS; turn++)
        __asm__ volatile("");
    const bool was_read = read(fd, &count, sizeof count) == sizeof count;
    close(fd);
    return was_read && count > 0;
}

int event_probe_paranoia(void)
{
    FILE *const file = fopen("/proc/sys/kernel/perf_event_paranoid", "re");
    char line[16];

    if (!file)
        return 0;
    const int level = fgets(line, sizeof line, file) ? (int)strtol(line, NULL, 10) : 0;
    fclose(file);
    return level;
}

void event_probe_explain(int error, int paranoia, char reason[REASON_SIZE])
{
    const bool denied = error == EACCES || error == EPERM;

    if (denied && paranoia > EVENT_PROBE_HIGHEST_PARANOIA)
        snprintf(reason, REASON_SIZE,
                 "kernel.perf_event_paranoid is %d, which forbids counting; as root, run "
                 "`sysctl kernel.perf_event_paranoid=2` and restart the daemon",
                 paranoia);
    else if (denied || error == ENOSYS)
        snprintf(reason, REASON_SIZE,
                 "perf_event_open is blocked (%s); allow it in the container's or the service's "
                 "system call filter",
                 strerror(error));
    else
        snprintf(reason, REASON_SIZE, "the kernel does not offer this event on this CPU (%s)",
                 strerror(error));
}
