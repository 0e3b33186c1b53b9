#include "client/command.h"
#include "client/job_input.h"
#include "client/job_options.h"
#include "client/job_view.h"
#include "client/member.h"
#include "client/summary_view.h"
#include "client/terminal.h"

static const struct option_spec options[] = {
    {"verbose", .help = "show the whole listing"},
    {0},
};

static enum status inspect(const struct arguments *arguments, struct api *api)
{
    json_t *job = NULL;
    enum status status = job_input_read(arguments, &job);

    if (status == STATUS_OK)
        status = api_send(api, &(struct api_request){.path = "/v1/inspect", .body = job});
    json_decref(job);
    if (status != STATUS_OK)
        return status;
    if (arguments->json) {
        api_print_reply(api);
        return STATUS_OK;
    }
    const json_t *const problem = json_object_get(api_reply(api), "problem");

    summary_view_print(json_object_get(api_reply(api), "summary"));
    job_view_print_code(json_object_get(api_reply(api), "code"),
                        options_value(arguments, "verbose") != NULL);
    if (problem) {
        putchar('\n');
        terminal_line("It cannot be run as it is: %s", member_text(problem, "detail"));
    }
    return STATUS_OK;
}

const struct command inspect_command = {
    .name = "inspect",
    .operand = "CODE|FILE|-",
    .summary = "describe a snippet or an object, and run nothing",
    .details = "It takes what `snipbench run` takes.\n\n"
               "  snipbench inspect dot.o --symbol dot\n"
               "  snipbench inspect 'vaddps zmm0, zmm1, zmm2'",
    .tables = OPTION_TABLES(options, job_input_options, job_options),
    .run = inspect,
};
