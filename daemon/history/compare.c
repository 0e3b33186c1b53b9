#include "daemon/history/compare.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/history/pairing.h"
#include "daemon/history/series.h"
#include "daemon/store/text.h"

/* Of comparisons of unchanged code, the share that could raise an alarm with no threshold. */
#define STORED_ALARM_RATE 0.05

struct numbered_item {
    struct item item;
    uint32_t benchmark;
};

/* The items that need no further run. */
struct draft {
    struct numbered_item *items;
    size_t count;
};

static bool read_side(struct store *store, const struct compare_terms *terms, const char *value,
                      struct stored_jobs *out, struct error *err)
{
    struct result_filter filter = terms->filter;

    filter.labels[filter.label_count].key = terms->label;
    filter.labels[filter.label_count++].value = value;
    return store_read_jobs(store, &filter, NULL, LIMIT_COMPARED_JOBS, out, err) &&
           (!out->more || error_set(err, ERROR_TOO_LARGE,
                                    "over %d jobs have %.80s=%.80s; narrow them with since or name",
                                    LIMIT_COMPARED_JOBS, terms->label, value));
}

static struct tolerance tolerance_of(const struct compare_terms *terms, const struct pair *pair)
{
    const char *const name = (pair->head ? pair->head : pair->base)->name;
    const json_t *const threshold = json_object_get(terms->thresholds, name);
    const json_t *const absolute = json_object_get(terms->absolutes, name);

    return (struct tolerance){threshold ? json_number_value(threshold) : terms->tolerance.threshold,
                              absolute ? json_number_value(absolute) : terms->tolerance.absolute};
}

/* Returns the number of values that it leaves to new runs. */
static uint32_t plan_pair(const struct compare_terms *terms, const struct pair *pair,
                          struct draft *draft, struct comparison *out)
{
    const struct tolerance tolerance = tolerance_of(terms, pair);
    struct item items[MOST_PAIR_ITEMS];
    const size_t count = items_of_pair(pair, &tolerance, terms->must_match, items);
    uint32_t open = 0;

    for (size_t i = 0; terms->measures && i < count; i++)
        open += items[i].open;
    if (open)
        out->orders[out->waiting++] =
            (struct pair_order){.benchmark = out->total,
                                .base = pair->base->ended,
                                .head = pair->head->ended,
                                .tolerance = tolerance,
                                .host = json_incref((json_t *)pair->head->host)};
    for (size_t i = 0; i < count; i++) {
        if (open)
            json_decref(items[i].detail);
        else
            draft->items[draft->count++] = (struct numbered_item){items[i], out->total};
    }
    out->total++;
    return open;
}

static struct reading reading_of(const struct stored_job *job, const char *key)
{
    return series_reading(job, stored_value_find(job, key));
}

/* chances has room for every item. */
static void judge_stored(const struct draft *draft, double *chances)
{
    size_t count = 0;

    for (size_t i = 0; i < draft->count; i++) {
        struct item *const item = &draft->items[i].item;

        if (!item->open)
            continue;
        const struct reading base = reading_of(item->pair.base, item->key);
        const struct reading head = reading_of(item->pair.head, item->key);
        item->change = change_from_readings(&base, &head);
        if (!base.exact || !head.exact)
            chances[count++] = item->change.chance;
    }

    const double cutoff = change_cutoff(chances, count, STORED_ALARM_RATE);
    for (size_t i = 0; i < draft->count; i++)
        if (draft->items[i].item.open)
            item_close_judged(&draft->items[i].item, cutoff, "measure both sides again");
}

static size_t most_items(const struct pair *pairs, size_t count)
{
    size_t most = 1;

    for (const struct pair *pair = pairs; pair < pairs + count; pair++)
        most +=
            1 + (pair->base && pair->head ? pair->base->value_count + pair->head->value_count : 0);
    return most;
}

static bool plan_pairs(const struct compare_terms *terms, const struct pair *pairs, size_t count,
                       struct comparison *out)
{
    const size_t most = most_items(pairs, count);
    struct draft draft = {.items = reallocarray(NULL, most, sizeof *draft.items)};
    double *const chances = calloc(most, sizeof *chances);
    uint32_t family_size = 0;

    *out = (struct comparison){.label = strdup(terms->label),
                               .base = strdup(terms->base),
                               .head = strdup(terms->head),
                               .orders = calloc(count + 1, sizeof *out->orders)};
    bool ok = draft.items && chances && out->label && out->base && out->head && out->orders;
    for (size_t i = 0; ok && i < count; i++)
        family_size += plan_pair(terms, &pairs[i], &draft, out);
    for (uint32_t i = 0; ok && i < out->waiting; i++)
        out->orders[i].family_size = family_size;
    if (ok)
        judge_stored(&draft, chances);
    for (size_t i = 0; i < draft.count; i++)
        ok = item_finish(&draft.items[i].item, draft.items[i].benchmark, &out->items) && ok;
    free(draft.items);
    free(chances);
    return ok;
}

bool compare_plan(struct store *store, const struct compare_terms *terms, struct comparison *out,
                  struct error *err)
{
    struct stored_jobs base = {0}, head = {0};
    struct pair *pairs = NULL;
    size_t count = 0;
    bool ok = read_side(store, terms, terms->base, &base, err) &&
              read_side(store, terms, terms->head, &head, err);

    *out = (struct comparison){0};
    if (ok)
        pairs = pairing_match(&base, &head, &count);
    if (count > LIMIT_COMPARED_BENCHMARKS)
        ok = error_set(err, ERROR_TOO_LARGE,
                       "a comparison has at most %d benchmarks, not %zu; split them by a label",
                       LIMIT_COMPARED_BENCHMARKS, count);
    ok = ok && ((pairs && plan_pairs(terms, pairs, count, out)) || error_out_of_memory(err));
    free(pairs);
    store_free_jobs(&base);
    store_free_jobs(&head);
    return ok;
}

struct verdict_counts {
    size_t of[VERDICT_COUNT];
    size_t compared, failing;
};

static struct verdict_counts count_verdicts(const struct item_list *list)
{
    struct verdict_counts counts = {0};

    for (size_t i = 0; i < list->count; i++) {
        const enum comparison_verdict verdict = comparison_verdict_parse(list->items[i].verdict);

        counts.of[verdict]++;
        counts.compared += verdict <= VERDICT_INCONCLUSIVE;
        counts.failing += comparison_verdict_fails(verdict);
    }
    return counts;
}

bool compare_passed(const struct comparison *comparison)
{
    const struct verdict_counts counts = count_verdicts(&comparison->items);

    return !comparison->waiting && !comparison->cancelled && counts.compared && !counts.failing;
}

static const char *explain(const struct comparison *comparison, const struct verdict_counts *counts)
{
    if (comparison->waiting)
        return NULL;
    if (comparison->cancelled)
        return "not every benchmark was measured: it was cancelled, or their jobs were deleted";
    if (!comparison->total)
        return "nothing was compared: no ended job has either value of the label";
    return counts->compared ? NULL
                            : "nothing was compared: no benchmark has a result on both sides";
}

void compare_print(FILE *out, const struct comparison *comparison, const char *id, bool started)
{
    const struct verdict_counts counts = count_verdicts(&comparison->items);
    const char *const detail = explain(comparison, &counts);
    const enum job_state state = comparison->waiting     ? (started ? STATE_RUNNING : STATE_QUEUED)
                                 : comparison->cancelled ? STATE_CANCELLED
                                                         : STATE_DONE;

    fprintf(out, "{\"state\":\"%s\",\"passed\":%s", store_state_name(state),
            compare_passed(comparison) ? "true" : "false");
    if (id)
        text_string_member(out, "id", id);
    if (detail)
        text_string_member(out, "detail", detail);
    text_string_member(out, "label", comparison->label);
    text_string_member(out, "base", comparison->base);
    text_string_member(out, "head", comparison->head);
    fprintf(out, ",\"total\":%" PRIu32 ",\"done\":%" PRIu32 ",\"verdicts\":", comparison->total,
            comparison->total - comparison->waiting - comparison->cancelled);
    for (enum comparison_verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        fprintf(out, "%c\"%s\":%zu", verdict ? ',' : '{', comparison_verdict_name(verdict),
                counts.of[verdict]);
    fputs("},\"items\":[", out);
    for (size_t i = 0; i < comparison->items.count; i++) {
        fputs(i ? "," : "", out);
        fputs(comparison->items.items[i].json, out);
    }
    fputs("]}\n", out);
}
