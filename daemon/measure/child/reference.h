/* The chains, timed by the child's meter. */
#pragma once

#include "daemon/measure/chains.h"

/* Learns the cost of timing. While group 0 counts. */
void reference_set_up(void);

struct reference reference_measure(void);

/* For choosing a pass's length. */
float reference_cycles_per_tick(void);
