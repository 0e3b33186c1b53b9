/* A way to repeat a block that overwrites its own pointers, such as `mov edx, [rax]; xor eax, eax`:
 * set them again after each copy. That costs a little, so the result is a bound and says so. */
#pragma once

#include "daemon/measure/planner.h"
#include "proto/result.h"

/* Fills out with the analysed snippet followed by the moves. False if there is nothing to reload,
 * or no memory. The caller frees out's code alone; the rest is borrowed. */
bool reload_extend(const struct analysis *analysis, struct snippet *out);

/* Makes the result of the extended snippet speak of the analysed one. False when out of memory. */
bool reload_qualify(const struct analysis *analysis, struct result *result);
