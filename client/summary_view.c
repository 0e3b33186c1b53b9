#include "client/summary_view.h"

#include <stdint.h>
#include <stdlib.h>

#include "client/job_view.h"
#include "client/member.h"
#include "client/terminal.h"
#include "client/tree_view.h"
#include "proto/macros.h"

enum { MAX_COLUMNS = 8 };

struct table {
    const char *key;
    const char *columns[MAX_COLUMNS]; /* the last is not padded, so it may be long */
};

static const char *cell(const json_t *row, const char *column, char number[NUMBER_SIZE])
{
    const json_t *const value = json_object_get(row, column);

    if (!strcmp(column, "name") && json_object_get(row, "demangled"))
        return member_text(row, "demangled");
    if (json_is_string(value) || !value)
        return value ? json_string_value(value) : "-";
    snprintf(number, NUMBER_SIZE, "%lld", json_integer_value(value));
    return json_is_boolean(value) ? (json_is_true(value) ? "yes" : "no") : number;
}

/* A NULL row is the heading. */
static void print_row(const struct table *table, const json_t *row, const int *widths)
{
    char *text = NULL, number[NUMBER_SIZE];
    size_t size;
    FILE *const line = open_memstream(&text, &size);

    if (!line)
        abort();
    for (size_t i = 0; table->columns[i]; i++) {
        const char *const value = row ? cell(row, table->columns[i], number) : table->columns[i];

        fprintf(line, "  %-*s", table->columns[i + 1] ? terminal_padded(value, widths[i]) : 0,
                value);
    }
    fclose(line);
    terminal_line("%s", text);
    free(text);
}

static void print_table(const struct table *table, const json_t *rows)
{
    int widths[MAX_COLUMNS];
    char number[NUMBER_SIZE];
    const json_t *row;
    size_t i;

    if (!json_array_size(rows))
        return;
    for (size_t column = 0; table->columns[column]; column++) {
        size_t width = strlen(table->columns[column]);

        json_array_foreach (rows, i, row)
            width =
                MAX_OF(width, (size_t)terminal_width(cell(row, table->columns[column], number)));
        widths[column] = (int)MIN_OF(width, 40);
    }
    printf("\n%s\n", table->key);
    print_row(table, NULL, widths);
    json_array_foreach (rows, i, row)
        print_row(table, row, widths);
}

static json_t *extension_words(json_t *extensions)
{
    json_t *const words = json_array();
    const char *name;
    const json_t *present;

    json_object_foreach (extensions, name, present)
        json_array_append_new(
            words, json_sprintf("%s%s", name, json_is_true(present) ? "" : " (MISSING here)"));
    return words;
}

void summary_view_print(json_t *summary)
{
    static const struct table tables[] = {
        {"arguments", {"index", "kind", "size", "access", "contents", "register", "stack_offset"}},
        {"functions", {"size", "instructions", "basic_blocks", "stack_frame", "provided", "name"}},
        {"sections", {"size", "alignment", "zeroed", "access", "name"}},
        {"symbols", {"kind", "binding", "size", "section", "offset", "name"}},
        {"relocations", {"section", "offset", "type", "addend", "symbol"}},
    };
    const json_t *const mix = json_object_get(summary, "mix");
    json_t *const lines = json_copy(summary);

    json_object_set_new(lines, "mix",
                        json_sprintf("%lld scalar, %lld vector, %lld memory",
                                     member_integer(mix, "scalar"), member_integer(mix, "vector"),
                                     member_integer(mix, "memory")));
    json_object_set_new(lines, "extensions",
                        extension_words(json_object_get(summary, "extensions")));
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        json_object_del(lines, tables[i].key);
    tree_view_print(lines, 0);
    json_decref(lines);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        print_table(&tables[i], json_object_get(summary, tables[i].key));
}

/* An object does not say what type a function returns, so each reading is shown. */
static void print_returned(const json_t *returned)
{
    const char *const rax = member_text(returned, "rax");
    const char *const xmm0 = member_text(returned, "xmm0");
    const uint64_t low = strtoull(xmm0 + strlen(xmm0) - MIN_OF(strlen(xmm0), 16), NULL, 16);
    double wide;
    float narrow;

    memcpy(&wide, &low, sizeof wide);
    memcpy(&narrow, &low, sizeof narrow);
    terminal_line("returned:    rax %s (%lld); xmm0 as float %.9g, as double %.17g", rax,
                  (long long)strtoull(rax, NULL, 16), narrow, wide);
    if (json_object_get(returned, "st0"))
        terminal_line("             st0 %s", member_text(returned, "st0"));
}

void summary_view_print_call(const json_t *result)
{
    const json_t *buffer;
    size_t i;

    if (!json_object_get(result, "returned"))
        return;
    print_returned(json_object_get(result, "returned"));
    json_array_foreach (json_object_get(result, "buffers"), i, buffer)
        terminal_line("args[%lld]:     digest %s, %s%s", member_integer(buffer, "index"),
                      member_text(buffer, "digest"),
                      member_is_true(buffer, "changed") ? "changed" : "unchanged",
                      member_is_true(buffer, "restored") ? ", restored for each call" : "");
    if (json_object_get(result, "calls"))
        terminal_line("calls:       %s, on %s input%s",
                      member_is(result, "calls", "back_to_back") ? "back to back" : "one at a time",
                      member_text(result, "input"),
                      member_is_true(result, "changed_globals")
                          ? "; they change the object's variables, which are not restored"
                          : "");
}
