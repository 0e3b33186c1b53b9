#include <stdlib.h>

#include "client/command.h"
#include "client/job_view.h"
#include "client/member.h"
#include "client/results.h"
#include "client/terminal.h"
#include "proto/macros.h"

enum { DEFAULT_LIMIT = 20, LARGEST_PAGE = 1000 };

const struct option_spec results_filter_options[] = {
    {"name", "NAME", "of this benchmark", "name", false},
    {"label", "KEY=VALUE", "with this label", "label", true},
    {"batch", "ID", "of this batch, in the order submitted", "batch", false},
    {"mode", "MODE", "of this mode", "mode", false},
    {"host", "HOST", "measured on this host", "host", false},
    {"state", "STATE", "done, failed or cancelled", "state", false},
    {"stable", "true|false", "only stable results, or only the others", "stable", false},
    {"submitter", "NAME", "submitted with the token of this name", "submitter", false},
    {"since", "TIME", "from this time on, such as 2025-01-31T12:00:00Z", "since", false},
    {"until", "TIME", "before this time", "until", false},
    {0},
};

static const struct option_spec options[] = {
    {"limit", "N", "show at most this many (20)", NULL, false},
    {"all", NULL, "show every match", NULL, false},
    {"cursor", "CURSOR", "go on where an earlier listing ended", "cursor", false},
    {"format", "FORMAT", "export every match in this format", "format", false},
    {"key", "KEY", "export only this measurement, such as latency", "key", false},
    {"unstable", NULL, "export the values of unstable results too", "unstable", false},
    {"columns", "KEY,...", "csv: give each of these labels a column", "columns", false},
    {"llvm", "VERSION", "exegesis: use the opcode names of this version (19)", "llvm", false},
    {0},
};

static enum status export_results(const struct arguments *arguments, struct api *api, json_t *query)
{
    const char *const limit = options_value(arguments, "limit");

    json_object_set_new(query, "limit", json_string(limit ? limit : "all"));
    const enum status status = api_send(
        api, &(struct api_request){.path = "/v1/results", .query = query, .to_output = true});
    if (status == STATUS_OK && api_header(api, "Left-Out"))
        terminal_note("left out, since this format has only numbers: %s",
                      api_header(api, "Left-Out"));
    if (status == STATUS_OK && api_header(api, "Next-Cursor"))
        terminal_note("there are more: drop --limit, or add --cursor %s",
                      api_header(api, "Next-Cursor"));
    return status;
}

static enum status list_pages(const struct arguments *arguments, struct api *api, json_t *query,
                              size_t limit)
{
    size_t shown = 0;
    const char *next;

    do {
        const json_t *job;
        size_t i;

        json_object_set_new(query, "limit",
                            json_sprintf("%zu", MIN_OF(limit - shown, LARGEST_PAGE)));
        const enum status status =
            api_send(api, &(struct api_request){.path = "/v1/results", .query = query});
        if (status != STATUS_OK)
            return status;
        if (arguments->json)
            api_print_reply(api);
        json_array_foreach (json_object_get(api_reply(api), "items"), i, job) {
            if (!arguments->json)
                job_view_row(job, shown == 0);
            shown++;
        }
        next = member_text(api_reply(api), "next");
        json_object_set_new(query, "cursor", json_string(next));
    } while (*next && shown < limit);

    if (!arguments->json && *next)
        terminal_note("there are more: add --all, or --cursor %s", next);
    if (!arguments->json && !shown)
        terminal_note("no results match");
    return STATUS_OK;
}

static enum status results(const struct arguments *arguments, struct api *api)
{
    const bool all = options_value(arguments, "all") != NULL;
    uint32_t limit = DEFAULT_LIMIT;

    if (all && options_value(arguments, "limit"))
        return terminal_fail(STATUS_REFUSED, "--all and --limit exclude each other");

    json_t *const query = json_object();
    enum status status = options_count(arguments, "limit", &limit);
    if (status == STATUS_OK)
        status = options_to_query(arguments, query);
    if (status == STATUS_OK)
        status = options_value(arguments, "format")
                     ? export_results(arguments, api, query)
                     : list_pages(arguments, api, query, all ? SIZE_MAX : limit);
    json_decref(query);
    return status;
}

const struct command results_command = {
    .name = "results",
    .summary = "list jobs that have ended, newest first",
    .details =
        "With --json, each page of up to 1000 jobs is one line. The formats are json, ndjson,\n"
        "csv, exegesis, gbench, bmf, bmf1 and github-action.",
    .tables = OPTION_TABLES(results_filter_options, options),
    .run = results,
};
