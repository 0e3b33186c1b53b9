#include "client/command.h"
#include "client/job_view.h"
#include "client/member.h"
#include "client/terminal.h"
#include "client/work.h"
#include "proto/macros.h"

enum { BRIEF_MEMBERS = 5 };

static const struct option_spec options[] = {
    {"keys", "KEY[,KEY]", "the measurements to compare (cycles, latency...)", "keys", false},
    {"tolerance", "FRACTION", "how far equal values may differ (0.02)", "tolerance", false},
    {"min-points", "N", "equal jobs that it takes to start a cluster (2)", "min_points", false},
    {"stable", NULL, "leave out results that are not stable", "stable", false},
    {"verbose", .help = "list every member, and not the first five"},
    {0},
};

static const char *unstable_mark(const json_t *member)
{
    return member_is_true(member, "stable") ? "" : "  UNSTABLE";
}

static void print_members(const json_t *members, size_t most)
{
    const size_t count = json_array_size(members);

    for (size_t i = 0; i < MIN_OF(count, most); i++)
        terminal_line("    %s%s", member_text(json_array_get(members, i), "name"),
                      unstable_mark(json_array_get(members, i)));
    if (count > most)
        terminal_line("    and %zu more", count - most);
}

static void print_range(const json_t *summary, const char *remark)
{
    terminal_line("  %-18s  min %s  mean %s  max %s%s", member_text(summary, "key"),
                  job_view_number(summary, "min").text, job_view_number(summary, "mean").text,
                  job_view_number(summary, "max").text, remark);
}

static void print_cluster(const json_t *cluster, size_t number, size_t most)
{
    const json_t *summary;
    size_t i;

    terminal_line("cluster %zu: %lld jobs", number, member_integer(cluster, "size"));
    json_array_foreach (json_object_get(cluster, "measurements"), i, summary)
        print_range(summary, member_is(summary, "bound", "upper") ? "  (bounds)" : "");
    print_members(json_object_get(cluster, "members"), most);
    putchar('\n');
}

static void print_disagreement(const json_t *disagreement, size_t most)
{
    const json_t *const runs = json_object_get(disagreement, "runs");
    const size_t count = json_array_size(runs);

    terminal_line("repeats disagree: %s", member_text(disagreement, "name"));
    print_range(disagreement, "");
    for (size_t i = 0; i < MIN_OF(count, most); i++) {
        const json_t *const run = json_array_get(runs, i);

        terminal_line("    %10s  %s%s%s", job_view_number(run, "value").text,
                      member_text(run, "id"), member_is_true(run, "earlier") ? "  earlier" : "",
                      unstable_mark(run));
    }
    if (count > most)
        terminal_line("    and %zu more", count - most);
    putchar('\n');
}

static void print_analysis(const json_t *analysis, size_t most)
{
    const json_t *const clusters = json_object_get(analysis, "clusters");
    const json_t *const outliers = json_object_get(analysis, "outliers");
    const json_t *const disagreements = json_object_get(analysis, "disagreements");
    const json_t *item;
    size_t i;

    json_array_foreach (clusters, i, item)
        print_cluster(item, i + 1, most);
    if (json_array_size(outliers)) {
        terminal_line("in no cluster: %zu jobs", json_array_size(outliers));
        print_members(outliers, most);
        putchar('\n');
    }
    json_array_foreach (disagreements, i, item)
        print_disagreement(item, most);
    terminal_line("analysed %lld of %lld jobs; clusters: %zu; disagreements: %zu",
                  member_integer(analysis, "analysed"), member_integer(analysis, "total"),
                  json_array_size(clusters), json_array_size(disagreements));
}

static enum status analyze(const struct arguments *arguments, struct api *api)
{
    json_t *const query = json_object();
    enum status status = options_to_query(arguments, query);

    if (status == STATUS_OK)
        status = api_send(api, &(struct api_request){.path = WORK_BATCHES,
                                                     .id = arguments->operands[0],
                                                     .suffix = "/analysis",
                                                     .query = query});
    json_decref(query);
    if (status != STATUS_OK)
        return status;
    if (arguments->json)
        api_print_reply(api);
    else
        print_analysis(api_reply(api),
                       options_value(arguments, "verbose") ? SIZE_MAX : BRIEF_MEMBERS);
    if (work_is_pending(api_reply(api)))
        return terminal_fail(STATUS_PENDING, "the batch has not ended; this is of its jobs so far");
    return STATUS_OK;
}

const struct command analyze_command = {
    .name = "analyze",
    .operand = "ID",
    .summary = "cluster the results of a sweep or batch",
    .details =
        "It also lists the jobs whose repeats disagree: repeats within the batch, and for an\n"
        "instruction form its earlier results on the same CPU model.",
    .tables = OPTION_TABLES(options),
    .run = analyze,
};
