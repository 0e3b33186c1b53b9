#include <stdlib.h>

#include "client/batch.h"
#include "client/command.h"
#include "client/interrupt.h"
#include "client/job_options.h"
#include "client/job_view.h"
#include "client/member.h"
#include "client/progress.h"
#include "client/table_view.h"
#include "client/terminal.h"
#include "client/work.h"

static const struct option_spec options[] = {
    {"mnemonic", "NAME[,NAME]", "only these instructions", NULL, true},
    {"extension", "NAME[,NAME]", "only these extensions, such as AVX2", NULL, true},
    {"mode", "MODE", "latency, inverse_throughput, uops or decode", "mode", false},
    {"label", "KEY=VALUE", "a label to find the results by", "labels", true},
    {"cpu", "N", "the worker core (any)", "cpu", false},
    JOB_OPTIONS_ON,
    {"no-wait", .help = "print the sweep's id and leave it to run"},
    {0},
};

static size_t count_ended(const json_t *batch)
{
    return (size_t)(member_integer(batch, "done") + member_integer(batch, "failed") +
                    member_integer(batch, "cancelled"));
}

static enum status await_end(struct api *api)
{
    struct progress progress = progress_start((size_t)member_integer(api_reply(api), "total"));
    enum status status = STATUS_OK;

    while (status == STATUS_OK && work_is_pending(api_reply(api))) {
        progress_show(&progress, count_ended(api_reply(api)));
        status = work_wait(api, WORK_BATCHES, 1);
    }
    progress_hide(&progress);
    return status;
}

/* Mode decode makes one job of the whole sweep, for each CPU model. */
static enum status show_corpus(const struct arguments *arguments, struct api *api, const char *id)
{
    if (member_integer(api_reply(api), "total") > 1)
        return batch_follow(arguments, api);

    json_t *const job = json_sprintf("%s-0", id);
    const enum status status =
        api_send(api, &(struct api_request){.path = WORK_JOBS, .id = json_string_value(job)});

    json_decref(job);
    return status == STATUS_OK ? job_view_show(arguments, api) : status;
}

static enum status show_table(struct api *api, const json_t *sweep)
{
    const enum status outcome = job_view_batch_status(api_reply(api));
    json_t *const query = json_pack("{ss}", "sweep", member_text(sweep, "id"));
    const size_t skipped = json_array_size(json_object_get(sweep, "skipped"));
    char summary[BATCH_SUMMARY_SIZE];

    job_view_batch_summary(api_reply(api), summary);
    const enum status status = table_view_show(api, query);
    json_decref(query);
    terminal_note("%s", summary);
    if (skipped)
        terminal_note("forms skipped: %zu; `snipbench table --skipped --sweep %s` says why",
                      skipped, member_text(sweep, "id"));
    return status == STATUS_OK ? outcome : status;
}

static enum status follow(const struct arguments *arguments, struct api *api)
{
    json_t *const accepted = json_incref(api_reply(api));
    const char *const id = member_text(accepted, "id");
    const char *const mode = options_value(arguments, "mode");
    enum status status = await_end(api);

    if (status == STATUS_INTERRUPTED)
        status = work_abandon(api, WORK_BATCHES, id);
    else if (status != STATUS_OK)
        terminal_note("the sweep was accepted; `snipbench get %s` shows its progress", id);
    else if (mode && strcasecmp(mode, "decode") == 0)
        status = show_corpus(arguments, api, id);
    else
        status = show_table(api, accepted);
    json_decref(accepted);
    return status;
}

static void add_names(const struct arguments *arguments, const char *option, const char *field,
                      json_t *body)
{
    json_t *const names = json_array();

    for (size_t i = 0; i < arguments->option_count; i++) {
        char *const text = strdup(arguments->options[i].value);
        char *rest = strcmp(arguments->options[i].spec->name, option) ? NULL : text;

        for (const char *name; (name = strsep(&rest, ","));)
            json_array_append_new(names, json_string(name + strspn(name, " ")) ?: json_string("?"));
        free(text);
    }
    if (json_array_size(names))
        json_object_set(body, field, names);
    json_decref(names);
}

static enum status sweep(const struct arguments *arguments, struct api *api)
{
    const bool waits = !options_value(arguments, "no-wait");
    json_t *const body = json_object();
    enum status status = job_options_apply(arguments, body);

    add_names(arguments, "mnemonic", "mnemonics", body);
    add_names(arguments, "extension", "extensions", body);
    if (status == STATUS_OK) {
        if (waits)
            interrupt_catch();
        status = api_send(api, &(struct api_request){.path = "/v1/sweeps", .body = body});
    }
    json_decref(body);
    if (status != STATUS_OK)
        return status;
    return waits ? follow(arguments, api) : work_print_id(api, arguments->json);
}

const struct command sweep_command = {
    .name = "sweep",
    .summary = "measure every instruction form of the daemon's CPU",
    .details = "It prints the table of what it measured. Ctrl-C cancels the rest.\n\n"
               "  snipbench sweep --extension BMI1,BMI2\n"
               "  snipbench sweep --mode decode --label commit=4f2a",
    .tables = OPTION_TABLES(options),
    .run = sweep,
};
