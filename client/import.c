#include <stdlib.h>

#include "client/command.h"
#include "client/input.h"
#include "client/member.h"
#include "client/terminal.h"

static const struct option_spec options[] = {
    {"label", "KEY=VALUE", "give each result this label", "label", true},
    {"host", "HOST", "where they were measured (the file's cpu_name)", "host", false},
    {0},
};

static void print_report(const json_t *report, const char *path)
{
    const json_t *const rejected = json_object_get(report, "rejected");
    const char *const batch = member_text(report, "batch");
    const json_t *document;
    size_t i;

    json_array_foreach (rejected, i, document)
        terminal_note("%s, line %lld (document at index %lld): %s", input_name(path),
                      member_integer(document, "line"), member_integer(document, "index"),
                      member_text(document, "detail"));
    terminal_line("%lld stored, %lld imported before, %lld rejected%s%s",
                  member_integer(report, "stored"), member_integer(report, "duplicates"),
                  member_integer(report, "rejected_total"), *batch ? "; batch " : "", batch);
}

static enum status import(const struct arguments *arguments, struct api *api)
{
    json_t *const query = json_object();
    char *text = NULL;
    enum status status = options_to_query(arguments, query);

    if (status == STATUS_OK)
        status = input_read(arguments->operands[0], &text);
    if (status == STATUS_OK)
        status = api_send(
            api, &(struct api_request){.path = "/v1/imports", .query = query, .text = text});
    free(text);
    json_decref(query);
    if (status != STATUS_OK)
        return status;
    if (arguments->json)
        api_print_reply(api);
    else
        print_report(api_reply(api), arguments->operands[0]);
    return member_integer(api_reply(api), "rejected_total") ? STATUS_FAILED : STATUS_OK;
}

const struct command import_command = {
    .name = "import",
    .operand = "FILE",
    .summary = "store the results in a YAML file of llvm-exegesis",
    .details = "Documents that were imported before are skipped. The exit status is 1 if any was\n"
               "rejected; the others are stored all the same.",
    .tables = OPTION_TABLES(options),
    .run = import,
};
