#include "client/command.h"
#include "client/interrupt.h"
#include "client/job_view.h"
#include "client/member.h"
#include "client/terminal.h"
#include "client/work.h"

static void print_original(const json_t *original)
{
    const json_t *const first = job_view_leading(original);

    if (first)
        terminal_line("replay of %s, which gave %.3f %s at %.19s", member_text(original, "id"),
                      member_number(first, "per_snippet"), member_text(first, "key"),
                      member_text(original, "ended_at"));
    else
        terminal_line("replay of %s (%s)", member_text(original, "id"),
                      member_text(original, "state"));
}

static enum status replay(const struct arguments *arguments, struct api *api)
{
    struct api_request request = {.path = WORK_JOBS, .id = arguments->operands[0]};

    enum status status = api_send(api, &request);
    if (status != STATUS_OK)
        return status;

    json_t *const original = json_incref(api_reply(api));
    request.method = "POST";
    request.suffix = "/replay";
    interrupt_catch();
    status = api_send(api, &request);
    if (status == STATUS_OK)
        status = work_follow(api, WORK_JOBS);
    if (status == STATUS_OK) {
        status = job_view_show(arguments, api);
        if (!arguments->json)
            print_original(original);
    }
    json_decref(original);
    return status;
}

const struct command replay_command = {
    .name = "replay",
    .operand = "ID",
    .summary = "run a stored job again",
    .details = "The new job has the one label replay_of, and is part of no series or comparison.",
    .tables = OPTION_TABLES(job_view_options),
    .run = replay,
};
