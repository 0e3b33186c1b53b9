/* Chooses the syntax of split text, and writes the input of GNU as. Pure functions. */
#pragma once

#include "daemon/code/text.h"
#include "proto/job.h"

/* Defined by the input's last line, so an object without it is of text that was cut short. */
#define DIALECT_END_SYMBOL "snipbench.end"
#define DIALECT_END_LINE DIALECT_END_SYMBOL " = 1\n"

/* Whether text has a global symbol. */
bool dialect_exports(const struct text *text);

/* Whether it also has no code before its first label, and a ret or a .type of function. */
bool dialect_defines_function(const struct text *text);

/* What was asked for, else AT&T if a %register occurs, else Intel. */
enum job_syntax dialect_choose(const struct text *text, enum job_syntax asked);

/* Refuses what as would accept with another meaning than the writer's. The caller frees
 * out->data, after a failure too. */
bool dialect_write(const struct text *text, enum job_syntax syntax, struct bytes *out,
                   struct error *err);

/* The statement on a line of that input, or the nearest one. text has a statement. */
const struct text_piece *dialect_statement_at(const struct text *text, uint64_t input_line);
