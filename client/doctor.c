#include "client/command.h"
#include "client/member.h"
#include "client/terminal.h"

static const struct option_spec doctor_options[] = {
    {.name = "no-measure", .help = "show the last measurements, and leave the workers alone"},
    {0},
};

static void print_noise(const json_t *workers)
{
    size_t index;
    const json_t *worker;

    terminal_line("%s", "");
    terminal_line("CPU  CLOCK   SPREAD  STABLE  DROPPED  SWITCHES/S  MEASURED");
    json_array_foreach (workers, index, worker) {
        const json_t *const noise = json_object_get(worker, "noise");
        const json_t *const switches = json_object_get(noise, "switches_per_second");
        char rate[32] = "n/a";

        if (!json_is_object(noise)) {
            terminal_line("%3lld  %-5s  not measured", member_integer(worker, "cpu"),
                          member_text(worker, "clock"));
            continue;
        }
        if (json_is_number(switches))
            snprintf(rate, sizeof rate, "%.0f", json_number_value(switches));
        terminal_line("%3lld  %-5s  %6.2f%%  %3lld/%-2lld  %6.1f%%  %10s  %lld s ago",
                      member_integer(worker, "cpu"), member_text(worker, "clock"),
                      100 * member_number(noise, "spread"), member_integer(noise, "stable_runs"),
                      member_integer(noise, "runs"), 100 * member_number(noise, "dropped"), rate,
                      member_integer(noise, "age_seconds"));
    }
}

static void print_check(const json_t *check)
{
    terminal_line("%-7s  %-12s  %s", member_text(check, "state"), member_text(check, "name"),
                  member_text(check, "detail"));
    if (*member_text(check, "cure"))
        terminal_line("%23s$ %s", "", member_text(check, "cure"));
}

static enum status doctor(const struct arguments *arguments, struct api *api)
{
    enum status status =
        api_send(api, options_value(arguments, "no-measure")
                          ? &(struct api_request){.path = "/v1/host"}
                          : &(struct api_request){.method = "POST", .path = "/v1/host/checks"});
    size_t index;
    const json_t *check;

    if (status != STATUS_OK)
        return status;
    json_array_foreach (json_object_get(api_reply(api), "checks"), index, check) {
        if (!arguments->json)
            print_check(check);
        if (member_is(check, "state", "fail"))
            status = STATUS_FAILED;
    }
    if (arguments->json)
        api_print_reply(api);
    else
        print_noise(json_object_get(api_reply(api), "workers"));
    return status;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "check how fit the machine is for measuring",
    .details = "Each check is ok, warn (results are less exact), fail (jobs fail) or unknown. Run\n"
               "the commands that it shows on the daemon's machine. The exit status is 1 if a\n"
               "check fails.",
    .tables = OPTION_TABLES(doctor_options),
    .run = doctor,
};
