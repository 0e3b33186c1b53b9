#include "client/batch.h"
#include "client/command.h"
#include "client/interrupt.h"
#include "client/job_input.h"
#include "client/job_options.h"
#include "client/job_view.h"
#include "client/work.h"

static const struct option_spec options[] = {
    {"no-wait", .help = "print the job's id and leave it to run"},
    {0},
};

static enum status follow(const struct arguments *arguments, struct api *api)
{
    /* On each CPU model, the job has become a batch. */
    if (json_object_get(api_reply(api), "total"))
        return batch_follow(arguments, api);

    enum status status = work_follow(api, WORK_JOBS);
    if (status == STATUS_OK) {
        status = job_view_show(arguments, api);
        job_input_hint(arguments, api_reply(api));
    }
    return status;
}

static enum status run(const struct arguments *arguments, struct api *api)
{
    const bool waits = !options_value(arguments, "no-wait");
    json_t *job = NULL;
    enum status status = job_input_read(arguments, &job);

    if (status == STATUS_OK) {
        if (waits)
            interrupt_catch();
        /* Most jobs end within this second, and so take one request. */
        status = api_send(
            api, &(struct api_request){.path = WORK_JOBS, .wait_seconds = waits, .body = job});
    }
    json_decref(job);
    if (status != STATUS_OK)
        return status;
    return waits ? follow(arguments, api) : work_print_id(api, arguments->json);
}

const struct command run_command = {
    .name = "run",
    .operand = "CODE|FILE|-",
    .summary = "measure a snippet, or a function of an object",
    .details = "The argument is assembly, a file, or - for standard input. It may also hold a job\n"
               "as JSON, whose fields the options override. Ctrl-C cancels the job.\n\n"
               "  snipbench run 'imul rax, rax'\n"
               "  snipbench run --instruction 'imul r64, r64'\n"
               "  snipbench run --hex 480fafc0 --label commit=4f2a\n"
               "  snipbench run chase.s --register rdi=0x30000 --memory 0x30000:4096\n"
               "  snipbench run sum.o --symbol sum --arg buffer:4096:read --arg int:1024",
    .tables = OPTION_TABLES(job_input_options, options, job_options, job_view_options),
    .run = run,
};
