/* Trial runs that choose the starting values, and the shape in which to sample. */
#pragma once

#include <stdbool.h>

/* Leaves its choice in the report and in force. Ends the child if the snippet cannot run. */
void pilot_choose(void);

/* Halves the repetitions of a pass. False if the job, or their small number, forbids it. */
bool pilot_shorten(void);
