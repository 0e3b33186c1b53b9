#include "daemon/history/pairing.h"

#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"

/* How many of a job's fields must agree, in the order of by_fields. */
enum likeness { SAME_NAME = 1, SAME_WORK = 3, SAME_BENCHMARK = 5 };

struct candidate {
    const struct stored_job *job;
    bool prefers_done;
};

struct side {
    struct candidate *candidates;
    size_t count;
};

static int by_fields(const struct stored_job *a, const struct stored_job *b, enum likeness fields)
{
    const char *const pairs[SAME_BENCHMARK][2] = {{a->name, b->name},
                                                  {a->mode, b->mode},
                                                  {a->inputs, b->inputs},
                                                  {a->cpu_model, b->cpu_model},
                                                  {a->core_type, b->core_type}};
    int order = 0;

    for (size_t i = 0; i < fields && !order; i++)
        order = strcmp(pairs[i][0], pairs[i][1]);
    return order;
}

static int by_benchmark_then_merit(const void *a, const void *b)
{
    const struct candidate *const first = a, *const second = b;
    const int order = by_fields(first->job, second->job, SAME_BENCHMARK);
    const int done = (second->job->state == STATE_DONE) - (first->job->state == STATE_DONE);

    if (order)
        return order;
    if (first->prefers_done && done)
        return done;
    return (second->job->ended > first->job->ended) - (second->job->ended < first->job->ended);
}

static struct side choose_jobs(const struct stored_jobs *jobs, bool prefers_done)
{
    struct side side = {.candidates = calloc(jobs->count + 1, sizeof *side.candidates)};

    if (!side.candidates)
        return side;
    for (size_t i = 0; i < jobs->count; i++)
        side.candidates[i] = (struct candidate){&jobs->items[i], prefers_done};
    qsort(side.candidates, jobs->count, sizeof *side.candidates, by_benchmark_then_merit);
    for (size_t i = 0; i < jobs->count; i++)
        if (!side.count ||
            by_fields(side.candidates[side.count - 1].job, side.candidates[i].job, SAME_BENCHMARK))
            side.candidates[side.count++] = side.candidates[i];
    return side;
}

/* Walks both sides in order, takes out the jobs that agree, and returns the number of pairs. */
static size_t take_matches(struct side *base, struct side *head, enum likeness fields,
                           struct pair *out)
{
    size_t found = 0, at_base = 0, at_head = 0;

    while (at_base < base->count || at_head < head->count) {
        const int order =
            at_base == base->count ? 1
            : at_head == head->count
                ? -1
                : by_fields(base->candidates[at_base].job, head->candidates[at_head].job, fields);

        if (order == 0)
            out[found++] =
                (struct pair){base->candidates[at_base].job, head->candidates[at_head].job};
        else if (order < 0)
            base->candidates[at_base - found] = base->candidates[at_base];
        else
            head->candidates[at_head - found] = head->candidates[at_head];
        at_base += order <= 0;
        at_head += order >= 0;
    }
    base->count -= found;
    head->count -= found;
    return found;
}

static int by_benchmark(const void *a, const void *b)
{
    const struct pair *const first = a, *const second = b;

    return by_fields(first->head ? first->head : first->base,
                     second->head ? second->head : second->base, SAME_BENCHMARK);
}

struct pair *pairing_match(const struct stored_jobs *base, const struct stored_jobs *head,
                           size_t *count)
{
    static const enum likeness rounds[] = {SAME_BENCHMARK, SAME_WORK, SAME_NAME};
    struct side bases = choose_jobs(base, true), heads = choose_jobs(head, false);
    struct pair *const pairs = bases.candidates && heads.candidates
                                   ? calloc(bases.count + heads.count + 1, sizeof *pairs)
                                   : NULL;

    *count = 0;
    if (pairs) {
        for (size_t i = 0; i < COUNT_OF(rounds); i++)
            *count += take_matches(&bases, &heads, rounds[i], pairs + *count);
        for (size_t i = 0; i < bases.count; i++)
            pairs[(*count)++].base = bases.candidates[i].job;
        for (size_t i = 0; i < heads.count; i++)
            pairs[(*count)++].head = heads.candidates[i].job;
        qsort(pairs, *count, sizeof *pairs, by_benchmark);
    }
    free(bases.candidates);
    free(heads.candidates);
    return pairs;
}
