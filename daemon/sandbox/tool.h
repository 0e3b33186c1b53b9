/* A confined program that turns one input into one output, and is never used twice. Copies are
 * started ahead and wait on their input. They run where the thread that created the tool may. */
#pragma once

#include "daemon/sandbox/spawn.h"
#include "proto/hex.h"

/* For a program that wants the name of its output. Descriptor 3 is the same file. */
#define TOOL_OUTPUT_PATH "/proc/self/fd/3"

struct tool_spec {
    const char *const *argv; /* starts with an absolute path; must outlive the tool */
    struct bytes embedded;   /* the program itself, if argv starts with a mere name */
    struct spawn_limits limits;
    uint32_t wall_ms; /* from the first byte of input */
    uint32_t ahead;   /* copies to keep waiting; the program must then be linked dynamically */
};

enum tool_end {
    TOOL_SUCCEEDED,
    TOOL_FAILED, /* a status other than 0, or a crash */
    TOOL_OUT_OF_TIME,
    TOOL_OUTPUT_TOO_LARGE,
};

/* All of it is untrusted. A NUL follows the data of each. */
struct tool_result {
    enum tool_end end;
    struct bytes output;   /* empty unless it succeeded */
    struct bytes messages; /* standard output and standard error */
};

/* Safe from any thread. */
struct tool;

/* On failure returns NULL and fills err, as spawner_create does. */
struct tool *tool_create(const struct tool_spec *spec, struct error *err);

/* Accepts NULL. No run may be under way. Leaves no process behind. */
void tool_destroy(struct tool *tool);

/* False if the program could not be run at all; then there is nothing to free. */
bool tool_run(struct tool *tool, const void *input, size_t size, struct tool_result *out,
              struct error *err);

void tool_result_free(struct tool_result *result);
