/* snipbench: the command line of snipbenchd. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "client/command.h"
#include "client/terminal.h"
#include "proto/macros.h"
#include "proto/spelling.h"

static const struct command *const commands[] = {
    &run_command,     &inspect_command, &batch_command,  &get_command,     &cancel_command,
    &results_command, &sweep_command,   &table_command,  &analyze_command, &compare_command,
    &history_command, &replay_command,  &import_command, &host_command,    &hosts_command,
    &doctor_command,  &events_command,  &delete_command, &backup_command,  &metrics_command,
};

static void print_overview(void)
{
    puts("Usage: snipbench COMMAND [OPTION...]\n\n"
         "Measures x86-64 code through a snipbenchd.\n\nCommands:");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-8s %-12s %s\n", commands[i]->name,
               commands[i]->operand ? commands[i]->operand : "", commands[i]->summary);
    options_print_help(NULL);
    puts("\n`snipbench COMMAND --help` tells more. SNIPBENCH_TOKEN holds the daemon's token.\n\n"
         "Exit status: 0 done; 1 a job failed or was cancelled, or a comparison did not pass;\n"
         "2 bad input, or refused;\n"
         "3 no daemon, or it cannot serve; 4 not stable (--require-stable); 5 not ended yet;\n"
         "130 interrupted.");
}

static void print_help(const struct command *command)
{
    printf("Usage: snipbench %s [OPTION...]%s%s\n\nTo %s.\n", command->name,
           command->operand ? " " : "", command->operand ? command->operand : "", command->summary);
    if (command->details)
        printf("\n%s\n", command->details);
    options_print_help(command->tables);
}

static const struct command *find_command(const char *name)
{
    struct spelling search = {.typed = name};

    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
        spelling_offer(&search, commands[i]->name);
    }
    if (search.nearest)
        terminal_note("unknown command \"%s\"; did you mean %s?", name, search.nearest);
    else
        terminal_note("unknown command \"%s\"; `snipbench --help` lists them", name);
    return NULL;
}

static enum status execute(const struct command *command, const struct arguments *arguments)
{
    if (options_value(arguments, "help")) {
        print_help(command);
        return STATUS_OK;
    }
    if (!command->operand && arguments->operand_count)
        return terminal_fail(STATUS_REFUSED,
                             "%s takes only options, and \"%s\" is none; see --help", command->name,
                             arguments->operands[0]);
    if (command->operand && arguments->operand_count != 1 &&
        (arguments->operand_count || command->operand[0] != '['))
        return terminal_fail(
            STATUS_REFUSED, "%s takes one argument, %s; %s", command->name, command->operand,
            arguments->operand_count ? "put quotes around one that has spaces" : "see --help");

    struct api *const api = api_create(
        &(struct api_settings){.url = options_value(arguments, "url"),
                               .cacert = options_value(arguments, "cacert"),
                               .idempotency_key = options_value(arguments, "idempotency-key"),
                               .json = arguments->json});
    if (!api)
        return STATUS_REFUSED;
    const enum status status = command->run(arguments, api);
    api_destroy(api);
    return status;
}

/* The common options may come before the command. Returns argc if there is none. */
static int command_index(int argc, char **argv)
{
    int index = 1;

    while (index < argc && argv[index][0] == '-')
        index += options_is_common_with_value(argv[index]) ? 2 : 1;
    return MIN_OF(index, argc);
}

static enum status without_command(int argc, char **argv)
{
    const char *const last = argv[argc - 1];

    if (strcmp(last, "--version") == 0)
        puts("snipbench " SNIPBENCH_VERSION);
    else if (strcmp(last, "--help") == 0 || strcmp(last, "-h") == 0 || strcmp(last, "help") == 0)
        print_overview();
    else
        return terminal_fail(STATUS_REFUSED,
                             "give a command, as in: snipbench run 'imul rax, rax'; "
                             "`snipbench --help` lists them");
    return STATUS_OK;
}

static enum status dispatch(int argc, char **argv)
{
    const int index = command_index(argc, argv);
    const bool asks_help = index < argc && strcmp(argv[index], "help") == 0;

    if (index + asks_help == argc)
        return without_command(argc, argv);

    const struct command *const command = find_command(argv[index + asks_help]);
    if (!command)
        return STATUS_REFUSED;
    if (asks_help) {
        print_help(command);
        return STATUS_OK;
    }

    struct arguments arguments;
    memmove(argv + index, argv + index + 1, (size_t)(argc - index) * sizeof *argv);
    enum status status = options_parse(argc - 1, argv, command->tables, &arguments);
    if (status == STATUS_OK)
        status = execute(command, &arguments);
    free(arguments.options);
    return status;
}

int main(int argc, char **argv)
{
    setvbuf(stderr, NULL, _IOLBF, 0);
    const enum status status = dispatch(argc, argv);

    if (fflush(stdout) != 0 || ferror(stdout))
        return terminal_fail(STATUS_REFUSED, "cannot write the output: %s", strerror(errno));
    return (int)status;
}
