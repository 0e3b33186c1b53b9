#include "client/command.h"
#include "client/member.h"
#include "client/terminal.h"
#include "proto/macros.h"

static const struct option_spec options[] = {
    {"forget", "NAME", "take a machine that is down off the list", NULL, false},
    {"extensions", .help = "show each machine's ISA extensions"},
    {0},
};

enum { LINE_WIDTH = 92 };

static void print_extensions(const json_t *names)
{
    char line[LINE_WIDTH + 1] = "";
    const json_t *name;
    size_t index;

    json_array_foreach (names, index, name) {
        if (strlen(line) + json_string_length(name) >= LINE_WIDTH) {
            terminal_line(" %s", line);
            line[0] = '\0';
        }
        snprintf(line + strlen(line), sizeof line - strlen(line), " %s", json_string_value(name));
    }
    terminal_line(" %s", line);
}

static void print_machines(const json_t *machines, bool with_extensions)
{
    int width = (int)strlen("HOST");
    const json_t *machine;
    size_t index;

    json_array_foreach (machines, index, machine)
        width = MAX_OF(width, terminal_width(member_text(machine, "hostname")));
    terminal_line("%-*s  STATE  WORKERS  CLOCK  CPU", width, "HOST");
    json_array_foreach (machines, index, machine) {
        const char *const clock = member_text(machine, "clock");
        const char *const name = member_text(machine, "hostname");

        terminal_line("%-*s  %-5s  %7zu  %-5s  %s", terminal_padded(name, width), name,
                      member_is_true(machine, "alive") ? "alive" : "down",
                      json_array_size(json_object_get(machine, "cpus")), *clock ? clock : "-",
                      member_text(machine, "cpu_model"));
        if (with_extensions)
            print_extensions(json_object_get(machine, "extensions"));
    }
}

static enum status hosts(const struct arguments *arguments, struct api *api)
{
    const char *const forgotten = options_value(arguments, "forget");
    const enum status status = api_send(
        api, &(struct api_request){
                 .method = forgotten ? "DELETE" : NULL, .path = "/v1/hosts", .id = forgotten});
    const json_t *const broker = json_object_get(api_reply(api), "broker");

    if (status != STATUS_OK)
        return status;
    if (arguments->json)
        api_print_reply(api);
    else
        print_machines(json_object_get(api_reply(api), "items"),
                       options_value(arguments, "extensions") != NULL);
    if (json_is_false(json_object_get(broker, "connected")))
        terminal_note("the daemon is cut off from %s: %s", member_text(broker, "url"),
                      member_text(broker, "detail"));
    return STATUS_OK;
}

const struct command hosts_command = {
    .name = "hosts",
    .summary = "list the machines of the fleet",
    .details = "Jobs go to them with --on-host, --on-cpu and --on-each:\n\n"
               "  snipbench run 'imul rax, rax' --on-cpu EPYC\n"
               "  snipbench sweep --extension BMI2 --on-each cpu",
    .tables = OPTION_TABLES(options),
    .run = hosts,
};
