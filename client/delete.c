#include "client/command.h"
#include "client/member.h"
#include "client/results.h"
#include "client/terminal.h"

/* A million results take the daemon some tens of seconds. */
enum { PATIENCE_SECONDS = 3600 };

static const struct option_spec options[] = {
    {"all", .help = "go ahead even if that is every result"},
    {"dry-run", .help = "only count them"},
    {0},
};

static void print_outcome(json_t *reply)
{
    const json_int_t deleted = member_integer(reply, "deleted");

    terminal_line("%s %lld result%s", member_is_true(reply, "dry_run") ? "would delete" : "deleted",
                  deleted, deleted == 1 ? "" : "s");
    if (member_integer(reply, "kept"))
        terminal_line("kept %lld, whose batch or comparison has not ended",
                      member_integer(reply, "kept"));
}

static enum status delete_results(const struct arguments *arguments, struct api *api)
{
    const struct api_request request = {.method = "DELETE",
                                        .path = "/v1/results",
                                        .id = arguments->operand_count ? arguments->operands[0]
                                                                       : NULL,
                                        .query = json_object(),
                                        .patience_seconds = PATIENCE_SECONDS};
    enum status status = options_to_query(arguments, request.query);

    if (options_value(arguments, "all"))
        json_object_set_new(request.query, "all", json_string("true"));
    if (options_value(arguments, "dry-run"))
        json_object_set_new(request.query, "dry_run", json_string("true"));
    if (request.id && json_object_size(request.query))
        status = terminal_fail(STATUS_REFUSED, "give either a job's id or options; see --help");
    if (status == STATUS_OK)
        status = api_show(api, &request, print_outcome);
    json_decref(request.query);
    return status;
}

const struct command delete_command = {
    .name = "delete",
    .operand = "[ID]",
    .summary = "delete a job that has ended, or all that match",
    .details = "This cannot be undone. `snipbench results` with the same filters shows what goes.",
    .tables = OPTION_TABLES(results_filter_options, options),
    .run = delete_results,
};
