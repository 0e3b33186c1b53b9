/* The TSC and the plan's perf events, which are split into groups that each fit the PMU. One group
 * counts at a time, pinned, so nothing is multiplexed or scaled. */
#pragma once

#include "daemon/measure/report.h"

enum { MAX_GROUP_SIZE = 8 };

struct meter_group {
    uint32_t size;
    uint16_t events[MAX_GROUP_SIZE]; /* indexes into the plan's events */
};

struct meter_reading {
    uint64_t ticks;
    uint64_t counts[MAX_GROUP_SIZE]; /* of the counting group */
};

/* Opens the events, and notes in the report those that cannot be counted. Before confinement. */
void meter_set_up(void);

/* Group 0 is the one that counts while the snippet is timed: the cycle counter and the validation
 * events that fit beside it. It is empty when the clock is the TSC. */
uint32_t meter_group_count(void);

const struct meter_group *meter_start_group(uint32_t index);

/* Stops the counting group. False if it lost the PMU at any time, which voids its counts. */
bool meter_stop_group(void);

/* Whether the counting group has lost the PMU. Its counts mean nothing from then on. */
bool meter_is_lost(void);

/* Empties group 0, which must be stopped, so that the clock is the TSC. */
void meter_give_up_cycles(void);

/* Neither touches a vector register. */
void meter_begin(void);
void meter_end(void);

/* From the last meter_begin to the last meter_end. */
extern struct meter_reading meter_elapsed;

/* Whether the clock is the cycle counter, and how far the clock went in meter_elapsed. Both are for
 * the time that group 0 counts. */
bool meter_counts_cycles(void);
uint64_t meter_elapsed_clock(void);
