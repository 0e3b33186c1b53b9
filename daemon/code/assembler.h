/* Drives a confined GNU as. source.h creates and destroys the assembler. */
#pragma once

#include "daemon/code/source.h"
#include "daemon/code/text.h"

/* The machine code of text, which may be none; the caller frees it. On failure fills err with a
 * job error, and leaves out empty. */
bool assembler_run(struct assembler *assembler, const struct text *text, enum job_syntax syntax,
                   struct bytes *out, struct error *err);

/* As assembler_run, but gives the whole ELF object. text has a statement. */
bool assembler_make_object(struct assembler *assembler, const struct text *text,
                           enum job_syntax syntax, struct bytes *out, struct error *err);
