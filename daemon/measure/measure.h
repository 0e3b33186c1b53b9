/* Measures snippets on one core. */
#pragma once

#include "daemon/measure/events.h"
#include "daemon/measure/snippet.h"
#include "daemon/sandbox/control.h"
#include "proto/result.h"

/* A worker core with its runner, its clock and what is known of its noise. Any number of threads
 * may use one at a time; their runs take turns. */
struct station;

/* What to count beside cycles. */
struct counter_request {
    const char *const *names;
    size_t count;
    bool uops;
};

/* Starts the runner and calibrates the core. On failure returns NULL and fills err. */
struct station *station_create(int32_t cpu, struct error *err);

/* Accepts NULL. No call on the station may be under way. */
void station_destroy(struct station *station);

int32_t station_cpu(const struct station *station);
enum result_clock station_clock(const struct station *station);

/* What this core can count; lives as long as the station. */
const struct events *station_events(const struct station *station);

/* Runs the snippet in the sandbox and fills out, whose first measurement is "cycles". The caller
 * zeroes out before, and frees it after, also on failure, when it holds the code alone. */
bool measure_snippet(struct station *station, const struct snippet *snippet,
                     const struct counter_request *counters, const struct run_control *control,
                     struct result *out, struct error *err);

struct decoder_time;

/* decoder_time_take on this core. */
bool measure_decoder(struct station *station, const struct bytes *code,
                     const struct job_controls *controls, const struct run_control *control,
                     struct decoder_time *out, struct error *err);
