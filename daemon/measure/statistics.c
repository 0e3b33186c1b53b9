#include "daemon/measure/statistics.h"

#include "proto/macros.h"

#define Z_95 1.96F
#define NOTCH                                                                                      \
    1.57F /* of a box plot: a median's reach, in interquartile ranges over the count's root */

static void sift_down(float *heap, uint32_t root, uint32_t count)
{
    const float value = heap[root];

    for (uint32_t child = 2 * root + 1; child < count; child = 2 * root + 1) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (heap[child] <= value)
            break;
        heap[root] = heap[child];
        root = child;
    }
    heap[root] = value;
}

/* A heap sort, since the child has no qsort. */
void statistics_sort(float *values, uint32_t count)
{
    for (uint32_t root = count / 2; root-- > 0;)
        sift_down(values, root, count);
    for (uint32_t end = count; end-- > 1;) {
        const float largest = values[0];
        values[0] = values[end];
        values[end] = largest;
        sift_down(values, 0, end);
    }
}

float statistics_quantile(const float *sorted, uint32_t count, float fraction)
{
    const float position = fraction * (float)(count - 1);
    const uint32_t below = (uint32_t)position, above = MIN_OF(below + 1, count - 1);

    return sorted[below] + (sorted[above] - sorted[below]) * (position - (float)below);
}

static float mean_of(const float *values, uint32_t count)
{
    double sum = 0;

    for (uint32_t i = 0; i < count; i++)
        sum += values[i];
    return (float)(sum / count);
}

float statistics_middle_mean(const float *sorted, uint32_t count)
{
    return mean_of(sorted + count / 4, count - count / 4 * 2);
}

/* Between order statistics, so it assumes nothing about the distribution. Those come close together
 * by chance, which a sampler that stops early would seize on, so the quartiles set a floor. */
static struct estimate estimate_median(const float *sorted, uint32_t count)
{
    const float reach = Z_95 / 2 * __builtin_sqrtf((float)count) / (float)MAX_OF(count - 1, 1);
    const float outside = MAX_OF(0.5F - reach, 0);

    const float median = statistics_quantile(sorted, count, 0.5F);
    const float lower = median - statistics_quantile(sorted, count, 0.25F);
    const float upper = statistics_quantile(sorted, count, 0.75F) - median;
    const float notch = MIN_OF(2 * NOTCH / __builtin_sqrtf((float)count), 1);

    return (struct estimate){
        median, MIN_OF(statistics_quantile(sorted, count, outside), median - notch * lower),
        MAX_OF(statistics_quantile(sorted, count, 1 - outside), median + notch * upper)};
}

static struct estimate estimate_mean(const float *values, uint32_t count)
{
    const float mean = mean_of(values, count);
    double squares = 0;

    if (count < 2)
        return (struct estimate){mean, mean, mean};
    for (uint32_t i = 0; i < count; i++)
        squares += ((double)values[i] - mean) * ((double)values[i] - mean);

    /* Student's t, by the first terms of its series in 1 / freedom. */
    const float freedom = (float)(count - 1);
    const float t = Z_95 + (2.37F + (2.82F + 5.55F / freedom) / freedom) / freedom;
    const float reach = t * __builtin_sqrtf((float)(squares / freedom / count));
    return (struct estimate){mean, mean - reach, mean + reach};
}

struct estimate statistics_estimate(const float *sorted, uint32_t count,
                                    enum job_aggregate aggregate)
{
    if (aggregate == AGGREGATE_MIN)
        return (struct estimate){sorted[0], sorted[0], statistics_quantile(sorted, count, 0.25F)};
    return aggregate == AGGREGATE_MEAN ? estimate_mean(sorted, count)
                                       : estimate_median(sorted, count);
}
