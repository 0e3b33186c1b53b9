/* The perf events of one core, as perf_event_open takes them. */
#pragma once

#include <linux/perf_event.h>

#include "proto/error.h"
#include "proto/result.h"

struct event {
    char key[MEASUREMENT_KEY_SIZE]; /* its name in a result */
    char unavailable[REASON_SIZE];  /* why this core cannot count it, or "" */
    /* Size, type, config words and exclude bits; grouping and read format are left zero. */
    struct perf_event_attr attr;
};

enum { EVENTS_MAX_UOPS = 24, EVENTS_MAX_GROUP = 8 };

/* What one core can count, found by opening events on it. Safe from any thread. */
struct events;

/* A machine without a PMU is no failure. On failure returns NULL and fills err. */
struct events *events_create(int32_t cpu, struct error *err);

/* Accepts NULL. */
void events_destroy(struct events *events);

/* Core cycles in user mode. Unavailable means that the clock is the TSC. */
const struct event *events_cycles(const struct events *events);

/* The most events that may count at once, even if the kernel would schedule more. */
uint32_t events_group_limit(const struct events *events);

/* For counters below VALIDATION_HARDWARE_COUNT. */
const struct event *events_validation(const struct events *events, enum validation_counter counter);

/* A libpfm4 or raw name. An event that exists, but that this core cannot count, is no failure:
 * out says why. A name that no CPU knows is ERROR_UNSUPPORTED. */
bool events_resolve(const struct events *events, const char *name, struct event *out,
                    struct error *err);

/* The events of mode uops, the total (key "uops") first. ERROR_UNSUPPORTED says why not. */
bool events_uops(const struct events *events, struct event out[EVENTS_MAX_UOPS], size_t *count,
                 struct error *err);

/* The body of GET /v1/events. NULL when out of memory. */
json_t *events_list(const struct events *events);
