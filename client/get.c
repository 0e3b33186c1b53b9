#include <string.h>

#include "client/command.h"
#include "client/comparison_view.h"
#include "client/job_view.h"
#include "client/terminal.h"
#include "client/work.h"

static const struct option_spec options[] = {
    {"wait", "SECONDS", .help = "wait this long for it to end"},
    {0},
};

static enum status get(const struct arguments *arguments, struct api *api)
{
    const char *path = WORK_JOBS;
    uint32_t seconds = 0;
    enum status status = options_count(arguments, "wait", &seconds);

    if (status == STATUS_OK)
        status = work_find(api, NULL, arguments->operands[0], &path);
    if (status != STATUS_OK)
        return status;

    const bool is_job = strcmp(path, WORK_JOBS) == 0;
    if (!is_job && options_value(arguments, "require-stable"))
        return terminal_fail(STATUS_REFUSED, "--require-stable is for one job; list a batch's with "
                                             "`snipbench results --batch ID --stable false`");
    status = work_wait(api, path, seconds);
    if (status != STATUS_OK)
        return status;
    if (strcmp(path, WORK_COMPARISONS) == 0)
        return comparison_view_show(arguments, api);
    return is_job ? job_view_show(arguments, api) : job_view_show_batch(arguments, api);
}

const struct command get_command = {
    .name = "get",
    .operand = "ID",
    .summary = "show a job, a comparison, or the progress of a batch",
    .tables = OPTION_TABLES(options, job_view_options),
    .run = get,
};
