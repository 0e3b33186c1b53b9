/* The LLVM-EXEGESIS-* comments of a snippet file. Pure functions. */
#pragma once

#include "daemon/code/text.h"
#include "daemon/measure/snippet.h"

/* Adds them to snippet, which holds the job's own fields. A malformed annotation, or one that
 * contradicts those fields, is a job error with its line. */
bool annotations_apply(const struct text *text, struct snippet *snippet, struct error *err);

/* For text in which they would have no effect: fails if there is one. */
bool annotations_refuse(const struct text *text, const char *cure, struct error *err);
