/* From a job's text or bytes to a snippet. */
#pragma once

#include "daemon/measure/snippet.h"

/* Keeps confined assemblers started and waiting. Safe from any thread. */
struct assembler;

/* Call it from a thread that is off the worker cores: the assemblers inherit its affinity. Where as
 * is missing or cannot be confined, each job with text fails. NULL when out of memory. */
struct assembler *assembler_create(struct error *err);

/* Accepts NULL. Leaves no process behind. */
void assembler_destroy(struct assembler *assembler);

/* Assembles the job's code and init, and merges its annotations with its fields. On failure
 * fills err with a job error and leaves nothing to free. */
bool source_build_snippet(struct assembler *assembler, const struct job *job, struct snippet *out,
                          struct error *err);

/* If the job's asm defines a global function, or comes with symbol or args, fills out as if it had
 * been given as that object; else leaves out zeroed. out borrows from job, but for its object,
 * which the caller frees either way. On failure fills err with a job error. */
bool source_find_function(struct assembler *assembler, const struct job *job, struct job *out,
                          struct error *err);
