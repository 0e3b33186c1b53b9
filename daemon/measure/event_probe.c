#include "daemon/measure/event_probe.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proto/macros.h"

/* A turn has a branch, and takes half a cycle or a tenth of a nanosecond at the least. */
enum { WORK_TURNS = 100000, LEAST_COUNT = WORK_TURNS / 20 };

enum progress { NOT_SCHEDULED, STANDS_STILL, ADVANCES };

static int open_in_group(const struct perf_event_attr *attr, int32_t cpu, int leader)
{
    struct perf_event_attr grouped = *attr;

    grouped.disabled = grouped.pinned = leader < 0;
    grouped.read_format = PERF_FORMAT_GROUP;
    return (int)syscall(SYS_perf_event_open, &grouped, 0, cpu, leader, PERF_FLAG_FD_CLOEXEC);
}

int event_probe_open(const struct perf_event_attr *attr, int32_t cpu)
{
    return open_in_group(attr, cpu, -1);
}

/* Of the group's slowest event. */
static enum progress run_group(int leader)
{
    struct {
        uint64_t size, counts[1 + EVENTS_MAX_GROUP];
    } values;

    ioctl(leader, PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP);
    ioctl(leader, PERF_EVENT_IOC_ENABLE, 0);
    for (uint32_t turn = 0; turn < WORK_TURNS; turn++)
        __asm__ volatile("");
    const bool was_read = read(leader, &values, sizeof values) > 0;
    ioctl(leader, PERF_EVENT_IOC_DISABLE, 0);
    if (!was_read)
        return NOT_SCHEDULED;
    for (uint64_t i = 0; i < values.size; i++)
        if (values.counts[i] < LEAST_COUNT)
            return STANDS_STILL;
    return ADVANCES;
}

bool event_probe_advances(const struct perf_event_attr *attr, int32_t cpu)
{
    const int fd = event_probe_open(attr, cpu);

    if (fd < 0)
        return false;
    const bool advances = run_group(fd) == ADVANCES;
    close(fd);
    return advances;
}

uint32_t event_probe_group_limit(const struct perf_event_attr *leader,
                                 const struct perf_event_attr *member, int32_t cpu)
{
    int fds[1 + EVENTS_MAX_GROUP];
    enum progress progress = ADVANCES;
    uint32_t size = 0;

    while (progress == ADVANCES && size < COUNT_OF(fds)) {
        fds[size] = size ? open_in_group(member, cpu, fds[0]) : event_probe_open(leader, cpu);
        if (fds[size] < 0)
            break;
        size++;
        progress = run_group(fds[0]);
    }
    for (uint32_t i = 0; i < size; i++)
        close(fds[i]);
    /* The leader may have had a fixed counter, which no other event can use. */
    return progress == STANDS_STILL ? MAX_OF(size, 3) - 2 : EVENTS_MAX_GROUP;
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
