/* Summaries of samples. Pure, and needs no C library. */
#pragma once

#include <stdint.h>

#include "proto/job.h"

struct estimate {
    float value, low, high;
};

void statistics_sort(float *values, uint32_t count);

/* The rest take at least one value, sorted. */

float statistics_quantile(const float *sorted, uint32_t count, float fraction);

/* The mean of the middle half: resists outliers, and sees between the steps of a coarse clock. */
float statistics_middle_mean(const float *sorted, uint32_t count);

/* With a 95% interval; that of the minimum reaches up to the lower quartile. */
struct estimate statistics_estimate(const float *sorted, uint32_t count,
                                    enum job_aggregate aggregate);
