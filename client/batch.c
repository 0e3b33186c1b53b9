#include "client/batch.h"

#include <stdlib.h>

#include "client/batch_file.h"
#include "client/command.h"
#include "client/input.h"
#include "client/interrupt.h"
#include "client/job_options.h"
#include "client/job_view.h"
#include "client/member.h"
#include "client/progress.h"
#include "client/terminal.h"
#include "client/work.h"
#include "proto/bulk_json.h"

static const struct option_spec options[] = {
    {"no-wait", .help = "print the batch's id and leave it to run"},
    JOB_VIEW_REQUIRE_STABLE,
    {0},
};

struct stream {
    const struct arguments *arguments;
    struct progress progress;
    size_t received, unstable;
};

static void show_job(void *context, const char *line, size_t size)
{
    struct stream *const stream = context;
    json_t *const job = bulk_json_load(line, size, 0, NULL);

    if (!job) /* shows in the count of those received */
        return;
    progress_make_room(&stream->progress);
    if (stream->arguments->json)
        terminal_block("", line, size);
    else
        job_view_row(job, stream->received == 0);
    stream->unstable += member_is(job, "state", "done") &&
                        !member_is_true(json_object_get(job, "result"), "stable");
    progress_show(&stream->progress, ++stream->received);
    json_decref(job);
}

static enum status conclude(const struct stream *stream, const json_t *batch)
{
    const enum status status = job_view_batch_status(batch);
    char summary[BATCH_SUMMARY_SIZE];

    job_view_batch_summary(batch, summary);
    terminal_note("%s; %zu not stable", summary, stream->unstable);
    if (status == STATUS_OK && stream->unstable &&
        options_value(stream->arguments, "require-stable"))
        return STATUS_UNSTABLE;
    return status;
}

static enum status follow(const struct arguments *arguments, struct api *api, const json_t *batch)
{
    const char *const id = member_text(batch, "id");
    const size_t total = (size_t)member_integer(batch, "total");
    struct stream stream = {.arguments = arguments, .progress = progress_start(total)};
    enum status status = api_send(api, &(struct api_request){.path = WORK_BATCHES,
                                                             .id = id,
                                                             .suffix = "/results",
                                                             .read_line = show_job,
                                                             .context = &stream});

    progress_hide(&stream.progress);
    if (status == STATUS_OK && stream.received != total)
        status = terminal_fail(STATUS_UNAVAILABLE, "the daemon sent %zu of %zu results",
                               stream.received, total);
    if (status == STATUS_OK)
        status = api_send(api, &(struct api_request){.path = WORK_BATCHES, .id = id});
    if (status == STATUS_OK)
        return conclude(&stream, api_reply(api));
    if (status == STATUS_INTERRUPTED)
        return work_abandon(api, WORK_BATCHES, id);
    return terminal_fail(
        status, "the batch was accepted; `snipbench results --all --batch %s` shows it", id);
}

enum status batch_follow(const struct arguments *arguments, struct api *api)
{
    json_t *const accepted = json_incref(api_reply(api));
    const enum status status = follow(arguments, api, accepted);

    json_decref(accepted);
    return status;
}

/* The daemon knows a job by its index, and the user by its line. */
static void locate_refusal(const char *path, const struct batch_file *file, const json_t *problem)
{
    const char *const pointer = member_text(problem, "pointer");

    if (strncmp(pointer, "/jobs/", strlen("/jobs/")) != 0)
        return;
    const json_t *const line =
        json_array_get(file->lines, strtoul(pointer + strlen("/jobs/"), NULL, 10));
    if (line)
        terminal_note("that job is at line %lld of %s", json_integer_value(line), input_name(path));
}

static enum status submit(const struct arguments *arguments, struct api *api, bool waits)
{
    const char *const path = arguments->operands[0];
    struct batch_file file;
    enum status status = batch_file_read(path, &file);

    if (status == STATUS_OK)
        status = job_options_apply(arguments, json_object_get(file.body, "defaults"));
    if (status == STATUS_OK) {
        if (waits)
            interrupt_catch();
        status = api_send(api, &(struct api_request){.path = WORK_BATCHES, .body = file.body});
        if (status == STATUS_REFUSED)
            locate_refusal(path, &file, api_reply(api));
    }
    batch_file_free(&file);
    return status;
}

static enum status batch(const struct arguments *arguments, struct api *api)
{
    const bool waits = !options_value(arguments, "no-wait");
    enum status status = submit(arguments, api, waits);

    if (status != STATUS_OK)
        return status;
    return waits ? batch_follow(arguments, api) : work_print_id(api, arguments->json);
}

const struct command batch_command = {
    .name = "batch",
    .operand = "FILE|-",
    .summary = "measure many snippets",
    .details =
        "The file holds {\"defaults\": {...}, \"jobs\": [...]}, a JSON list of jobs, a JSON job\n"
        "on each line, or BHive's hex,frequency lines. The options are defaults for every\n"
        "job. Results come in the file's order, with --json one job a line. Ctrl-C cancels\n"
        "the batch.\n\n"
        "  snipbench batch blocks.csv --label commit=4f2a",
    .tables = OPTION_TABLES(options, job_options),
    .run = batch,
};
