/* Optimal partitioning by weighted least squares, with a penalty for each level. */
#include "daemon/history/steps.h"

#include <math.h>
#include <stdlib.h>

#include "proto/macros.h"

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

struct span {
    double low, high;
};

/* A place at which the last level may start. */
struct candidate {
    size_t start;
    double weight, mean, error; /* of the readings since */
    struct span leads;          /* at any other level, a later start costs less */
    struct span trails;         /* at these, an earlier one does */
};

struct search {
    const struct reading *readings;
    size_t count;
    double *scratch;
    struct prefix *prefixes;
    struct candidate *candidates;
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

/* Welford's update, in which the huge weights of exact values lose no precision. */
static void extend(struct candidate *candidate, const struct prefix *last)
{
    const double offset = last->level - candidate->mean, before = candidate->weight;

    candidate->weight += last->weight;
    const double share = last->weight / candidate->weight;
    candidate->mean += offset * share;
    candidate->error += offset * offset * before * share;
}

static double cost_of(const struct search *search, const struct candidate *candidate)
{
    return search->prefixes[candidate->start].cost + candidate->error;
}

/* The levels at which a candidate costs at most this much; empty if there are none. */
static struct span levels_within(const struct search *search, const struct candidate *candidate,
                                 double cost)
{
    const double slack = cost - cost_of(search, candidate);
    const double reach = slack < 0 ? -INFINITY : sqrt(slack / candidate->weight);

    return (struct span){candidate->mean - reach, candidate->mean + reach};
}

/* Further readings add the same to every candidate at a given level, so one that is the cheapest
 * at no level never will be. Few stay, even in a flat series. cost is that of a fresh start. */
static size_t drop_beaten(const struct search *search, size_t count, double cost)
{
    size_t kept = 0;

    for (struct candidate *each = search->candidates; each < search->candidates + count; each++) {
        const struct span within = levels_within(search, each, cost);
        const struct span leads = {MAX_OF(each->leads.low, within.low),
                                   MIN_OF(each->leads.high, within.high)};

        each->leads = leads;
        if (leads.low <= leads.high &&
            (leads.low < each->trails.low || leads.high > each->trails.high))
            search->candidates[kept++] = *each;
    }
    return kept;
}

static void partition(const struct search *search)
{
    const double penalty = 20 + 5 * log((double)search->count);
    struct span taken = {INFINITY, -INFINITY};
    size_t count = 0;

    for (size_t end = 1; end <= search->count; end++) {
        struct prefix *const whole = &search->prefixes[end];
        const struct candidate *best = search->candidates;

        search->candidates[count++] =
            (struct candidate){.start = end - 1, .leads = {-INFINITY, INFINITY}, .trails = taken};
        for (size_t i = 0; i < count; i++) {
            extend(&search->candidates[i], whole);
            if (cost_of(search, &search->candidates[i]) < cost_of(search, best))
                best = &search->candidates[i];
        }
        whole->cost = cost_of(search, best) + penalty;
        whole->last_start = best->start;
        taken = levels_within(search, best, whole->cost);
        count = drop_beaten(search, count, whole->cost);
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
                                  .prefixes = calloc(count + 1, sizeof *search.prefixes),
                                  .candidates =
                                      reallocarray(NULL, count + 1, sizeof *search.candidates)};
    const bool ok = search.scratch && search.prefixes && search.candidates;

    *found = 0;
    if (ok && count) {
        weigh(&search);
        partition(&search);
        *found = keep_large_steps(&search, threshold, out, list_steps(&search, out));
    }
    free(search.scratch);
    free(search.prefixes);
    free(search.candidates);
    return ok;
}
