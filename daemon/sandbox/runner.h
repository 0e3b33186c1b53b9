/* The daemon's handle on one core's runner. Safe from any thread. */
#pragma once

#include <stddef.h>

#include "daemon/sandbox/control.h"
#include "daemon/sandbox/ticket.h"
#include "proto/error.h"

struct runner;

struct run_request {
    const void *input; /* the start of the child's shared memory; the rest is zero */
    size_t input_size;
    size_t memory_size;
    uint32_t timeout_ms;
};

struct run_outcome {
    struct ticket_reply end; /* TICKET_EXITED, TICKET_SIGNALED or TICKET_TIMED_OUT */
    int memory_fd;           /* the shared memory as the child left it; the caller closes it */
};

/* On failure returns NULL and fills err. */
struct runner *runner_create(int32_t cpu, struct error *err);

/* Accepts NULL. Kills and reaps the runner. */
void runner_destroy(struct runner *runner);

/* Waits for the request's turn and for its child's end. A runner that has died is replaced, and the
 * request is tried again a few times. On failure there is nothing to close. */
bool runner_run(struct runner *runner, const struct run_request *request,
                const struct run_control *control, struct run_outcome *out, struct error *err);

/* Waits for a turn as a run does, then calls work with this thread on the runner's core, where no
 * child runs until it returns. For the daemon's own code only; work must watch for a cancel. */
bool runner_lend_core(struct runner *runner, const struct run_control *control,
                      void (*work)(void *context), void *context, struct error *err);
