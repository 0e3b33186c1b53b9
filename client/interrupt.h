/* Ctrl-C and SIGTERM, for commands that have work to cancel before they exit. */
#pragma once

#include <stdbool.h>

/* From now on the first such signal is only recorded; a second ends the program. */
void interrupt_catch(void);

bool interrupt_arrived(void);
