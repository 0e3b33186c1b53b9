#include "client/table_view.h"

#include "client/job_view.h"
#include "client/member.h"
#include "client/terminal.h"
#include "proto/macros.h"

#define LEGEND "cycles an instruction; <= is an upper bound, ? is not stable, - has no value"

struct cell_text {
    char text[NUMBER_SIZE + 4];
};

static struct cell_text cell_at(const json_t *row, const char *key)
{
    const json_t *const cell = json_object_get(row, key);
    struct cell_text out = {"- "};

    if (json_is_object(cell))
        snprintf(out.text, sizeof out.text, "%s%s%c", member_is(cell, "bound", "upper") ? "<=" : "",
                 job_view_number(cell, "value").text, member_is_true(cell, "stable") ? ' ' : '?');
    return out;
}

static int widest(const json_t *rows, const char *key, const char *heading)
{
    size_t i, width = strlen(heading);
    const json_t *row;

    json_array_foreach (rows, i, row)
        width = MAX_OF(width, strlen(member_text(row, key)));
    return (int)width;
}

static void print_rows(const json_t *rows)
{
    const int form = widest(rows, "form", "FORM");
    const int extension = widest(rows, "extension", "EXTENSION");
    bool has_uops = false;
    const json_t *row;
    size_t i;

    json_array_foreach (rows, i, row)
        has_uops |= json_is_object(json_object_get(row, "uops"));
    printf("%-*s  %10s  %11s%*s  %-*s  %-6s  HOST\n", form, "FORM", "LATENCY ", "THROUGHPUT ",
           has_uops * 9, has_uops ? "UOPS " : "", extension, "EXTENSION", "CLASS");
    json_array_foreach (rows, i, row) {
        const char *const error = member_text(json_object_get(row, "error"), "detail");

        terminal_line("%-*s  %10s  %11s%*s  %-*s  %-6s  %s%s%s", form, member_text(row, "form"),
                      cell_at(row, "latency").text, cell_at(row, "inverse_throughput").text,
                      has_uops * 9, has_uops ? cell_at(row, "uops").text : "", extension,
                      member_text(row, "extension"), member_text(row, "class"),
                      member_text(row, "host"), *error ? "  FAILED: " : "", error);
    }
    terminal_note(LEGEND);
}

static void print_skipped(const json_t *skipped)
{
    const int width = widest(skipped, "text", "SKIPPED");
    const json_t *form;
    size_t i;

    printf("\n%-*s  WHY\n", width, "SKIPPED");
    json_array_foreach (skipped, i, form)
        terminal_line("%-*s  %s", width, member_text(form, "text"), member_text(form, "detail"));
}

static void print_table(json_t *table)
{
    const json_t *const rows = json_object_get(table, "items");
    const json_t *const skipped = json_object_get(table, "skipped");

    if (json_array_size(rows))
        print_rows(rows);
    else
        terminal_note("no measured form matches; `snipbench sweep` measures them");
    if (json_array_size(skipped))
        print_skipped(skipped);
}

static void print_diff(json_t *diff)
{
    const json_t *const items = json_object_get(diff, "items");
    const json_t *const counts = json_object_get(diff, "counts");
    const int width = widest(items, "form", "FORM");
    const json_t *item;
    size_t i;

    if (json_array_size(items))
        printf("%-*s  %-18s  %10s  %10s  %6s  VERDICT\n", width, "FORM", "VALUE", "BASE ", "HEAD ",
               "RATIO");
    json_array_foreach (items, i, item)
        terminal_line("%-*s  %-18s  %10s  %10s  %6s  %s", width, member_text(item, "form"),
                      member_text(item, "key"), cell_at(item, "base").text,
                      cell_at(item, "head").text, job_view_number(item, "ratio").text,
                      member_text(item, "verdict"));
    if (json_array_size(items))
        terminal_note(LEGEND);
    terminal_note("%lld same, %lld slower, %lld faster, %lld inconclusive, %lld only in base, "
                  "%lld only in head",
                  member_integer(counts, "same"), member_integer(counts, "slower"),
                  member_integer(counts, "faster"), member_integer(counts, "inconclusive"),
                  member_integer(counts, "only_base"), member_integer(counts, "only_head"));
}

enum status table_view_show(struct api *api, json_t *query)
{
    return api_show(api, &(struct api_request){.path = TABLE_PATH, .query = query}, print_table);
}

enum status table_view_show_diff(struct api *api, json_t *query)
{
    return api_show(api, &(struct api_request){.path = TABLE_DIFF_PATH, .query = query},
                    print_diff);
}
