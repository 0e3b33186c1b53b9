/* Turns a snippet's faults into mapped pages or into a report. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* In the runner; children inherit the handlers. */
bool signals_install(void);

/* Called by enter.S. */
void signals_handle(int signal, const siginfo_t *info, const ucontext_t *context);
