#include "daemon/history/remeasure.h"

#include <math.h>
#include <string.h>

#include "daemon/history/rounds.h"

enum { LONGEST_DETAIL_BYTES = 4096 };

struct side {
    struct stored_jobs stored; /* just the one */
    json_t *request;
    struct job job;
    struct error refusal; /* why this daemon cannot run it, if it cannot */
};

struct contest {
    const struct bench *bench;
    struct side sides[SIDE_HEAD + 1];
    struct pair_order order;
    struct item items[MOST_PAIR_ITEMS];
    size_t count;
};

static void parse_side(struct side *side)
{
    if (!job_parse(side->request, &side->job, &side->refusal))
        side->refusal.code = ERROR_UNSUPPORTED;
    side->job.cpu = JOB_ANY_CPU; /* both sides run on the bench */
}

/* Succeeds with no job if it has been deleted. */
static bool load_side(struct store *store, int64_t key, struct side *side, struct error *err)
{
    const struct result_filter filter = {.since_us = key, .until_us = key + 1};

    if (!store_read_jobs(store, &filter, NULL, 1, &side->stored, err))
        return false;
    if (!side->stored.count)
        return true;

    side->request = store_load_ended_request(store, side->stored.items->id, err);
    if (!side->request) {
        store_free_jobs(&side->stored);
        return err->code == ERROR_NOT_FOUND;
    }
    parse_side(side);
    return true;
}

static bool run_side(void *context, enum side_name name, struct result *out, struct error *err)
{
    struct contest *const contest = context;
    struct side *const side = &contest->sides[name];

    side->job.controls.round++;
    *err = side->refusal;
    return !err->code && contest->bench->run(contest->bench->context, &side->job, out, err);
}

/* Without items if either job has been deleted. The caller frees contest either way. */
static bool load_contest(struct store *store, const struct job_ref *ref, struct contest *contest,
                         struct error *err)
{
    struct side *const base = &contest->sides[SIDE_BASE], *const head = &contest->sides[SIDE_HEAD];

    if (!store_load_pair(store, ref, &contest->order, err) ||
        !load_side(store, contest->order.base, base, err) ||
        !load_side(store, contest->order.head, head, err))
        return false;
    if (base->stored.count && head->stored.count)
        contest->count = items_of_pair(&(struct pair){base->stored.items, head->stored.items},
                                       &contest->order.tolerance, 0, contest->items);
    return true;
}

static void free_contest(struct contest *contest)
{
    for (size_t i = 0; i < contest->count; i++)
        json_decref(contest->items[i].detail);
    for (struct side *side = contest->sides; side <= &contest->sides[SIDE_HEAD]; side++) {
        store_free_jobs(&side->stored);
        json_decref(side->request);
        job_free(&side->job);
    }
}

/* Closes every item. */
static enum error_code decide(struct contest *contest)
{
    const char *const here = json_string_value(json_object_get(contest->bench->host, "cpu_model"));
    const struct round_runner runner = {run_side, contest, contest->bench->sharers,
                                        contest->bench->waits_paid_us};
    enum error_code code = ERROR_NONE;

    if (!contest->count)
        return code;
    const char *const there = contest->items->pair.head->cpu_model;
    if (!here || !strcmp(here, there))
        code = rounds_decide(&runner, contest->items, contest->count, contest->order.family_size);
    for (size_t i = 0; i < contest->count; i++)
        if (contest->items[i].open)
            item_close(&contest->items[i], VERDICT_NOT_COMPARABLE,
                       json_sprintf("both sides ran on %s, and this daemon measures on %s; compare "
                                    "their stored values",
                                    there, here));
    return code;
}

static bool finish(struct contest *contest, struct item_list *out, struct error *err)
{
    bool ok = true;

    for (size_t i = 0; i < contest->count; i++)
        ok = item_finish(&contest->items[i], contest->order.benchmark, out) && ok;
    return ok || error_out_of_memory(err);
}

bool remeasure_pair(struct store *store, const struct job_ref *ref, const struct bench *bench,
                    struct item_list *out, struct error *outcome, struct error *err)
{
    struct contest contest = {.bench = bench};
    bool ok = load_contest(store, ref, &contest, err);

    outcome->code = ok ? decide(&contest) : ERROR_NONE;
    ok = ok && finish(&contest, out, err);
    free_contest(&contest);
    return ok;
}

/* Both packs and unpacks: a side is its job, and what rounds_decide needs of its stored result. */
#define SIDE_FORMAT "{sO ss sb}"

static json_t *export_side(const struct side *side)
{
    return json_pack(SIDE_FORMAT, "job", side->request, "mode", side->stored.items->mode, "stable",
                     side->stored.items->stable);
}

static json_t *export_contest(const struct contest *contest)
{
    json_t *const keys = json_array();

    for (size_t i = 0; i < contest->count; i++)
        if (contest->items[i].open)
            json_array_append_new(keys, json_string(contest->items[i].key));
    return json_pack(
        "{so so so ss sf sf sI}", "keys", keys, "base", export_side(&contest->sides[SIDE_BASE]),
        "head", export_side(&contest->sides[SIDE_HEAD]), "cpu_model",
        contest->items->pair.head->cpu_model, "threshold", contest->order.tolerance.threshold,
        "absolute", contest->order.tolerance.absolute, "family_size",
        (json_int_t)contest->order.family_size);
}

json_t *remeasure_export(struct store *store, const struct job_ref *ref, struct error *err)
{
    struct contest contest = {0};
    json_t *json = NULL;

    if (load_contest(store, ref, &contest, err) &&
        !(json = contest.count ? export_contest(&contest) : json_object()))
        error_out_of_memory(err);
    free_contest(&contest);
    return json;
}

static bool adopt_side(json_t *json, struct side *side, struct stored_job *stored)
{
    const char *mode = NULL;
    int stable = 0;

    if (json_unpack(json, SIDE_FORMAT, "job", &side->request, "mode", &mode, "stable", &stable))
        return false;
    snprintf(stored->mode, sizeof stored->mode, "%s", mode);
    stored->stable = stable;
    parse_side(side);
    return true;
}

static bool adopt_contest(json_t *exported, struct contest *contest, struct stored_job stored[2])
{
    struct tolerance *const tolerance = &contest->order.tolerance;
    json_t *keys = NULL, *base = NULL, *head = NULL;
    json_int_t family_size = 0;

    if (json_unpack(exported, "{so so so ss sF sF sI !}", "keys", &keys, "base", &base, "head",
                    &head, "cpu_model", &stored[SIDE_HEAD].cpu_model, "threshold",
                    &tolerance->threshold, "absolute", &tolerance->absolute, "family_size",
                    &family_size) != 0 ||
        family_size < 1 || family_size > UINT32_MAX || json_array_size(keys) > MOST_PAIR_ITEMS ||
        !adopt_side(base, &contest->sides[SIDE_BASE], &stored[SIDE_BASE]) ||
        !adopt_side(head, &contest->sides[SIDE_HEAD], &stored[SIDE_HEAD]))
        return false;
    contest->order.family_size = (uint32_t)family_size;
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *const key = json_string_value(json_array_get(keys, i));

        if (!key)
            return false;
        contest->items[contest->count++] =
            item_open(&(struct pair){&stored[SIDE_BASE], &stored[SIDE_HEAD]}, tolerance, key);
    }
    return true;
}

enum { FINDING_REALS = 5 };

static void list_reals(struct item *item, double *reals[FINDING_REALS])
{
    reals[0] = &item->base.value;
    reals[1] = &item->head.value;
    reals[2] = &item->change.estimate;
    reals[3] = &item->change.low;
    reals[4] = &item->change.high;
}

static json_t *write_finding(struct item *item)
{
    json_t *const values = json_array();
    double *reals[FINDING_REALS];

    list_reals(item, reals);
    for (size_t i = 0; i < FINDING_REALS; i++)
        json_array_append_new(values, json_real(*reals[i]) ?: json_null());
    return json_pack("[s O? i b b o]", comparison_verdict_name(item->verdict), item->detail,
                     (int)item->runs, item->base.stable, item->head.stable, values);
}

json_t *remeasure_serve(json_t *exported, const struct bench *bench, enum error_code *failure)
{
    struct contest contest = {.bench = bench};
    struct stored_job stored[SIDE_HEAD + 1] = {0};
    json_t *findings = json_null();

    if (adopt_contest(exported, &contest, stored)) {
        *failure = decide(&contest);
        findings = json_array();
        for (size_t i = 0; i < contest.count; i++)
            json_array_append_new(findings, write_finding(&contest.items[i]));
    }
    free_contest(&contest);
    return findings;
}

/* An item that was never judged keeps its stored values. */
static bool read_finding(json_t *json, struct item *item)
{
    const char *verdict = NULL;
    json_t *detail = NULL, *values = NULL;
    int runs = 0, base_stable = 0, head_stable = 0;
    double *reals[FINDING_REALS];

    if (json_unpack(json, "[s o i b b o !]", &verdict, &detail, &runs, &base_stable, &head_stable,
                    &values) != 0 ||
        runs < 0 || json_string_length(detail) > LONGEST_DETAIL_BYTES)
        return false;
    item_close(item, comparison_verdict_parse(verdict),
               json_is_string(detail) ? json_incref(detail) : NULL);
    if (!runs)
        return item->verdict > VERDICT_INCONCLUSIVE;
    item->runs = (uint32_t)runs;
    item->base.stable = base_stable;
    item->head.stable = head_stable;
    list_reals(item, reals);
    for (size_t i = 0; i < FINDING_REALS; i++) {
        const json_t *const value = json_array_get(values, i);
        *reals[i] = json_is_number(value) ? json_number_value(value) : NAN;
    }
    return true;
}

bool remeasure_import(struct store *store, const struct job_ref *ref, const json_t *findings,
                      struct item_list *out, struct error *err)
{
    struct contest contest = {0};
    bool ok = load_contest(store, ref, &contest, err);

    for (size_t i = 0, next = 0; ok && i < contest.count; i++)
        ok = !contest.items[i].open ||
             read_finding(json_array_get(findings, next++), &contest.items[i]) ||
             error_set(err, ERROR_INVALID, "the findings are malformed");
    ok = ok && finish(&contest, out, err);
    free_contest(&contest);
    return ok;
}
