#include "client/command.h"
#include "client/job_view.h"
#include "client/member.h"
#include "client/terminal.h"
#include "client/work.h"

enum { STOP_SECONDS = 10 };

static enum status cancel(const struct arguments *arguments, struct api *api)
{
    const char *path = WORK_JOBS;
    enum status status = work_find(api, "DELETE", arguments->operands[0], &path);

    if (status == STATUS_OK)
        status = work_wait(api, path, STOP_SECONDS);
    if (status != STATUS_OK)
        return status;

    const json_t *const reply = api_reply(api);
    if (strcmp(path, WORK_BATCHES) == 0)
        job_view_show_batch(arguments, api);
    else if (arguments->json)
        api_print_reply(api);
    else
        terminal_line("%s %s (%s)", strcmp(path, WORK_JOBS) ? "comparison" : "job",
                      member_text(reply, "id"), member_text(reply, "state"));
    return work_is_pending(reply) ? STATUS_PENDING : STATUS_OK;
}

const struct command cancel_command = {
    .name = "cancel",
    .operand = "ID",
    .summary = "cancel a job, or what is left of a batch or a comparison",
    .details = "What has already ended keeps its result.",
    .run = cancel,
};
