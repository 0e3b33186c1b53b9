#include "client/comparison_view.h"

#include <ctype.h>
#include <stdlib.h>

#include "client/member.h"
#include "client/terminal.h"
#include "client/work.h"
#include "proto/comparison.h"
#include "proto/macros.h"

/* A comment on a pull request holds 65,536 characters. */
enum { WIDEST_NAME = 40, MARKDOWN_BYTES = 48000, SUMMARY_SIZE = 256 };

const struct option_spec comparison_view_options[] = {
    {"markdown", .help = "print Markdown, for a pull request"},
    {"junit", .help = "print JUnit XML"},
    {0},
};

/* What fails a build comes first. */
static const enum comparison_verdict verdict_order[VERDICT_COUNT] = {
    VERDICT_SLOWER, VERDICT_FAILED,       VERDICT_MISSING,     VERDICT_NOT_COMPARABLE,
    VERDICT_FASTER, VERDICT_INCONCLUSIVE, VERDICT_NO_BASELINE, VERDICT_SAME,
};

static bool has_changed_output(const json_t *item)
{
    return json_array_size(json_object_get(item, "changes")) > 0;
}

/* The caller owns the array. Within a verdict, changed outputs come first. */
static json_t *ordered_items(const json_t *comparison)
{
    const json_t *const items = json_object_get(comparison, "items");
    json_t *const ordered = json_array();
    json_t *item = NULL;
    size_t index = 0;

    for (size_t rank = 0; rank < 2 * COUNT_OF(verdict_order); rank++)
        json_array_foreach (items, index, item)
            if (comparison_verdict_parse(member_text(item, "verdict")) == verdict_order[rank / 2] &&
                has_changed_output(item) == (rank % 2 == 0))
                json_array_append(ordered, item);
    return ordered;
}

static void summarise(const json_t *comparison, char text[SUMMARY_SIZE])
{
    const json_t *const items = json_object_get(comparison, "items");
    size_t used = 0, changed = 0;

    text[0] = '\0';
    for (size_t i = 0; i < COUNT_OF(verdict_order); i++) {
        const char *const name = comparison_verdict_name(verdict_order[i]);
        const int count = (int)member_integer(json_object_get(comparison, "verdicts"), name);

        if (count)
            used += (size_t)snprintf(text + used, SUMMARY_SIZE - used, "%s%d %s",
                                     used ? ", " : ": ", count, name);
    }
    for (size_t i = 0; i < json_array_size(items); i++)
        changed += has_changed_output(json_array_get(items, i));
    if (changed)
        snprintf(text + used, SUMMARY_SIZE - used, "; %zu with changed output", changed);
}

static const char *outcome_of(const json_t *comparison)
{
    if (work_is_pending(comparison))
        return "has not ended";
    return member_is_true(comparison, "passed") ? "passed" : "did not pass";
}

static void print_rows(const json_t *items)
{
    int name_width = (int)strlen("NAME"), key_width = (int)strlen("KEY");
    const json_t *item = NULL;
    size_t index = 0;
    bool unstable = false;

    json_array_foreach (items, index, item) {
        name_width = CLAMP(terminal_width(member_text(item, "name")), name_width, WIDEST_NAME);
        key_width = MAX_OF(key_width, terminal_width(member_text(item, "key")));
    }
    terminal_line("%-*s  %-*s  %10s  %10s  %8s  %-20s  VERDICT", name_width, "NAME", key_width,
                  "KEY", "BASE", "HEAD", "CHANGE", "INTERVAL");
    json_array_foreach (items, index, item) {
        const struct comparison_cells cells = comparison_describe(item);
        const char *const name = member_text(item, "name"), *const key = member_text(item, "key");

        terminal_line("%-*s  %-*s  %10s  %10s  %8s  %-20s  %s", terminal_padded(name, name_width),
                      name, terminal_padded(key, key_width), key, cells.base, cells.head,
                      cells.change, cells.interval, member_text(item, "verdict"));
        if (*member_text(item, "detail"))
            terminal_line("    %s", member_text(item, "detail"));
        if (cells.outputs[0])
            terminal_line("    %s", cells.outputs);
        unstable = unstable || strchr(cells.base, '?') || strchr(cells.head, '?');
    }
    if (unstable)
        terminal_line("? marks a value that is not stable");
}

static void print_table(const json_t *comparison, const json_t *items, const char *summary)
{
    if (json_array_size(items))
        print_rows(items);
    terminal_line("%s %s against %s %s%s", member_text(comparison, "label"),
                  member_text(comparison, "head"), member_text(comparison, "base"),
                  outcome_of(comparison), summary);
    if (*member_text(comparison, "detail"))
        terminal_line("%s", member_text(comparison, "detail"));
}

/* Users' text goes inside code, where nothing becomes a link or a mention. Text that could end a
 * code span or a cell is spelt in character references. The caller frees the result. */
static char *as_code(const char *text)
{
    const bool plain = !strpbrk(text, "`|\\<");
    char *code = NULL;
    size_t size = 0;
    FILE *const out = open_memstream(&code, &size);

    if (!out)
        abort();
    if (*text && plain) {
        fprintf(out, "`%s`", text);
    } else if (*text) {
        fputs("<code>", out);
        for (; *text; text++)
            fprintf(out, ispunct((unsigned char)*text) ? "&#%d;" : "%c", *text);
        fputs("</code>", out);
    }
    if (fclose(out) != 0)
        abort();
    return code;
}

/* Returns about how many bytes it printed. */
static size_t print_markdown_row(const json_t *item)
{
    const struct comparison_cells cells = comparison_describe(item);
    const enum comparison_verdict verdict = comparison_verdict_parse(member_text(item, "verdict"));
    const char *const stress = comparison_verdict_fails(verdict) ? "**" : "";
    char *const name = as_code(member_text(item, "name"));
    char *const key = as_code(member_text(item, "key"));
    char *const detail = as_code(member_text(item, "detail"));
    const size_t size = strlen(name) + strlen(key) + strlen(detail) + strlen(cells.outputs) + 100;

    terminal_line("| %s | %s | %s | %s | %s | %s | %s%s%s | %s%s%s |", name, key, cells.base,
                  cells.head, cells.change, cells.interval, stress,
                  comparison_verdict_name(verdict), stress, cells.outputs,
                  cells.outputs[0] && *detail ? "; " : "", detail);
    free(name);
    free(key);
    free(detail);
    return size;
}

static void print_markdown(const json_t *comparison, const json_t *items, const char *summary)
{
    char *const base = as_code(member_text(comparison, "base"));
    char *const head = as_code(member_text(comparison, "head"));
    size_t shown = 0;

    terminal_line("**snipbench: %s against %s %s**%s", head, base, outcome_of(comparison), summary);
    free(base);
    free(head);
    if (*member_text(comparison, "detail")) {
        putchar('\n');
        terminal_line("(%s)", member_text(comparison, "detail"));
    }
    if (json_array_size(items))
        puts("\n| Benchmark | Key | Base | Head | Change | Interval | Verdict | Remarks |\n"
             "|---|---|--:|--:|--:|---|---|---|");
    for (size_t bytes = 0; shown < json_array_size(items) && bytes < MARKDOWN_BYTES; shown++)
        bytes += print_markdown_row(json_array_get(items, shown));
    if (shown < json_array_size(items))
        printf("\n%zu more rows are left out.\n", json_array_size(items) - shown);
}

enum status comparison_view_show(const struct arguments *arguments, const struct api *api)
{
    const json_t *const comparison = api_reply(api);
    json_t *const items = ordered_items(comparison);
    char summary[SUMMARY_SIZE];

    summarise(comparison, summary);
    if (arguments->json)
        api_print_reply(api);
    else if (options_value(arguments, "junit"))
        comparison_print_junit(stdout, comparison);
    else if (options_value(arguments, "markdown"))
        print_markdown(comparison, items, summary);
    else
        print_table(comparison, items, summary);
    json_decref(items);
    if (work_is_pending(comparison))
        return STATUS_PENDING;
    return member_is_true(comparison, "passed") ? STATUS_OK : STATUS_FAILED;
}
