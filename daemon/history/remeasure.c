#include "daemon/history/remeasure.h"

#include <string.h>

#include "daemon/history/rounds.h"

struct side {
    struct stored_jobs stored; /* just the one */
    struct job job;
    struct error refusal; /* why this daemon cannot run it, if it cannot */
};

struct contest {
    const struct bench *bench;
    struct side sides[SIDE_HEAD + 1];
};

/* Succeeds with no job if it has been deleted. */
static bool load_side(struct store *store, int64_t key, struct side *side, struct error *err)
{
    const struct result_filter filter = {.since_us = key, .until_us = key + 1};

    if (!store_read_jobs(store, &filter, NULL, 1, &side->stored, err))
        return false;
    if (!side->stored.count)
        return true;

    json_t *const request = store_load_ended_request(store, side->stored.items->id, err);
    if (!request) {
        store_free_jobs(&side->stored);
        return err->code == ERROR_NOT_FOUND;
    }
    if (!job_parse(request, &side->job, &side->refusal))
        side->refusal.code = ERROR_UNSUPPORTED;
    side->job.cpu = JOB_ANY_CPU; /* both sides run on the bench */
    json_decref(request);
    return true;
}

static bool run_side(void *context, enum side_name name, struct result *out, struct error *err)
{
    struct contest *const contest = context;
    struct side *const side = &contest->sides[name];

    *err = side->refusal;
    return !err->code && contest->bench->run(contest->bench->context, &side->job, out, err);
}

static bool decide(struct contest *contest, const struct pair_order *order, struct item_list *out,
                   struct error *outcome)
{
    const struct pair pair = {contest->sides[SIDE_BASE].stored.items,
                              contest->sides[SIDE_HEAD].stored.items};
    const char *const here = json_string_value(json_object_get(contest->bench->host, "cpu_model"));
    struct item items[MOST_PAIR_ITEMS];
    const size_t count = items_of_pair(&pair, &order->tolerance, 0, items);
    bool ok = true;

    if (!here || !strcmp(here, pair.head->cpu_model))
        outcome->code = rounds_decide(&(struct round_runner){run_side, contest}, items, count,
                                      order->family_size);
    for (size_t i = 0; i < count; i++) {
        if (items[i].open)
            item_close(&items[i], VERDICT_NOT_COMPARABLE,
                       json_sprintf("both sides ran on %s, and this daemon measures on %s; compare "
                                    "their stored values",
                                    pair.head->cpu_model, here));
        ok = item_finish(&items[i], order->benchmark, out) && ok;
    }
    return ok;
}

bool remeasure_pair(struct store *store, const struct job_ref *ref, const struct bench *bench,
                    struct item_list *out, struct error *outcome, struct error *err)
{
    struct contest contest = {.bench = bench};
    struct side *const base = &contest.sides[SIDE_BASE], *const head = &contest.sides[SIDE_HEAD];
    struct pair_order order;
    bool ok = store_load_pair(store, ref, &order, err) && load_side(store, order.base, base, err) &&
              load_side(store, order.head, head, err);

    outcome->code = ERROR_NONE;
    if (ok && base->stored.count && head->stored.count)
        ok = decide(&contest, &order, out, outcome) || error_out_of_memory(err);
    for (struct side *side = base; side <= head; side++) {
        store_free_jobs(&side->stored);
        job_free(&side->job);
    }
    return ok;
}
