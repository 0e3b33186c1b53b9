#include "daemon/history/item.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/store/text.h"
#include "proto/macros.h"

const char *const item_output_names[] = {"rax", "xmm0", "st0", "buffers", NULL};

void item_close(struct item *item, enum comparison_verdict verdict, json_t *detail)
{
    item->open = false;
    item->verdict = verdict;
    item->detail = detail;
}

static struct item_side side_of(const struct stored_job *job, const char *key)
{
    const struct stored_value *const value = job && key ? stored_value_find(job, key) : NULL;

    return (struct item_side){value ? value->value : NAN, job && job->stable};
}

struct item item_open(const struct pair *pair, const struct tolerance *tolerance, const char *key)
{
    return (struct item){.pair = *pair,
                         .key = key,
                         .tolerance = *tolerance,
                         .open = true,
                         .base = side_of(pair->base, key),
                         .head = side_of(pair->head, key),
                         .change = {NAN, NAN, NAN, NAN}};
}

static json_t *describe_failure(const char *side, const struct stored_job *job)
{
    json_t *const error = json_loads(job->error, 0, NULL);
    const char *code = NULL, *detail = NULL;
    json_t *const text = json_unpack(error, "{ss ss}", "code", &code, "detail", &detail) == 0
                             ? json_sprintf("%s failed with %s: %s", side, code, detail)
                             : json_sprintf("%s's job was cancelled", side);

    json_decref(error);
    return text;
}

static json_t *describe_absence(const char *side, const struct stored_job *other)
{
    return json_sprintf("%s has no job of this name, mode, inputs and CPU%s", side,
                        strcmp(other->name, other->code_hash)
                            ? ""
                            : "; it is named after its code, so give it a name");
}

/* The first thing that differs between two jobs that are done; NULL if they can be compared. */
static const char *find_difference(const struct pair *pair, const char *values[2])
{
    const struct stored_job *const base = pair->base, *const head = pair->head;
    const char *const fields[][3] = {{"CPU model", base->cpu_model, head->cpu_model},
                                     {"core type", base->core_type, head->core_type},
                                     {"clock", base->clock, head->clock},
                                     {"mode", base->mode, head->mode},
                                     {"hash of the inputs", base->inputs, head->inputs}};

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        values[0] = *fields[i][1] ? fields[i][1] : "none";
        values[1] = *fields[i][2] ? fields[i][2] : "none";
        if (strcmp(fields[i][1], fields[i][2]) != 0)
            return fields[i][0];
    }
    return NULL;
}

static bool output_changed(const struct pair *pair, enum job_output output)
{
    return pair->base && pair->head && pair->base->outputs[output] && pair->head->outputs[output] &&
           !strcmp(pair->base->inputs, pair->head->inputs) &&
           strcmp(pair->base->outputs[output], pair->head->outputs[output]) != 0;
}

/* Closes an item that stands for the whole benchmark, unless its values can be compared. */
static void close_if_unfit(struct item *item, unsigned must_match)
{
    const struct stored_job *const base = item->pair.base, *const head = item->pair.head;
    const char *differs = NULL, *values[2];

    if (!head)
        item_close(item, VERDICT_MISSING, describe_absence("head", base));
    else if (head->state != STATE_DONE)
        item_close(item, VERDICT_FAILED, describe_failure("head", head));
    else if (!base)
        item_close(item, VERDICT_NO_BASELINE, describe_absence("base", head));
    else if (base->state != STATE_DONE)
        item_close(item, VERDICT_NO_BASELINE, describe_failure("base", base));
    else if ((differs = find_difference(&item->pair, values)))
        item_close(item, VERDICT_NOT_COMPARABLE,
                   json_sprintf("the %s differs: base has %s, and head has %s", differs, values[0],
                                values[1]));
    else if (!base->value_count && !head->value_count)
        item_close(item, VERDICT_NOT_COMPARABLE, json_string("neither side has a value"));
    for (enum job_output output = 0; item->open && output < OUTPUT_COUNT; output++)
        if ((must_match >> output & 1) && output_changed(&item->pair, output))
            item_close(item, VERDICT_FAILED,
                       json_sprintf("%s must match, and changed", item_output_names[output]));
}

size_t items_of_pair(const struct pair *pair, const struct tolerance *tolerance,
                     unsigned must_match, struct item out[MOST_PAIR_ITEMS])
{
    const struct stored_job *const shown =
        pair->head && (pair->head->value_count || !pair->base) ? pair->head : pair->base;
    size_t count = 0;

    out[0] = item_open(pair, tolerance, shown->value_count ? shown->values[0].key : NULL);
    close_if_unfit(out, must_match);
    if (!out->open || !pair->base || !pair->head)
        return 1;
    for (size_t i = 0; i < pair->base->value_count; i++) {
        struct item *const item = &out[count++];

        *item = item_open(pair, tolerance, pair->base->values[i].key);
        if (isnan(item->head.value))
            item_close(item, VERDICT_MISSING, json_string("head lacks this value"));
    }
    for (size_t i = 0; i < pair->head->value_count; i++) {
        if (stored_value_find(pair->base, pair->head->values[i].key))
            continue;
        out[count] = item_open(pair, tolerance, pair->head->values[i].key);
        item_close(&out[count++], VERDICT_NO_BASELINE, json_string("base lacks this value"));
    }
    return count;
}

enum change_verdict item_judge(const struct item *item, double cutoff)
{
    return change_judge(
        &item->change,
        change_margin(item->base.value, item->tolerance.threshold, item->tolerance.absolute),
        cutoff);
}

void item_close_judged(struct item *item, double cutoff, const char *advice)
{
    static const enum comparison_verdict verdicts[] = {[CHANGE_SLOWER] = VERDICT_SLOWER,
                                                       [CHANGE_FASTER] = VERDICT_FASTER,
                                                       [CHANGE_SAME] = VERDICT_SAME};
    const enum change_verdict verdict = item_judge(item, cutoff);

    if (verdict != CHANGE_UNDECIDED)
        item_close(item, verdicts[verdict], NULL);
    else
        item_close(item, VERDICT_INCONCLUSIVE,
                   json_sprintf("%s; %s",
                                item_judge(item, 1) == CHANGE_UNDECIDED
                                    ? "the interval reaches across the threshold"
                                    : "noise could do this to one of so many values",
                                advice));
}

static void print_side(FILE *out, const char *name, const struct stored_job *job,
                       const struct item_side *side)
{
    if (!job) {
        fprintf(out, ",\"%s\":null", name);
        return;
    }
    fprintf(out, ",\"%s\":{\"job\":\"%s\",\"stable\":%s", name, job->id,
            side->stable ? "true" : "false");
    text_real_member(out, "value", side->value);
    text_string_member(out, "code_hash", job->code_hash);
    text_string_member(out, "cpu_model", job->cpu_model);
    text_string_member(out, "clock", job->clock);
    fputc('}', out);
}

static void print_changes(FILE *out, const struct pair *pair)
{
    const char *separator = "";

    fputs(",\"changes\":[", out);
    for (enum job_output output = 0; output < OUTPUT_COUNT; output++) {
        if (!output_changed(pair, output))
            continue;
        fprintf(out, "%s{\"output\":\"%s\",\"base\":%s,\"head\":%s}", separator,
                item_output_names[output], pair->base->outputs[output],
                pair->head->outputs[output]);
        separator = ",";
    }
    fputc(']', out);
}

static void print_item(FILE *out, const struct item *item)
{
    const struct stored_job *const job = item->pair.head ? item->pair.head : item->pair.base;
    const double one = item->base.value < CHANGE_SMALLEST_BASE ? NAN : 1;

    fputs("{\"name\":", out);
    text_string(out, job->name);
    text_string_member(out, "mode", job->mode);
    text_string_member(out, "key", item->key);
    text_string_member(out, "inputs", job->inputs);
    text_string_member(out, "verdict", comparison_verdict_name(item->verdict));
    text_real_member(out, "ratio", one + item->change.estimate);
    text_real_member(out, "low", one + item->change.low);
    text_real_member(out, "high", one + item->change.high);
    text_real_member(out, "threshold", item->tolerance.threshold);
    text_real_member(out, "absolute", item->tolerance.absolute);
    fprintf(out, ",\"runs\":%" PRIu32, item->runs);
    if (item->detail)
        text_string_member(out, "detail", json_string_value(item->detail));
    print_side(out, "base", item->pair.base, &item->base);
    print_side(out, "head", item->pair.head, &item->head);
    print_changes(out, &item->pair);
    fputc('}', out);
}

bool item_finish(struct item *item, uint32_t benchmark, struct item_list *out)
{
    struct text_buffer buffer;

    if (text_buffer_open(&buffer))
        print_item(buffer.out, item);
    json_decref(item->detail);
    item->detail = NULL;
    return item_list_add(out, benchmark, comparison_verdict_name(item->verdict),
                         text_buffer_close(&buffer));
}
