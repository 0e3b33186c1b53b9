#include "client/command.h"
#include "client/table_view.h"
#include "client/terminal.h"

static const struct option_spec options[] = {
    {"mnemonic", "NAME[,NAME]", "only these instructions", "mnemonic", false},
    {"extension", "NAME[,NAME]", "only these extensions, such as AVX2", "extension", false},
    {"class", "CLASS", "scalar, vector or memory", "class", false},
    {"search", "WORDS", "only forms whose text has all these words", "q", false},
    {"host", "HOST", "measured on this host", "host", false},
    {"sweep", "ID", "of this sweep, in place of the newest results", "sweep", false},
    {"skipped", NULL, "also list the forms that sweeps skip, and why", "skipped", false},
    {"base", "HOST|SWEEP", "with --head: list what differs from this", "base", false},
    {"head", "HOST|SWEEP", "the other side of that diff", "head", false},
    {"tolerance", "FRACTION", "in a diff, how far equal values may differ (0.02)", "tolerance",
     false},
    {"all", NULL, "in a diff, also list equal values", "all", false},
    {"csv", .help = "print CSV"},
    {0},
};

static enum status show(const struct arguments *arguments, struct api *api, json_t *query)
{
    const bool is_diff = options_value(arguments, "base") || options_value(arguments, "head");

    if (!options_value(arguments, "csv"))
        return (is_diff ? table_view_show_diff : table_view_show)(api, query);
    if (arguments->json)
        return terminal_fail(STATUS_REFUSED, "--csv and --json exclude each other");
    json_object_set_new(query, "format", json_string("csv"));
    return api_send(api, &(struct api_request){.path = is_diff ? TABLE_DIFF_PATH : TABLE_PATH,
                                               .query = query,
                                               .to_output = true});
}

static enum status table(const struct arguments *arguments, struct api *api)
{
    json_t *const query = json_object();
    enum status status = options_to_query(arguments, query);

    if (status == STATUS_OK)
        status = show(arguments, api, query);
    json_decref(query);
    return status;
}

const struct command table_command = {
    .name = "table",
    .summary = "show the latency and throughput of instructions",
    .details = "It lists the newest result of each form on each host; `snipbench sweep` measures\n"
               "them.\n\n"
               "  snipbench table --extension AVX2 --search 'ymm m256'\n"
               "  snipbench table --base zen4 --head zen5 --csv",
    .tables = OPTION_TABLES(options),
    .run = table,
};
