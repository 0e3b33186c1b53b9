/* One copy of a tool, from its start to its end. Used by one thread at a time. */
#pragma once

#include "daemon/sandbox/prototype.h"
#include "daemon/sandbox/tool.h"

struct tool_process {
    int pidfd, input, messages, output;
};

/* As a copy of prototype, unless that is NULL. On failure leaves nothing open. */
bool tool_process_start(const struct spawner *spawner, const char *const argv[],
                        struct prototype *prototype, struct tool_process *out, struct error *err);

bool tool_process_has_ended(const struct tool_process *process);

/* Gives it its whole input and waits for its end. */
bool tool_process_run(struct tool_process *process, const void *input, size_t size,
                      uint32_t wall_ms, struct tool_result *out, struct error *err);

/* Kills it if need be, and releases everything. */
void tool_process_discard(struct tool_process *process);
