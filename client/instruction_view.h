/* What results of instruction jobs and of mode decode have beside their measurements. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Prints nothing for other results. */
void instruction_view_print(const json_t *result, bool verbose);
