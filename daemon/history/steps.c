/* Optimal partitioning by weighted least squares, with a penalty for each level. */
#include "daemon/history/steps.h"

#include <math.h>
#include <stdlib.h>

/* Of the median of |a - b|, for a and b from one normal distribution, to its deviation. */
#define MEDIAN_GAP_TO_DEVIATION 1.048
#define EXACT_NOISE 1e-6
/* With fewer readings, their gaps would take a step for noise. */
enum { READINGS_TO_LEARN_NOISE = 6 };

/* The first readings, up to some index. */
struct prefix {
    double level, weight; /* of the last of them */
    double cost;          /* of their best partition */
    size_t last_start;    /* of its last level */
};

struct search {
    const struct reading *readings;
    size_t count;
    double *scratch;
    struct prefix *prefixes;
};

/* A logarithm, but for values near zero and below it. */
static double level_of(double value)
{
    return asinh(2 * value / CHANGE_SMALLEST_BASE);
}

static double observed_noise(const struct search *search)
{
    if (search->count < READINGS_TO_LEARN_NOISE)
        return 0;
    for (size_t i = 1; i < search->count; i++)
        search->scratch[i - 1] =
            fabs(level_of(search->readings[i].value) - level_of(search->readings[i - 1].value));
    return MEDIAN_GAP_TO_DEVIATION * change_median(search->scratch, search->count - 1);
}

/* The middle one of a reading and its neighbours, which removes a spike and keeps a step. */
static const struct reading *smoothed(const struct search *search, size_t index)
{
    const struct reading *const own = &search->readings[index];

    if (index == 0 || index + 1 == search->count)
        return own;

    const bool rising = own[-1].value < own[1].value;
    const struct reading *const lower = rising ? own - 1 : own + 1;
    const struct reading *const upper = rising ? own + 1 : own - 1;
    return own->value < lower->value ? lower : own->value > upper->value ? upper : own;
}

static void weigh(const struct search *search)
{
    const double observed = observed_noise(search);

    for (size_t i = 0; i < search->count; i++) {
        const struct reading *const reading = smoothed(search, i);
        /* Below CHANGE_SMALLEST_BASE the level is twice as steep as the fraction. */
        const double slope = reading->value < CHANGE_SMALLEST_BASE ? 2 : 1;
        const double noise =
            reading->exact ? EXACT_NOISE : fmax(observed, slope * change_noise(reading));

        search->prefixes[i + 1].level = level_of(reading->value);
        search->prefixes[i + 1].weight = 1 / (noise * noise);
    }
}

/* The last level grows backwards, until its squared error alone costs more than the best. Offsets
 * are from its last reading, so that the huge weights of exact values lose no precision. */
static void partition(const struct search *search)
{
    const double penalty = 20 + 5 * log((double)search->count);

    for (size_t end = 1; end <= search->count; end++) {
        struct prefix *const whole = &search->prefixes[end];
        double best = INFINITY, weight = 0, sum = 0, squares = 0, error = 0;
        size_t best_start = 0;

        for (size_t start = end; error <= best && start-- > 0;) {
            const struct prefix *const before = &search->prefixes[start];
            const double offset = before[1].level - whole->level;

            weight += before[1].weight;
            sum += before[1].weight * offset;
            squares += before[1].weight * offset * offset;
            error = squares - sum * sum / weight;
            if (before->cost + error <= best) {
                best = before->cost + error;
                best_start = start;
            }
        }
        whole->cost = best + penalty;
        whole->last_start = best_start;
    }
}

static double median_of(const struct search *search, size_t start, size_t end)
{
    for (size_t i = start; i < end; i++)
        search->scratch[i - start] = search->readings[i].value;
    return change_median(search->scratch, end - start);
}

/* Each level is held against the first one after the last step, so a slow creep adds up to one. */
static size_t keep_large_steps(const struct search *search, double threshold, struct step *steps,
                               size_t count)
{
    double level = median_of(search, 0, count ? steps[0].index : search->count);
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        const size_t start = steps[i].index;
        const double after =
            median_of(search, start, i + 1 < count ? steps[i + 1].index : search->count);

        if (fabs(change_of(level, after)) > change_margin(level, threshold, 0)) {
            steps[kept++] = (struct step){start, level, after};
            level = after;
        }
    }
    return kept;
}

static size_t list_steps(const struct search *search, struct step *out)
{
    size_t count = 0;

    for (size_t at = search->count; (at = search->prefixes[at].last_start);)
        count++;
    for (size_t at = search->count, left = count; (at = search->prefixes[at].last_start);)
        out[--left].index = at;
    return count;
}

bool steps_find(const struct reading *readings, size_t count, double threshold, struct step *out,
                size_t *found)
{
    const struct search search = {.readings = readings,
                                  .count = count,
                                  .scratch = calloc(count + 1, sizeof *search.scratch),
                                  .prefixes = calloc(count + 1, sizeof *search.prefixes)};
    const bool ok = search.scratch && search.prefixes;

    *found = 0;
    if (ok && count) {
        weigh(&search);
        partition(&search);
        *found = keep_large_steps(&search, threshold, out, list_steps(&search, out));
    }
    free(search.scratch);
    free(search.prefixes);
    return ok;
}
