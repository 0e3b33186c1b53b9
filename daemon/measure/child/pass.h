/* One timed run of one body, from the starting state. */
#pragma once

#include "daemon/measure/report.h"

/* Maps the code's pages. Before confinement. */
void pass_set_up(int shared_fd);

void pass_use_start(const struct general_state *start);

/* Writes the code again if its copies or their placement change. */
void pass_use_shape(const struct shape *shape);

/* Restores registers and memory, runs init, and times the body into meter_elapsed. After a fault
 * returns false, and pass_fault describes it. */
bool pass_run(enum body_kind kind);

/* As pass_run for the long body, but reads no clock, and keeps the registers. */
bool pass_run_untimed(struct final_state *out);

/* Ends the child at a fault. */
void pass_run_or_fail(enum body_kind kind);

extern struct fault pass_fault;

/* Fills in the place, offset and repetition of the fault's rip. */
void pass_locate(struct fault *fault);

/* Whether other starting values, or fewer repetitions, may avoid it. */
bool pass_is_avoidable(const struct fault *fault);
