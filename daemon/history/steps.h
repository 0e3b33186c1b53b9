/* The places where a series moves to another level. Pure, and the same on every call. */
#pragma once

#include "daemon/history/change.h"

struct step {
    size_t index;         /* of the first reading at the new level */
    double before, after; /* the medians of the two levels */
};

/* Finds the steps that stand out from the noise and exceed threshold, in order. out has room for
 * count of them. A lone reading between two equal levels is no step; a lone one at either end is.
 * False when out of memory. */
bool steps_find(const struct reading *readings, size_t count, double threshold, struct step *out,
                size_t *found);
