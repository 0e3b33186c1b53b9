#include "daemon/history/analysis.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/history/density.h"
#include "daemon/history/tolerance.h"
#include "daemon/store/text.h"

/* Further than any two values lie apart, so that only bounds are near bounds, and only missing
 * values near missing ones. */
#define FAR_STEPS 1e8

struct study {
    const struct analysis_terms *terms;
    FILE *out;
    uint32_t axes[LIMIT_ANALYSIS_KEYS]; /* the keys that some job has */
    uint32_t axis_count;
};

/* Some readings, in the order of the list that they point into unless sorted otherwise. */
struct group {
    const struct reading **members;
    uint32_t count;
};

struct summary {
    double min, mean, max;
    uint32_t count, of_batch;
};

static struct summary summarise(struct group group, uint32_t key)
{
    struct summary summary = {.min = INFINITY, .max = -INFINITY};

    for (uint32_t i = 0; i < group.count; i++) {
        const double value = group.members[i]->values[key];
        if (isnan(value))
            continue;
        summary.min = fmin(summary.min, value);
        summary.max = fmax(summary.max, value);
        summary.mean += (value - summary.mean) / ++summary.count;
        summary.of_batch += !group.members[i]->earlier;
    }
    return summary;
}

static void print_summary(const struct study *study, uint32_t key, const struct summary *summary)
{
    fputs("\"key\":", study->out);
    text_string(study->out, study->terms->keys.names[key]);
    fputs(",\"min\":", study->out);
    text_real(study->out, summary->min);
    fputs(",\"mean\":", study->out);
    text_real(study->out, summary->mean);
    fputs(",\"max\":", study->out);
    text_real(study->out, summary->max);
}

static const char *boolean(bool value)
{
    return value ? "true" : "false";
}

static void print_members(const struct study *study, struct group group)
{
    FILE *const out = study->out;

    fputc('[', out);
    for (uint32_t i = 0; i < group.count; i++) {
        const struct reading *const member = group.members[i];

        fprintf(out, "%s{\"id\":\"%s\",\"name\":", i ? "," : "", member->id);
        text_string(out, member->name);
        fprintf(out, ",\"stable\":%s,\"values\":[", boolean(member->stable));
        for (uint32_t axis = 0; axis < study->axis_count; axis++) {
            fputs(axis ? "," : "", out);
            text_real(out, member->values[study->axes[axis]]);
        }
        fputs("]}", out);
    }
    fputc(']', out);
}

static void print_cluster(const struct study *study, struct group cluster)
{
    const struct reading *const first = cluster.members[0];
    const char *separator = "";

    fprintf(study->out, "{\"size\":%" PRIu32 ",\"measurements\":[", cluster.count);
    for (uint32_t axis = 0; axis < study->axis_count; axis++) {
        const uint32_t key = study->axes[axis];
        const struct summary summary = summarise(cluster, key);

        if (!summary.count)
            continue;
        fprintf(study->out, "%s{", separator);
        print_summary(study, key, &summary);
        fprintf(study->out, ",\"bound\":\"%s\"}", first->bounds[key] ? "upper" : "exact");
        separator = ",";
    }
    fputs("],\"members\":", study->out);
    print_members(study, cluster);
    fputc('}', study->out);
}

static int by_place(const struct reading *a, const struct reading *b)
{
    return (a > b) - (a < b);
}

static int largest_first(const void *a, const void *b)
{
    const struct group *const first = a, *const second = b;

    if (first->count != second->count)
        return first->count > second->count ? -1 : 1;
    return by_place(first->members[0], second->members[0]);
}

static bool print_labelled(const struct study *study, struct group jobs, const int32_t *labels,
                           uint32_t cluster_count)
{
    struct group *const groups = calloc((size_t)cluster_count + 1, sizeof *groups);
    const struct reading **const room = calloc((size_t)jobs.count + 1, sizeof(struct reading *));
    const bool ok = groups && room;

    if (ok) {
        struct group *const clusters = groups - DENSITY_NOISE;

        for (uint32_t i = 0; i < jobs.count; i++)
            clusters[labels[i]].count++;
        for (uint32_t i = 0, used = 0; i <= cluster_count; i++) {
            groups[i].members = room + used;
            used += groups[i].count;
            groups[i].count = 0;
        }
        for (uint32_t i = 0; i < jobs.count; i++)
            clusters[labels[i]].members[clusters[labels[i]].count++] = jobs.members[i];
        qsort(clusters, cluster_count, sizeof *clusters, largest_first);

        fputs(",\"clusters\":[", study->out);
        for (uint32_t i = 0; i < cluster_count; i++) {
            fputs(i ? "," : "", study->out);
            print_cluster(study, clusters[i]);
        }
        fputs("],\"outliers\":", study->out);
        print_members(study, clusters[DENSITY_NOISE]);
    }
    free(room);
    free(groups);
    return ok;
}

static double coordinate(const struct reading *reading, uint32_t key, double tolerance)
{
    if (isnan(reading->values[key]))
        return -FAR_STEPS;
    return tolerance_scale(reading->values[key], tolerance) +
           (reading->bounds[key] ? FAR_STEPS : 0);
}

static bool print_clusters(const struct study *study, struct group jobs)
{
    const size_t axes = study->axis_count;
    double *const coordinates = calloc(jobs.count * axes + 1, sizeof *coordinates);
    int32_t *const labels = calloc((size_t)jobs.count + 1, sizeof *labels);
    const struct density_input input = {coordinates, jobs.count, study->axis_count, TOLERANCE_STEP,
                                        study->terms->min_points};
    uint32_t cluster_count = 0;

    for (size_t i = 0; coordinates && i < jobs.count; i++)
        for (size_t axis = 0; axis < axes; axis++)
            coordinates[i * axes + axis] =
                coordinate(jobs.members[i], study->axes[axis], study->terms->tolerance);
    const bool ok = coordinates && labels && density_cluster(&input, labels, &cluster_count) &&
                    print_labelled(study, jobs, labels, cluster_count);
    free(labels);
    free(coordinates);
    return ok;
}

static void print_runs(FILE *out, struct group repeats, uint32_t key)
{
    const char *separator = "";

    for (uint32_t i = 0; i < repeats.count; i++) {
        const struct reading *const run = repeats.members[i];

        if (isnan(run->values[key]))
            continue;
        fprintf(out, "%s{\"id\":\"%s\",\"stable\":%s,\"earlier\":%s,\"value\":", separator, run->id,
                boolean(run->stable), boolean(run->earlier));
        text_real(out, run->values[key]);
        fputc('}', out);
        separator = ",";
    }
}

static void print_if_disagreeing(const struct study *study, struct group repeats,
                                 const char **separator)
{
    for (uint32_t axis = 0; axis < study->axis_count; axis++) {
        const uint32_t key = study->axes[axis];
        const struct summary summary = summarise(repeats, key);

        if (!summary.of_batch ||
            tolerance_allows(summary.min, summary.max, study->terms->tolerance))
            continue;
        fprintf(study->out, "%s{\"name\":", *separator);
        text_string(study->out, repeats.members[0]->name);
        fputc(',', study->out);
        print_summary(study, key, &summary);
        fputs(",\"runs\":[", study->out);
        print_runs(study->out, repeats, key);
        fputs("]}", study->out);
        *separator = ",";
    }
}

static int by_subject(const void *a, const void *b)
{
    const struct reading *const first = *(const struct reading *const *)a;
    const struct reading *const second = *(const struct reading *const *)b;
    const int order = strcmp(first->subject, second->subject);

    return order ? order : by_place(first, second);
}

/* Sorts runs. */
static bool print_disagreements(const struct study *study, struct group runs)
{
    struct group *const repeats = calloc(runs.count / 2 + 1, sizeof *repeats);
    const char *separator = "";
    uint32_t count = 0;

    if (!repeats)
        return false;
    qsort(runs.members, runs.count, sizeof(struct reading *), by_subject);
    for (uint32_t first = 0, end = 0; first < runs.count; first = end) {
        while (end < runs.count &&
               !strcmp(runs.members[first]->subject, runs.members[end]->subject))
            end++;
        if (end - first > 1)
            repeats[count++] = (struct group){runs.members + first, end - first};
    }
    qsort(repeats, count, sizeof *repeats, largest_first);
    fputs(",\"disagreements\":[", study->out);
    for (uint32_t i = 0; i < count; i++)
        print_if_disagreeing(study, repeats[i], &separator);
    fputc(']', study->out);
    free(repeats);
    return true;
}

static struct group choose(const struct readings *readings, const struct analysis_terms *terms,
                           bool with_earlier, const struct reading **room)
{
    struct group group = {.members = room};

    for (uint32_t i = 0; i < readings->count; i++) {
        const struct reading *const reading = &readings->items[i];
        bool has_value = false;

        for (uint32_t key = 0; key < terms->keys.count; key++)
            has_value |= !isnan(reading->values[key]);
        if (has_value && (with_earlier || !reading->earlier) &&
            (reading->stable || !terms->only_stable))
            group.members[group.count++] = reading;
    }
    return group;
}

bool analysis_print(const struct readings *readings, const struct analysis_terms *terms, FILE *out)
{
    const struct reading **const room =
        calloc((size_t)readings->count + 1, sizeof(struct reading *));
    struct study study = {.terms = terms, .out = out};

    if (!room)
        return false;
    const struct group jobs = choose(readings, terms, false, room);
    fputs("\"tolerance\":", out);
    text_real(out, terms->tolerance);
    fprintf(out, ",\"min_points\":%" PRIu32 ",\"analysed\":%" PRIu32 ",\"keys\":[",
            terms->min_points, jobs.count);
    for (uint32_t key = 0; key < terms->keys.count; key++) {
        if (!summarise(jobs, key).count)
            continue;
        fputs(study.axis_count ? "," : "", out);
        text_string(out, terms->keys.names[key]);
        study.axes[study.axis_count++] = key;
    }
    fputc(']', out);
    const bool ok = print_clusters(&study, jobs) &&
                    print_disagreements(&study, choose(readings, terms, true, room));
    free(room);
    return ok;
}
