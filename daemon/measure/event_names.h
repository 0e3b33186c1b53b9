/* Encodes event names for a given kind of core, without opening anything. The only user of
 * libpfm4. Safe from any thread. */
#pragma once

#include "daemon/measure/event_core.h"
#include "daemon/measure/events.h"

/* A user-mode counting event. Raw and generic events go to the core's own PMU. */
struct perf_event_attr event_attr(const struct event_core *core, enum perf_type_id type,
                                  uint64_t config);

/* Fills out; its reason is set if the name belongs to other CPUs only, or could not count truly.
 * An unknown name, or one that would count more than the job's user mode, is ERROR_UNSUPPORTED. */
bool event_names_encode(const struct event_core *core, const char *name, struct event *out,
                        struct error *err);

/* An object of the names worth trying on the core, each with its description. NULL when out of
 * memory. */
json_t *event_names_list(const struct event_core *core);
