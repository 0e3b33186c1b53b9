/* When two values count as the same: a tolerance is a fraction of the smaller one, or of 1 if that
 * is less. */
#pragma once

#include <math.h>
#include <stdbool.h>

#define TOLERANCE_DEFAULT 0.02

/* 1, and room for rounding. */
#define TOLERANCE_STEP 1.000001

/* The value's place on a scale where the tolerance is everywhere one step long. */
static inline double tolerance_scale(double value, double tolerance)
{
    const double size = fabs(value);

    return copysign(size <= 1 ? size / tolerance : 1 / tolerance + log(size) / log1p(tolerance),
                    value);
}

static inline bool tolerance_allows(double a, double b, double tolerance)
{
    return fabs(tolerance_scale(a, tolerance) - tolerance_scale(b, tolerance)) <= TOLERANCE_STEP;
}
