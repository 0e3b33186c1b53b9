#include "client/command.h"
#include "client/interrupt.h"
#include "client/job_view.h"
#include "client/member.h"
#include "client/terminal.h"
#include "client/work.h"

static const json_t *first_measurement(const json_t *job)
{
    return json_array_get(json_object_get(json_object_get(job, "result"), "measurements"), 0);
}

static void print_original(const json_t *original)
{
    const json_t *const first = first_measurement(original);
    const json_t *const value = json_object_get(first, "per_snippet");

    if (json_is_number(value))
        terminal_line("replay of %s, which gave %.3f %s at %.19s", member_text(original, "id"),
                      json_number_value(value), member_text(first, "key"),
                      member_text(original, "ended_at"));
    else
        terminal_line("replay of %s (%s)", member_text(original, "id"),
                      member_text(original, "state"));
}

static enum status replay(const struct arguments *arguments, struct api *api)
{
    struct api_request request = {.path = WORK_JOBS, .id = arguments->operands[0]};

    if (!*request.id || *request.id == '.')
        return terminal_fail(STATUS_REFUSED, "give a job's id; `snipbench results` lists jobs");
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
