#include "client/chart.h"
#include "client/command.h"
#include "client/member.h"
#include "client/terminal.h"

static const struct option_spec options[] = {
    {"by", "KEY", "a point for each value of this label, not for each job", "by", false},
    {"key", "KEY", "this measurement, such as a counter", "key", false},
    {"threshold", "X", "the least change to mark: 0.02, or 2% (the default)", "threshold", false},
    {"label", "KEY=VALUE", "only jobs with this label", "label", true},
    {"mode", "MODE", "only jobs of this mode", "mode", false},
    {"host", "HOST", "only jobs measured on this host", "host", false},
    {"stable", "true|false", "only stable results, or only the others", "stable", false},
    {"since", "TIME", "from this time on, such as 2025-01-31", "since", false},
    {"until", "TIME", "before this time", "until", false},
    {"limit", "N", "read the newest N jobs (1000)", "limit", false},
    {0},
};

/* A point's label, or its time to the second. */
struct place {
    int length;
    const char *text;
};

static struct place place_of(const json_t *series, size_t index)
{
    const json_t *const point = json_array_get(json_object_get(series, "points"), index);
    const char *const label = json_string_value(json_object_get(point, "label"));

    if (label)
        return (struct place){(int)strlen(label), label};
    return (struct place){(int)strlen("2025-01-31T12:00:00"), member_text(point, "ended_at")};
}

static void print_changes(const json_t *series)
{
    const json_t *change = NULL;
    size_t i = 0;

    json_array_foreach (json_object_get(series, "change_points"), i, change) {
        const struct place at = place_of(series, (size_t)member_integer(change, "index"));
        char percent[48] = "";

        if (json_is_number(json_object_get(change, "ratio")))
            snprintf(percent, sizeof percent, " %+.1f%%",
                     100 * (member_number(change, "ratio") - 1));
        terminal_line("  ^ %.*s: %s%s, from %.6g to %.6g%s", at.length, at.text,
                      *member_text(change, "verdict") ? member_text(change, "verdict") : "changed",
                      percent, member_number(change, "before"), member_number(change, "after"),
                      member_is_true(change, "code_changed") ? "" : ", with the same code");
    }
    json_array_foreach (json_object_get(series, "host_changes"), i, change) {
        const struct place at = place_of(series, (size_t)member_integer(change, "index"));

        terminal_line("  ! %.*s: %s from %s to %s", at.length, at.text,
                      member_text(change, "field"), member_text(change, "from"),
                      member_text(change, "to"));
    }
}

static void print_series(const char *name, const json_t *series)
{
    const json_t *const summary = json_object_get(series, "summary");
    const size_t count = (size_t)member_integer(summary, "count");
    const struct place first = place_of(series, 0), last = place_of(series, count - 1);
    const char *const core_type = member_text(series, "core_type");
    const char *const inputs = member_text(series, "inputs");

    terminal_line("%s: %s on %s%s%s (mode %s, clock %s%s%.8s)", name, member_text(series, "key"),
                  member_text(series, "cpu_model"), *core_type ? ", " : "", core_type,
                  member_text(series, "mode"), member_text(series, "clock"),
                  *inputs ? ", inputs " : "", inputs);
    chart_draw(series);
    terminal_line("  %zu point%s from %.*s to %.*s", count, count == 1 ? "" : "s", first.length,
                  first.text, last.length, last.text);
    terminal_line("  min %.6g, median %.6g, mean %.6g, max %.6g", member_number(summary, "min"),
                  member_number(summary, "median"), member_number(summary, "mean"),
                  member_number(summary, "max"));
    print_changes(series);
}

static void print_page(json_t *page)
{
    const json_t *const items = json_object_get(page, "items");

    for (size_t i = 0; i < json_array_size(items); i++) {
        if (i)
            putchar('\n');
        print_series(member_text(page, "name"), json_array_get(items, i));
    }
    if (!json_array_size(items))
        terminal_note("no result of \"%s\" matches; `snipbench results` shows names and labels",
                      member_text(page, "name"));
    if (*member_text(page, "next"))
        terminal_note("there are older jobs: raise --limit, or give --until");
}

static enum status history(const struct arguments *arguments, struct api *api)
{
    json_t *const query = json_object();
    enum status status = options_set_once(query, "name", arguments->operands[0]);

    if (status == STATUS_OK)
        status = options_to_query(arguments, query);
    if (status == STATUS_OK)
        status =
            api_show(api, &(struct api_request){.path = "/v1/series", .query = query}, print_page);
    json_decref(query);
    return status;
}

const struct command history_command = {
    .name = "history",
    .operand = "NAME",
    .summary = "draw a benchmark's values over time",
    .details =
        "* is a value, and ? one that is not stable. On the axis, ^ marks a change of level, and\n"
        "! a change of host, kernel, microcode or daemon.\n\n"
        "  snipbench history dot --by commit --label branch=main",
    .tables = OPTION_TABLES(options),
    .run = history,
};
