#include "daemon/history/rounds.h"

#include <math.h>
#include <string.h>

#include "daemon/store/clock.h"
#include "proto/macros.h"

/* Of comparisons of unchanged code, the share that could raise an alarm with no threshold. It is
 * split evenly among the values and the looks of both attempts. */
#define ALARM_RATE 0.01

enum {
    MOST_ROUNDS = 200,
    /* A slow benchmark gets no more rounds after this time, unless it seems to have changed. Then
     * it gets enough for an alarm in the largest comparison. */
    PATIENCE_US = 10000000,
    ROUNDS_FOR_ANY_ALARM = 40,
    ATTEMPTS = 2,
    /* A core waits for its sibling thread this long at a stretch, and for half of a long time. */
    LONGEST_WAIT_US = 120000000,
};

/* The numbers of rounds after which the items are judged. */
static const uint32_t looks[] = {8, 12, 18, 28, ROUNDS_FOR_ANY_ALARM, 60, 90, 136, MOST_ROUNDS};

/* What the rounds have found for one item. */
struct track {
    double values[SIDE_HEAD + 1][MOST_ROUNDS];
    bool stable[SIDE_HEAD + 1][MOST_ROUNDS];
};

struct session {
    const struct round_runner *runner;
    struct item *items;
    size_t count;
    double cutoff;
    uint32_t sharers;
    uint32_t rounds, shared_rounds;
    int64_t deadline_us;
    bool waits; /* a round counts only if it had the core to itself */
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

static enum error_code run_side(struct session *session, enum side_name side, bool *shared_core)
{
    struct result result = {0};
    struct error err = {0};
    const bool ran = session->runner->run(session->runner->context, side, &result, &err);

    *shared_core |= result.shared_core;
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
        session->tracks[i].stable[side][session->rounds] = result.stable;
    }
    result_free(&result);
    return ran ? ERROR_NONE : err.code;
}

/* For a round that began at start_us and does not count. False if the core may wait no more. */
static bool charge_wait(struct session *session, int64_t start_us)
{
    const int64_t now_us = clock_now_us(CLOCK_MONOTONIC), lost_us = now_us - start_us;
    _Atomic int64_t *const paid_us = session->runner->waits_paid_us;

    /* Of two charges at once, one may be lost, which is a few milliseconds. */
    *paid_us = MAX_OF(*paid_us, start_us) + 2 * lost_us / session->sharers;
    session->deadline_us += lost_us;
    return *paid_us - now_us < LONGEST_WAIT_US;
}

/* Each side goes first in every other round, so that order and drift cancel. Stops short if it
 * has waited too long. */
static enum error_code run_until(struct session *session, uint32_t rounds)
{
    while (session->rounds < rounds) {
        const int64_t start_us = clock_now_us(CLOCK_MONOTONIC);
        const bool head_first = session->rounds % 2;
        bool shared_core = false;
        enum error_code code = run_side(session, head_first ? SIDE_HEAD : SIDE_BASE, &shared_core);

        if (!code)
            code = run_side(session, head_first ? SIDE_BASE : SIDE_HEAD, &shared_core);
        if (code)
            return code;
        session->shared_rounds += shared_core;
        if (!shared_core || !session->waits)
            session->rounds++;
        else if (!charge_wait(session, start_us))
            break;
    }
    return ERROR_NONE;
}

static struct item_side summarise(const struct track *track, enum side_name side, uint32_t rounds)
{
    double sorted[MOST_ROUNDS];
    uint32_t stable = 0;

    for (uint32_t i = 0; i < rounds; i++)
        stable += track->stable[side][i];
    memcpy(sorted, track->values[side], rounds * sizeof *sorted);
    return (struct item_side){change_median(sorted, rounds), 2 * stable > rounds};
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

/* Closes the items that are decided, and says whether another deserves more rounds. */
static bool look(struct session *session)
{
    const bool out_of_time = clock_now_us(CLOCK_MONOTONIC) > session->deadline_us;
    bool goes_on = false;

    for (size_t i = 0; i < session->count; i++) {
        struct item *const item = &session->items[i];

        if (!item->open)
            continue;
        estimate(item, &session->tracks[i], session->rounds);
        if (item_judge(item, session->cutoff) != CHANGE_UNDECIDED)
            item_close_judged(item, session->cutoff, "");
        else
            goes_on |=
                !out_of_time || (session->rounds < ROUNDS_FOR_ANY_ALARM && seems_changed(item));
    }
    return goes_on;
}

static enum error_code attempt(struct session *session, bool waits)
{
    session->waits = waits;
    session->rounds = 0;
    /* The turns of other pairs must not use up this one's time. */
    session->deadline_us = clock_now_us(CLOCK_MONOTONIC) + (int64_t)PATIENCE_US * session->sharers;
    for (size_t i = 0; i < COUNT_OF(looks); i++) {
        const enum error_code code = run_until(session, looks[i]);

        if (code || session->rounds < looks[i] || !look(session))
            return code;
    }
    return ERROR_NONE;
}

static bool has_open_item(const struct session *session)
{
    for (size_t i = 0; i < session->count; i++)
        if (session->items[i].open)
            return true;
    return false;
}

static bool was_often_shared(const struct session *session)
{
    return 4 * session->shared_rounds > session->rounds;
}

enum error_code rounds_decide(const struct round_runner *runner, struct item *items, size_t count,
                              uint32_t family_size)
{
    const size_t look_count = ATTEMPTS * COUNT_OF(looks);
    struct session session = {.runner = runner,
                              .items = items,
                              .count = count,
                              .cutoff = ALARM_RATE / (double)(family_size * look_count),
                              .sharers = MIN_OF(family_size, runner->sharers)};
    enum error_code code;

    if (stored_job_is_exact(items->pair.base) && stored_job_is_exact(items->pair.head)) {
        session.cutoff = 1;
        code = run_until(&session, 1);
        look(&session);
    } else {
        code = attempt(&session, false);
        if (has_open_item(&session) && was_often_shared(&session))
            code = attempt(&session, true);
    }
    for (size_t i = 0; i < count; i++)
        if (items[i].open)
            item_close_judged(&items[i], session.cutoff,
                              was_often_shared(&session)
                                  ? "another hardware thread was often busy on the same core"
                                  : "the change is near the threshold, or the code is noisy");
    return code;
}
