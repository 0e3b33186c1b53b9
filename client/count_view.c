#include "client/count_view.h"

#include <errno.h>
#include <stdlib.h>

#include "client/member.h"
#include "client/summary_view.h"
#include "client/terminal.h"
#include "client/work.h"

enum { CELL_SIZE = 48 };

struct cell {
    char text[CELL_SIZE];
};

static struct cell share(json_int_t part, json_int_t whole)
{
    struct cell out = {""};

    if (whole)
        snprintf(out.text, sizeof out.text, "%.1f%%", 100.0 * (double)part / (double)whole);
    return out;
}

static struct cell lane_share(const json_t *totals)
{
    return share(member_integer(totals, "active_lanes"), member_integer(totals, "available_lanes"));
}

/* The average of one execution: "12.5/16". */
static struct cell lanes_each(const json_t *instruction)
{
    const json_int_t count = member_integer(instruction, "count");
    const json_int_t available = member_integer(instruction, "available_lanes");
    const json_int_t active = member_integer(instruction, "active_lanes");
    struct cell out = {""};

    if (count && available)
        snprintf(out.text, sizeof out.text, "%.*f/%lld", active % count ? 1 : 0,
                 (double)active / (double)count, available / count);
    return out;
}

static void print_listing(const json_t *counts, bool verbose)
{
    const json_t *const instructions = json_object_get(counts, "instructions");
    const json_t *instruction;
    size_t i;

    printf("\n%14s  %7s  %5s  %8s\n", "count", "lanes", "block", "offset");
    json_array_foreach (instructions, i, instruction) {
        const json_t *const before = json_array_get(instructions, i - 1);
        const char *const symbol = member_text(instruction, "symbol");
        const bool new_function = !before || !member_is(before, "symbol", symbol);
        const json_int_t count = member_integer(instruction, "count");
        const json_int_t block = member_integer(instruction, "block");
        struct cell label = {""};

        if (new_function)
            terminal_line("%s:", symbol);
        if (!before || member_integer(before, "block") != block)
            snprintf(label.text, sizeof label.text, "%lld", block);
        if (count || verbose)
            terminal_line("%14lld  %7s  %5s  %#8llx  %s", count, lanes_each(instruction).text,
                          label.text, member_integer(instruction, "offset"),
                          member_text(instruction, "text"));
        else if (new_function || member_integer(before, "count"))
            terminal_line("%14d  %7s  %5s  %#8llx  (not run; --verbose lists it)", 0, "",
                          label.text, member_integer(instruction, "offset"));
    }
}

static void print_totals(const json_t *totals, json_int_t whole, const char *name)
{
    const json_int_t total = member_integer(totals, "total");

    terminal_line("%14lld  %7s  %12s  %s", total, share(total, whole).text, lane_share(totals).text,
                  name);
}

static void print_invocations(const json_t *counts)
{
    const json_t *const invocations = json_object_get(counts, "invocations");
    const json_t *invocation;
    size_t i;

    json_array_foreach (invocations, i, invocation) {
        if (json_object_get(invocation, "returned"))
            putchar('\n');
        if (json_array_size(invocations) > 1)
            terminal_line("arg_sets[%zu]: %lld instructions", i,
                          member_integer(invocation, "total"));
        summary_view_print_call(invocation);
    }
}

void count_view_print(const json_t *result, bool verbose)
{
    const json_t *const counts = json_object_get(result, "counts");
    const json_int_t total = member_integer(counts, "total");
    const json_t *function;
    size_t i;

    print_listing(counts, verbose);
    printf("\n%14s  %7s  %12s\n", "instructions", "share", "active lanes");
    json_array_foreach (json_object_get(counts, "functions"), i, function)
        print_totals(
            function, total,
            member_text(function, json_object_get(function, "demangled") ? "demangled" : "symbol"));
    print_totals(counts, total, "in all");
    print_invocations(counts);
    if (*member_text(result, "unstable"))
        terminal_line("UNSTABLE: %s", member_text(result, "unstable"));
}

static void keep_line(void *stream, const char *line, size_t size)
{
    fwrite(line, 1, size, stream);
    fputc('\n', stream);
}

static enum status write_file(const char *path, const char *text, size_t size)
{
    FILE *const file = fopen(path, "w");
    const bool written = file && fwrite(text, 1, size, file) == size;

    if (!file || fclose(file) != 0 || !written)
        return terminal_fail(STATUS_REFUSED, "cannot write %s: %s", path, strerror(errno));
    return STATUS_OK;
}

enum status count_view_save_callgrind(struct api *api, const char *path)
{
    json_t *const job = json_incref(api_reply(api));
    json_t *const query = json_pack("{ss}", "format", "callgrind");
    char *text = NULL;
    size_t size = 0;
    /* Held back, so that a refusal leaves an older file as it is. */
    FILE *const stream = open_memstream(&text, &size);

    if (!stream)
        abort();
    enum status status = api_send(api, &(struct api_request){.path = WORK_JOBS,
                                                             .id = member_text(job, "id"),
                                                             .query = query,
                                                             .read_line = keep_line,
                                                             .context = stream});
    if (fclose(stream) != 0)
        abort();
    if (status == STATUS_OK)
        status = write_file(path, text, size);
    free(text);
    json_decref(query);
    json_decref(job);
    return status;
}
