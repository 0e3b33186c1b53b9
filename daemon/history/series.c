#include "daemon/history/series.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/history/steps.h"
#include "daemon/store/text.h"
#include "proto/macros.h"

struct point {
    const struct stored_job *job;
    const struct stored_value *value;
    json_t *label; /* NULL by time */
    uint32_t runs;
};

/* Some of the points, which belong together. */
struct series {
    struct point *points;
    size_t count;
    int64_t newest;
};

struct reading series_reading(const struct stored_job *job, const struct stored_value *value)
{
    return (struct reading){value->value, value->low, value->high, job->stable,
                            stored_job_is_exact(job)};
}

static int by_identity(const struct point *a, const struct point *b)
{
    const char *const pairs[][2] = {
        {a->job->mode, b->job->mode},           {a->job->inputs, b->job->inputs},
        {a->job->cpu_model, b->job->cpu_model}, {a->job->core_type, b->job->core_type},
        {a->job->clock, b->job->clock},         {a->value->key, b->value->key}};
    int order = 0;

    for (size_t i = 0; i < COUNT_OF(pairs) && !order; i++)
        order = strcmp(pairs[i][0], pairs[i][1]);
    return order;
}

static int by_identity_and_time(const void *a, const void *b)
{
    const struct point *const first = a, *const second = b;
    const int order = by_identity(first, second);

    return order ? order
                 : (first->job->ended > second->job->ended) -
                       (first->job->ended < second->job->ended);
}

/* A job's own values keep their order. */
static int by_newest(const void *a, const void *b)
{
    const struct series *const first = a, *const second = b;

    if (first->newest != second->newest)
        return first->newest > second->newest ? -1 : 1;
    return -by_identity(first->points, second->points);
}

static bool add_points(const struct stored_job *job, const char *by, struct series *all)
{
    json_t *const labels = json_loads(job->labels, 0, NULL);
    json_t *const label = by ? json_object_get(labels, by) : NULL;

    if (!labels)
        return false;
    if (!json_object_get(labels, SERIES_REPLAY_LABEL) && (!by || label))
        for (size_t i = 0; i < job->value_count; i++)
            all->points[all->count++] = (struct point){job, &job->values[i], json_incref(label), 1};
    json_decref(labels);
    return true;
}

/* A label's value keeps the place of its first job, so that measuring an old commit again does not
 * move it to the end, and shows its newest job. Points that are left over move past the count. */
static bool merge_by_label(struct series *series)
{
    json_t *const places = json_object();
    size_t kept = 0;
    bool ok = true;

    for (size_t i = 0; ok && i < series->count; i++) {
        const struct point point = series->points[i];
        const json_t *const place = json_object_get(places, json_string_value(point.label));

        if (place) {
            struct point *const first = &series->points[json_integer_value(place)];
            *first = (struct point){point.job, point.value, first->label, first->runs + 1};
        } else {
            ok = json_object_set_new(places, json_string_value(point.label),
                                     json_integer((json_int_t)kept)) == 0;
            series->points[i] = series->points[kept];
            series->points[kept++] = point;
        }
    }
    series->count = kept;
    json_decref(places);
    return ok;
}

static void print_summary(FILE *out, const struct series *series, double *values)
{
    double sum = 0;

    for (size_t i = 0; i < series->count; i++)
        sum += values[i] = series->points[i].value->value;
    const double median = change_median(values, series->count);
    fprintf(out, ",\"summary\":{\"count\":%zu", series->count);
    text_real_member(out, "min", values[0]);
    text_real_member(out, "mean", sum / (double)series->count);
    text_real_member(out, "median", median);
    text_real_member(out, "max", values[series->count - 1]);
    fputc('}', out);
}

static void print_points(FILE *out, const struct series *series)
{
    fputs(",\"points\":[", out);
    for (size_t i = 0; i < series->count; i++) {
        const struct point *const point = &series->points[i];

        fprintf(out, "%s{\"job\":\"%s\",\"ended_at\":", i ? "," : "", point->job->id);
        text_time(out, point->job->ended);
        if (point->label) {
            fprintf(out, ",\"runs\":%" PRIu32 ",\"label\":", point->runs);
            text_string(out, json_string_value(point->label));
        }
        text_real_member(out, "value", point->value->value);
        text_real_member(out, "low", point->value->low);
        text_real_member(out, "high", point->value->high);
        text_string_member(out, "code_hash", point->job->code_hash);
        fputs(point->job->stable ? ",\"stable\":true}" : ",\"stable\":false}", out);
    }
    fputc(']', out);
}

static void print_step(FILE *out, const struct series *series, const struct step *step)
{
    const struct point *const point = &series->points[step->index];

    fprintf(out, "{\"index\":%zu", step->index);
    text_real_member(out, "before", step->before);
    text_real_member(out, "after", step->after);
    text_real_member(out, "ratio",
                     step->before < CHANGE_SMALLEST_BASE ? NAN : step->after / step->before);
    if (point->value->judged)
        text_string_member(out, "verdict", step->after > step->before ? "slower" : "faster");
    fprintf(out, ",\"code_changed\":%s}",
            strcmp(point->job->code_hash, point[-1].job->code_hash) ? "true" : "false");
}

static bool print_steps(FILE *out, const struct series *series, double threshold)
{
    struct reading *const readings = calloc(series->count, sizeof *readings);
    struct step *const steps = calloc(series->count, sizeof *steps);
    size_t found = 0;

    for (size_t i = 0; readings && i < series->count; i++)
        readings[i] = series_reading(series->points[i].job, series->points[i].value);
    const bool ok =
        readings && steps && steps_find(readings, series->count, threshold, steps, &found);
    fputs(",\"change_points\":[", out);
    for (size_t i = 0; i < found; i++) {
        fputs(i ? "," : "", out);
        print_step(out, series, &steps[i]);
    }
    fputc(']', out);
    free(readings);
    free(steps);
    return ok;
}

static void print_host_changes(FILE *out, const struct series *series)
{
    static const char *const fields[] = {"hostname", "kernel", "microcode", "version",
                                         "store_bypass"};
    const char *separator = "";

    fputs(",\"host_changes\":[", out);
    for (size_t i = 1; i < series->count; i++) {
        const json_t *const before = series->points[i - 1].job->host;
        const json_t *const after = series->points[i].job->host;

        for (size_t field = 0; before != after && field < COUNT_OF(fields); field++) {
            const char *const from = json_string_value(json_object_get(before, fields[field]));
            const char *const to = json_string_value(json_object_get(after, fields[field]));

            if (!strcmp(from ? from : "", to ? to : ""))
                continue;
            fprintf(out, "%s{\"index\":%zu,\"field\":\"%s\"", separator, i, fields[field]);
            text_string_member(out, "from", from);
            text_string_member(out, "to", to);
            fputc('}', out);
            separator = ",";
        }
    }
    fputc(']', out);
}

static bool print_series(FILE *out, struct series *series, const struct series_query *query)
{
    const struct stored_job *const job = series->points[0].job;
    double *const values = calloc(series->count, sizeof *values);
    const bool ok = values && (!query->by || merge_by_label(series));

    if (ok) {
        fprintf(out, "{\"mode\":\"%s\"", job->mode);
        text_string_member(out, "key", series->points[0].value->key);
        text_string_member(out, "inputs", job->inputs);
        text_string_member(out, "cpu_model", job->cpu_model);
        text_string_member(out, "core_type", job->core_type);
        text_string_member(out, "clock", job->clock);
        print_summary(out, series, values);
        print_points(out, series);
        print_host_changes(out, series);
    }
    free(values);
    return ok && print_steps(out, series, query->threshold) && fputc('}', out) != EOF;
}

static bool print_all(FILE *out, const struct series *all, const struct series_query *query)
{
    struct series *const list = calloc(all->count + 1, sizeof *list);
    size_t count = 0;
    bool ok = true;

    if (!list)
        return false;
    qsort(all->points, all->count, sizeof *all->points, by_identity_and_time);
    for (size_t i = 0; i < all->count; i++) {
        if (!i || by_identity(&all->points[i - 1], &all->points[i]))
            list[count++].points = &all->points[i];
        list[count - 1].count++;
        list[count - 1].newest = all->points[i].job->ended;
    }
    qsort(list, count, sizeof *list, by_newest);
    for (size_t i = 0; ok && i < count; i++) {
        fputs(i ? "," : "", out);
        ok = print_series(out, &list[i], query);
    }
    free(list);
    return ok;
}

static bool print_page(FILE *out, const struct stored_jobs *jobs, const struct series_query *query)
{
    struct series all = {.points = calloc(jobs->count * STORED_VALUES + 1, sizeof *all.points)};
    bool ok = all.points != NULL;

    for (size_t i = jobs->count; ok && i-- > 0;)
        ok = add_points(&jobs->items[i], query->by, &all);
    fputs("{\"name\":", out);
    text_string(out, query->filter.name);
    text_string_member(out, "by", query->by ? query->by : "time");
    fputs(",\"items\":[", out);
    ok = ok && print_all(out, &all, query);
    if (jobs->more)
        fprintf(out, "],\"next\":\"%" PRId64 "\"}\n", jobs->items[jobs->count - 1].ended);
    else
        fputs("],\"next\":null}\n", out);
    for (size_t i = 0; i < all.count; i++)
        json_decref(all.points[i].label);
    free(all.points);
    return ok;
}

bool series_print(struct store *store, const struct series_query *query, FILE *out,
                  struct error *err)
{
    struct stored_jobs jobs;
    const bool ok =
        store_read_series(store, &query->filter, query->key, query->limit, &jobs, err) &&
        (print_page(out, &jobs, query) || error_out_of_memory(err));

    store_free_jobs(&jobs);
    return ok;
}
