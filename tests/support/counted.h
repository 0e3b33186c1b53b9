/* The kernels of tests/kernels/counted.c, counted by a daemon. Any failure aborts. */
#pragma once

#include "tests/support/objects.h"

/* Ends with NULL. Neither "masked" nor the long-running ones are among them. */
extern const char *const counted_kernels[];

/* The job, done. The caller owns it. */
json_t *counted_run(struct http *http, const struct object *object, const char *symbol, long size);

/* Requires that each instruction of the job has the count and the masked lanes that single-stepping
 * finds, and that the function returns the same. */
void counted_require_as_stepped(const json_t *job, const struct object *object, const char *symbol,
                                long size);

/* The total of a function among "functions" of counts or of an invocation; 0 if it did not run. */
uint64_t counted_total_of(const json_t *totals, const char *symbol);
