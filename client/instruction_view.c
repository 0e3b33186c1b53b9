#include "client/instruction_view.h"

#include "client/job_view.h"
#include "client/member.h"
#include "client/terminal.h"
#include "client/tree_view.h"

static const char *unstable_mark(const json_t *object)
{
    return json_is_false(json_object_get(object, "stable")) ? "  UNSTABLE" : "";
}

/* A latency's pair, or the throughput. */
static void print_finding(const char *title, const json_t *finding, bool verbose)
{
    const bool bound = member_is(finding, "bound", "upper");
    const json_t *const error = json_object_get(finding, "error");
    const char *const why = error ? member_text(error, "detail") : member_text(finding, "why");
    char value[NUMBER_SIZE + 2];

    snprintf(value, sizeof value, "%s%s", bound ? "<=" : "",
             job_view_number(finding, "cycles").text);
    terminal_line("  %-28s %8s%s%s%s%s", title, value, unstable_mark(finding), *why ? "  (" : "",
                  why, *why ? ")" : "");
    if (verbose && !error)
        terminal_line("      %s", member_text(finding, "asm"));
}

static void print_instruction(const json_t *result, bool verbose)
{
    const json_t *const form = json_object_get(result, "form");
    const json_t *const throughput = json_object_get(result, "inverse_throughput");
    const json_t *pair;
    char title[64];
    size_t i;

    putchar('\n');
    terminal_line("form   %s  (%s, %s, %s encoding)", member_text(form, "text"),
                  member_text(form, "extension"), member_text(form, "class"),
                  member_text(form, "encoding"));
    if (*member_text(result, "note"))
        terminal_line("note   %s", member_text(result, "note"));
    json_array_foreach (json_object_get(json_object_get(result, "latency"), "pairs"), i, pair) {
        snprintf(title, sizeof title, "latency %s -> %s", member_text(pair, "from"),
                 member_text(pair, "to"));
        print_finding(title, pair, verbose);
    }
    print_finding("inverse throughput", throughput, verbose);
    if (json_object_get(result, "operand_values")) {
        puts("  with these operand values:");
        tree_view_print(json_object_get(result, "operand_values"), 4);
    }
}

static void print_pace(const json_t *summary, const char *key)
{
    const json_t *const pace = json_object_get(summary, key);

    terminal_line("  %-9s  %17s  %20s  %10s%s", key,
                  job_view_number(pace, "ns_per_instruction").text, job_view_interval(pace).text,
                  job_view_number(pace, "mips").text, unstable_mark(pace));
}

static void print_decode(const json_t *result)
{
    const json_t *const summary = json_object_get(result, "decode");
    const json_t *const classes = json_object_get(summary, "classes");
    const json_t *const left_out = json_object_get(result, "left_out");

    putchar('\n');
    terminal_line("%s; instructions: %lld (%lld scalar, %lld vector, %lld memory); bytes: %lld",
                  member_text(summary, "decoder"), member_integer(summary, "instructions"),
                  member_integer(classes, "scalar"), member_integer(classes, "vector"),
                  member_integer(classes, "memory"), member_integer(summary, "bytes"));
    printf("  %-9s  %17s  %20s  %10s\n", "", "ns an instruction", "interval", "MIPS");
    print_pace(summary, "decoding");
    print_pace(summary, "execution");
    print_pace(summary, "combined");
    if (json_array_size(left_out))
        terminal_line("  forms left out because they could not be run: %zu",
                      json_array_size(left_out));
}

void instruction_view_print(const json_t *result, bool verbose)
{
    if (json_object_get(result, "form"))
        print_instruction(result, verbose);
    if (json_object_get(result, "decode"))
        print_decode(result);
}
