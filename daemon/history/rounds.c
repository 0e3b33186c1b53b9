#include "daemon/history/rounds.h"

#include <math.h>
#include <string.h>

#include "daemon/store/clock.h"
#include "proto/macros.h"

/* Of comparisons of unchanged code, the share that could raise an alarm with no threshold. It is
 * split evenly among the values and the looks. */
#define ALARM_RATE 0.01

enum {
    MOST_ROUNDS = 136,
    /* A slow benchmark gets no more rounds after this time, unless it seems to have changed. Then
     * it gets enough for an alarm in the largest comparison. */
    PATIENCE_US = 5000000,
    ROUNDS_FOR_ANY_ALARM = 40,
};

/* The numbers of rounds after which the items are judged. */
static const uint32_t looks[] = {8, 12, 18, 28, ROUNDS_FOR_ANY_ALARM, 60, 90, MOST_ROUNDS};

/* What the rounds have found for one item. */
struct track {
    double values[SIDE_HEAD + 1][MOST_ROUNDS];
    uint32_t stable[SIDE_HEAD + 1];
};

struct session {
    const struct round_runner *runner;
    struct item *items;
    size_t count;
    uint32_t rounds;
    struct track tracks[MOST_PAIR_ITEMS];
};

static double value_of(const struct result *result, const char *key)
{
    for (size_t i = 0; i < result->measurement_count; i++)
        if (!strcmp(result->measurements[i].key, key) && !result->measurements[i].unavailable[0])
            return result->measurements[i].per_snippet;
    return NAN;
}

/* A base that no longer runs must not pass either, since the head was never judged. */
static void close_failed(struct item *item, enum side_name side, const struct error *err)
{
    item_close(item, side == SIDE_HEAD ? VERDICT_FAILED : VERDICT_NOT_COMPARABLE,
               json_sprintf("measured again, %s failed with %s: %s",
                            side == SIDE_HEAD ? "head" : "base", error_code_name(err->code),
                            err->message));
}

static enum error_code run_side(struct session *session, enum side_name side)
{
    struct result result = {0};
    struct error err = {0};
    const bool ran = session->runner->run(session->runner->context, side, &result, &err);

    for (size_t i = 0; i < session->count; i++) {
        struct item *const item = &session->items[i];

        if (!item->open)
            continue;
        const double value = ran ? value_of(&result, item->key) : NAN;
        if (ran && !isfinite(value))
            error_set(&err, ERROR_UNSUPPORTED, "it gave no such value");
        if (!isfinite(value))
            close_failed(item, side, &err);
        session->tracks[i].values[side][session->rounds] = value;
        session->tracks[i].stable[side] += result.stable;
    }
    result_free(&result);
    return ran ? ERROR_NONE : err.code;
}

/* Each side goes first in every other round, so that order and drift cancel. */
static enum error_code run_until(struct session *session, uint32_t rounds)
{
    enum error_code code = ERROR_NONE;

    for (; !code && session->rounds < rounds; session->rounds++) {
        const bool head_first = session->rounds % 2;

        code = run_side(session, head_first ? SIDE_HEAD : SIDE_BASE);
        if (!code)
            code = run_side(session, head_first ? SIDE_BASE : SIDE_HEAD);
    }
    return code;
}

static struct item_side summarise(const struct track *track, enum side_name side, uint32_t rounds)
{
    double sorted[MOST_ROUNDS];

    memcpy(sorted, track->values[side], rounds * sizeof *sorted);
    return (struct item_side){change_median(sorted, rounds), 2 * track->stable[side] > rounds};
}

static void estimate(struct item *item, const struct track *track, uint32_t rounds)
{
    double changes[MOST_ROUNDS];

    for (uint32_t i = 0; i < rounds; i++)
        changes[i] = change_of(track->values[SIDE_BASE][i], track->values[SIDE_HEAD][i]);
    item->change = change_from_rounds(changes, rounds);
    item->base = summarise(track, SIDE_BASE, rounds);
    item->head = summarise(track, SIDE_HEAD, rounds);
    item->runs = rounds;
}

static bool seems_changed(const struct item *item)
{
    return fabs(item->change.estimate) >
           change_margin(item->base.value, item->tolerance.threshold, item->tolerance.absolute);
}

/* Whether any item is still open. */
static bool look(struct session *session, double cutoff, bool out_of_time)
{
    bool open = false;

    for (size_t i = 0; i < session->count; i++) {
        struct item *const item = &session->items[i];

        if (!item->open)
            continue;
        estimate(item, &session->tracks[i], session->rounds);
        if (item_judge(item, cutoff) != CHANGE_UNDECIDED || session->rounds == MOST_ROUNDS ||
            (out_of_time && (session->rounds >= ROUNDS_FOR_ANY_ALARM || !seems_changed(item))))
            item_close_judged(item, cutoff,
                              "the change is near the threshold, or the code is noisy");
        open |= item->open;
    }
    return open;
}

enum error_code rounds_decide(const struct round_runner *runner, struct item *items, size_t count,
                              uint32_t family_size)
{
    struct session session = {.runner = runner, .items = items, .count = count};
    /* The turns of other pairs must not use up this one's time. */
    const int64_t deadline_us =
        clock_now_us(CLOCK_MONOTONIC) + (int64_t)PATIENCE_US * MIN_OF(family_size, runner->sharers);
    const size_t look_count = COUNT_OF(looks);
    const double cutoff = ALARM_RATE / (double)(family_size * look_count);

    if (stored_job_is_exact(items->pair.base) && stored_job_is_exact(items->pair.head)) {
        const enum error_code code = run_until(&session, 1);
        look(&session, 1, true);
        return code;
    }
    for (size_t i = 0; i < look_count; i++) {
        const enum error_code code = run_until(&session, looks[i]);
        if (code || !look(&session, cutoff, clock_now_us(CLOCK_MONOTONIC) > deadline_us))
            return code;
    }
    return ERROR_NONE;
}
