/* How far a snippet can walk through memory before its lines leave L1D. Pure. */
#pragma once

#include "daemon/measure/flow.h"

/* The new pages that repetitions after the first may touch. A page has one line in each set, so as
 * many pages as there are ways always fit; a walk with long strides leaves room for more. */
uint32_t walk_page_budget(const struct flow *flow, uint32_t free_ways);
