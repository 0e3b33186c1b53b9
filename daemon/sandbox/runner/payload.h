/* What a runner's children do; the measuring code supplies both functions. */
#pragma once

#include <stdbool.h>

/* Once, in the runner: set-up that every child inherits. */
bool payload_prepare(void);

/* In a child. Must close the runner's descriptors and call confine_enter before it runs a submitted
 * byte. SIGALRM says that the time is up; SIGKILL follows. */
_Noreturn void payload_run(void *shared, int shared_fd);
