#include "client/job_view.h"

#include <math.h>
#include <stdlib.h>

#include "client/count_view.h"
#include "client/instruction_view.h"
#include "client/member.h"
#include "client/summary_view.h"
#include "client/terminal.h"
#include "client/tree_view.h"
#include "client/work.h"
#include "proto/macros.h"

enum { BRIEF_LISTING = 20, WIDEST_KEY = 60, ID_WIDTH = 34, BEGINNING_SIZE = 128 };

const struct option_spec job_view_options[] = {
    {"verbose", .help = "also show the method, the starting state and the whole listing"},
    {"callgrind", "FILE", .help = "also write the counts of mode count there, for KCachegrind"},
    JOB_VIEW_REQUIRE_STABLE,
    {0},
};

struct number_text job_view_number(const json_t *object, const char *key)
{
    const json_t *const member = json_object_get(object, key);
    const double value = json_number_value(member);
    struct number_text out = {"n/a"};

    if (json_is_number(member) && value != 0 && (fabs(value) < 0.01 || fabs(value) > 1e20))
        snprintf(out.text, sizeof out.text, "%.2g", value);
    else if (json_is_number(member))
        snprintf(out.text, sizeof out.text, "%.*f", fabs(value) < 1 ? 3 : 2, value);
    return out;
}

struct number_text job_view_interval(const json_t *object)
{
    struct number_text out = {"n/a"};

    if (json_is_number(json_object_get(object, "low")))
        snprintf(out.text, sizeof out.text, "%.30s to %.30s", job_view_number(object, "low").text,
                 job_view_number(object, "high").text);
    return out;
}

static bool is_stable(const json_t *result)
{
    return member_is_true(result, "stable");
}

void job_view_print_code(const json_t *code, bool verbose)
{
    const json_t *const instructions = json_object_get(code, "instructions");
    const size_t count = json_array_size(instructions);
    const size_t shown = verbose ? count : MIN_OF(count, BRIEF_LISTING);

    if (count)
        putchar('\n');
    for (size_t i = 0; i < shown; i++) {
        const json_t *const instruction = json_array_get(instructions, i);
        terminal_line("  %4lld  %s%s%s", member_integer(instruction, "offset"),
                      member_text(instruction, "text"),
                      json_object_get(instruction, "target") ? "  # " : "",
                      member_text(instruction, "target"));
    }
    if (shown < count)
        terminal_line("        and %zu more; --verbose lists them", count - shown);
}

static void print_measurement(const json_t *result, const json_t *measurement, int width)
{
    const char *const key = member_text(measurement, "key");

    if (!json_is_number(json_object_get(measurement, "per_snippet"))) {
        terminal_line("%-*s  %11s  (%s)", width, key, "n/a",
                      member_text(json_object_get(result, "unavailable"), key));
        return;
    }

    terminal_line("%-*s  %11s  %15s  %20s  %7lld%s", width, key,
                  job_view_number(measurement, "per_snippet").text,
                  job_view_number(measurement, "per_instruction").text,
                  job_view_interval(measurement).text, member_integer(measurement, "samples"),
                  is_stable(result) ? "" : "  UNSTABLE");
}

static void print_measurements(const json_t *result)
{
    const json_t *const measurements = json_object_get(result, "measurements");
    const json_t *measurement;
    size_t i, width = 0;

    json_array_foreach (measurements, i, measurement)
        width = MAX_OF(width, MIN_OF(strlen(member_text(measurement, "key")), WIDEST_KEY));
    printf("\n%*s  %11s  %15s  %20s  %7s\n", (int)width, "",
           json_object_get(result, "returned") ? "per call" : "per snippet", "per instruction",
           "interval", "samples");
    json_array_foreach (measurements, i, measurement)
        print_measurement(result, measurement, (int)width);
    putchar('\n');
    if (!is_stable(result))
        terminal_line("UNSTABLE: %s", member_text(result, "unstable"));
    fputs(is_stable(result) ? "stable; " : "", stdout);
    if (json_object_get(result, "nanoseconds"))
        printf("%s ns; ", job_view_number(result, "nanoseconds").text);
    if (json_is_integer(json_object_get(result, "cpu")))
        terminal_line("clock %s, CPU %lld", member_text(result, "clock"),
                      member_integer(result, "cpu"));
    else
        terminal_line("clock %s", member_text(result, "clock"));
}

/* Counts on one line, then a line for each reason why some are missing. */
static void print_validation(const json_t *result)
{
    json_t *const counted = json_array();
    json_t *const missing = json_object();
    json_t *const lines = json_object();
    const char *key;
    json_t *value;

    json_object_foreach (json_object_get(result, "validation"), key, value) {
        const char *const reason = member_text(json_object_get(result, "unavailable"), key);

        if (json_is_integer(value))
            json_array_append_new(counted, json_sprintf("%s=%lld", key, json_integer_value(value)));
        else
            json_object_set_new(missing, reason, json_integer(member_integer(missing, reason) + 1));
    }
    json_object_set_new(lines, "validation:", counted);
    tree_view_print(lines, 0);
    json_object_foreach (missing, key, value)
        terminal_line("             %lld n/a: %s", json_integer_value(value), key);
    json_decref(missing);
    json_decref(lines);
}

static void print_section(const char *title, json_t *members)
{
    if (!json_object_size(members))
        return;
    printf("\n%s\n", title);
    tree_view_print(members, 2);
}

static void print_requested(const json_t *result, bool verbose)
{
    static const char *const details[] = {"validation", "method", "start", "host"};
    const char *const harness = member_text(result, "harness");
    json_t *const raw = json_object();
    const json_t *measurement;
    size_t i;

    json_array_foreach (json_object_get(result, "measurements"), i, measurement)
        if (json_object_get(measurement, "raw"))
            json_object_set(raw, member_text(measurement, "key"),
                            json_object_get(measurement, "raw"));
    print_section("raw samples", raw);
    json_decref(raw);
    for (i = 0; verbose && i < COUNT_OF(details); i++)
        print_section(details[i], json_object_get(result, details[i]));
    if (verbose && json_object_get(result, "summary")) {
        putchar('\n');
        summary_view_print(json_object_get(result, "summary"));
    }
    if (*harness) {
        puts("\nharness");
        terminal_block("  ", harness, strlen(harness));
    }
}

static void print_error(json_t *error)
{
    const char *const detail = member_text(error, "detail");
    json_t *const place = json_copy(error);

    putchar('\n');
    terminal_line("FAILED: %s", member_text(error, "code"));
    terminal_block("  ", detail, strlen(detail));
    json_object_del(place, "code");
    json_object_del(place, "detail");
    tree_view_print(place, 2);
    json_decref(place);
}

/* Where a job with "on" ran, or was to; else "". */
static const char *machine_of(const json_t *job)
{
    const json_t *const on = json_object_get(json_object_get(job, "job"), "on");
    const json_t *const host = json_object_get(json_object_get(job, "result"), "host");

    if (on && host)
        return member_text(host, "hostname");
    return member_text(on, json_object_get(on, "host") ? "host" : "cpu");
}

static void print_job(const json_t *job, bool verbose)
{
    const json_t *const result = json_object_get(job, "result");
    const char *key;
    const json_t *value;

    terminal_line("job    %s (%s)", member_text(job, "id"), member_text(job, "state"));
    if (*member_text(job, "name"))
        terminal_line("name   %s", member_text(job, "name"));
    if (*member_text(job, "submitter"))
        terminal_line("from   %s", member_text(job, "submitter"));
    if (*machine_of(job))
        terminal_line("on     %s", machine_of(job));
    json_object_foreach (json_object_get(job, "labels"), key, value)
        terminal_line("label  %s=%s", key, json_string_value(value));
    if (json_object_get(result, "counts")) {
        count_view_print(result, verbose);
        print_requested(result, verbose);
        return;
    }
    if (!json_object_get(result, "form"))
        job_view_print_code(json_object_get(result, "code"), verbose);
    if (member_is(job, "state", "failed"))
        print_error(json_object_get(job, "error"));
    if (!member_is(job, "state", "done"))
        return;
    instruction_view_print(result, verbose);
    print_measurements(result);
    summary_view_print_call(result);
    print_validation(result);
    print_requested(result, verbose);
}

static enum status job_status(const struct arguments *arguments, const json_t *job)
{
    if (work_is_pending(job))
        return STATUS_PENDING;
    if (!member_is(job, "state", "done"))
        return STATUS_FAILED;
    if (options_value(arguments, "require-stable") && !is_stable(json_object_get(job, "result")))
        return STATUS_UNSTABLE;
    return STATUS_OK;
}

enum status job_view_batch_status(const json_t *batch)
{
    if (work_is_pending(batch))
        return STATUS_PENDING;
    return member_is_true(batch, "passed") ? STATUS_OK : STATUS_FAILED;
}

enum status job_view_show(const struct arguments *arguments, struct api *api)
{
    if (arguments->json)
        api_print_reply(api);
    else
        print_job(api_reply(api), options_value(arguments, "verbose") != NULL);

    const enum status status = job_status(arguments, api_reply(api));
    const char *const profile = options_value(arguments, "callgrind");
    if (!profile || !member_is(api_reply(api), "state", "done"))
        return status;
    const enum status saved = count_view_save_callgrind(api, profile);
    return saved == STATUS_OK ? status : saved;
}

void job_view_batch_summary(const json_t *batch, char text[BATCH_SUMMARY_SIZE])
{
    snprintf(text, BATCH_SUMMARY_SIZE,
             "batch %s (%s): of %lld jobs, %lld done, %lld failed, %lld cancelled",
             member_text(batch, "id"), member_text(batch, "state"), member_integer(batch, "total"),
             member_integer(batch, "done"), member_integer(batch, "failed"),
             member_integer(batch, "cancelled"));
}

enum status job_view_show_batch(const struct arguments *arguments, const struct api *api)
{
    char summary[BATCH_SUMMARY_SIZE];

    job_view_batch_summary(api_reply(api), summary);
    if (arguments->json)
        api_print_reply(api);
    else
        terminal_line("%s", summary);
    return job_view_batch_status(api_reply(api));
}

/* A job without a name of its own is called by its hash, which tells a reader nothing. */
static void begin_listing(const json_t *job, char text[BEGINNING_SIZE])
{
    const json_t *const instructions =
        json_object_get(json_object_get(json_object_get(job, "result"), "code"), "instructions");
    const size_t count = json_array_size(instructions);

    *text = '\0';
    if (count && !*member_text(json_object_get(job, "job"), "name") &&
        !json_object_get(json_object_get(job, "result"), "form") &&
        !json_object_get(json_object_get(job, "result"), "returned"))
        snprintf(text, BEGINNING_SIZE, "  %s%s",
                 member_text(json_array_get(instructions, 0), "text"), count > 1 ? "; ..." : "");
}

const json_t *job_view_leading(const json_t *job)
{
    const json_t *measurement;
    size_t i;

    json_array_foreach (json_object_get(json_object_get(job, "result"), "measurements"), i,
                        measurement)
        if (json_is_number(json_object_get(measurement, "per_snippet")))
            return measurement;
    return NULL;
}

void job_view_row(const json_t *job, bool first)
{
    const json_t *const result = json_object_get(job, "result");
    const json_t *const error = json_object_get(job, "error");
    const json_t *const value = job_view_leading(job);
    const char *state = member_text(job, "state");
    const char *why = member_text(error, "detail");
    char beginning[BEGINNING_SIZE];

    begin_listing(job, beginning);
    if (member_is(job, "state", "done")) {
        const bool imported = member_is(result, "clock", "imported");
        state = imported ? "imported" : is_stable(result) ? "stable" : "UNSTABLE";
        why = imported ? "" : member_text(result, "unstable");
    } else if (member_is(job, "state", "failed")) {
        state = member_text(error, "code");
    }
    if (first)
        printf("%-*s  %10s %-12s  %-19s  %s\n", ID_WIDTH, "ID", "VALUE", "", "STATE", "NAME");
    terminal_line("%-*s  %10s %-12s  %-19s  %s%s%s%s%s%s%s", ID_WIDTH, member_text(job, "id"),
                  job_view_number(value, "per_snippet").text, member_text(value, "key"), state,
                  member_text(job, "name"), beginning, *machine_of(job) ? "  on " : "",
                  machine_of(job), *why ? "  (" : "", why, *why ? ")" : "");
}
