/* Trial runs that choose the starting values, and the shape in which to sample. */
#pragma once

#include <stdbool.h>

/* Leaves its choice in the report and in force. Ends the child if the snippet cannot run. */
void pilot_choose(void);

/* State that drifts has settled in a much longer pass, and has had less time in a shorter one.
 * Changes the shape to one of them; false if neither is possible. */
bool pilot_avoid_drift(void);
