/* The static description of a job's code, and what a function's first call showed. */
#pragma once

#include <jansson.h>

void summary_view_print(json_t *summary);

/* Prints nothing for a snippet's result. */
void summary_view_print_call(const json_t *result);
