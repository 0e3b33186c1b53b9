#pragma once

/* Runs the snippet a single time, untimed, and reports its registers and the memory asked for. */
void once_run_snippet(void);
