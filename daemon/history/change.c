#include "daemon/history/change.h"

#include <math.h>
#include <stdlib.h>

/* Two stable runs of one block differ by over 1% three times in 100, and by over 2% five times in
 * 1,000. Student's t with three degrees of freedom has those tails, at this scale for each run. */
#define STABLE_SCALE 0.002
#define T3_95 3.182
#define T3_DEVIATION 1.732
/* Below this many cycles, the noise no longer shrinks with the value. */
#define NOISE_FLOOR_CYCLES 0.25
/* Values that are not stable scatter by several percent, whatever their own interval says. */
#define UNSTABLE_SCALE 0.03
/* What `stable` promises of a value near zero. */
#define RESOLUTION_CYCLES 0.02
#define ROUNDS_MISS_RATE 0.01

static int by_value(const void *a, const void *b)
{
    const double first = *(const double *)a, second = *(const double *)b;

    return (first > second) - (first < second);
}

double change_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static double as_base(double value)
{
    return fmax(value, CHANGE_SMALLEST_BASE);
}

double change_of(double base, double head)
{
    return (head - base) / as_base(base);
}

/* fmax passes over the NAN of an absent interval. */
static double scale_of(const struct reading *reading)
{
    const double size = as_base(reading->value);
    const double own = (reading->high - reading->low) / 2 / size;

    if (reading->exact)
        return 0;
    if (!reading->stable)
        return fmax(own / 2, UNSTABLE_SCALE);
    return fmax(own / T3_95, STABLE_SCALE * fmax(size, NOISE_FLOOR_CYCLES) / size);
}

double change_noise(const struct reading *reading)
{
    return T3_DEVIATION * scale_of(reading);
}

/* Of |T| > t. */
static double t3_chance(double t)
{
    const double x = t / sqrt(3);

    return fmax(M_2_PI * (atan(1 / x) - x / (1 + x * x)), 0);
}

struct change change_from_readings(const struct reading *base, const struct reading *head)
{
    const double scale = hypot(scale_of(base), scale_of(head));
    const double estimate = change_of(base->value, head->value);
    const double ratio = as_base(head->value) / as_base(base->value);
    const double reach = 1 + T3_95 * scale;
    const double gap = fabs(head->value - base->value) / as_base(fmin(base->value, head->value));

    return (struct change){.estimate = estimate,
                           .low = estimate - ratio * (1 - 1 / reach),
                           .high = estimate + ratio * (reach - 1),
                           .chance = gap == 0     ? 1
                                     : scale == 0 ? 0
                                                  : t3_chance(gap / scale)};
}

/* That at most `most` of `count` fair coins show one given face, or at most that many the other. */
static double sign_chance(size_t most, size_t count)
{
    double term = ldexp(1, -(int)count), sum = term;

    for (size_t i = 1; i <= most; i++) {
        term *= (double)(count - i + 1) / (double)i;
        sum += term;
    }
    return fmin(2 * sum, 1);
}

struct change change_from_rounds(double *changes, size_t count)
{
    const double median = change_median(changes, count);
    size_t outside = 0, against = 0;

    while (sign_chance(outside + 1, count) <= ROUNDS_MISS_RATE)
        outside++;
    for (size_t i = 0; i < count; i++)
        against += changes[i] * median <= 0;
    return (struct change){.estimate = median,
                           .low = changes[outside],
                           .high = changes[count - 1 - outside],
                           .chance = sign_chance(against, count)};
}

double change_margin(double base, double threshold, double absolute)
{
    const double resolution = base < CHANGE_SMALLEST_BASE ? RESOLUTION_CYCLES : 0;

    return fmax(threshold, fmax(absolute, resolution) / as_base(base));
}

enum change_verdict change_judge(const struct change *change, double margin, double cutoff)
{
    if (change->low >= -margin && change->high <= margin)
        return CHANGE_SAME;
    if (change->chance <= cutoff && change->low > margin)
        return CHANGE_SLOWER;
    if (change->chance <= cutoff && change->high < -margin)
        return CHANGE_FASTER;
    return CHANGE_UNDECIDED;
}

double change_cutoff(double *chances, size_t count, double rate)
{
    qsort(chances, count, sizeof *chances, by_value);
    for (size_t rank = count; rank > 0; rank--)
        if (chances[rank - 1] <= rate * (double)rank / (double)count)
            return chances[rank - 1];
    return 0;
}
