/* A command of the client. Each has a file of its own and a row in main.c. */
#pragma once

#include "client/api.h"
#include "client/options.h"
#include "client/status.h"

struct command {
    const char *name;
    const char *operand; /* the one argument as help shows it, in [ ] if optional; or NULL */
    const char *summary;
    const char *details;                     /* help text below the summary, or NULL */
    const struct option_spec *const *tables; /* its options beside the common ones; may be NULL */
    enum status (*run)(const struct arguments *arguments, struct api *api);
};

extern const struct command run_command, inspect_command, batch_command, get_command,
    cancel_command, results_command, host_command, hosts_command, doctor_command, events_command;
extern const struct command compare_command, history_command, replay_command, import_command;
extern const struct command delete_command, backup_command, metrics_command;
extern const struct command sweep_command, table_command, analyze_command;
