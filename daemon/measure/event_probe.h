/* Finds out whether the kernel counts an event, and says why not. Safe from any thread. */
#pragma once

#include "daemon/measure/events.h"

#define EVENT_PROBE_NO_PMU "this machine has no PMU"

/* Of kernel.perf_event_paranoid. Above it, a process without privileges may count nothing. */
enum { EVENT_PROBE_HIGHEST_PARANOIA = 2 };

/* Opens the event, stopped, for the calling thread on cpu. A descriptor, or -1 and errno. */
int event_probe_open(const struct perf_event_attr *attr, int32_t cpu);

/* Whether the event keeps up with a loop of the calling thread, which must run on cpu.
 * A hypervisor may accept an event and then not count it. */
bool event_probe_advances(const struct perf_event_attr *attr, int32_t cpu);

/* How many events may count at once: at least 1, and EVENTS_MAX_GROUP unless the kernel schedules
 * a group of the leader and copies of the member in which one does not advance. A guest is offered
 * even the counters that its host is using, and those then stand still. */
uint32_t event_probe_group_limit(const struct perf_event_attr *leader,
                                 const struct perf_event_attr *member, int32_t cpu);

/* kernel.perf_event_paranoid; 0 if it cannot be read. */
int event_probe_paranoia(void);

/* Puts the errno of a failed open into words, with the cure. */
void event_probe_explain(int error, int paranoia, char reason[REASON_SIZE]);
