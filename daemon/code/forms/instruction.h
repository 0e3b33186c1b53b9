/* Jobs that name one instruction, or one form. */
#pragma once

#include "daemon/code/forms/encoding.h"
#include "daemon/code/source.h"
#include "daemon/measure/measure.h"

/* What one core has measured of the partners that close chains. Safe from any thread. */
struct trip_times;

/* NULL when out of memory. */
struct trip_times *trip_times_create(void);

/* Accepts NULL. */
void trip_times_destroy(struct trip_times *times);

/* The job's text as one instruction: a form's sample, or what the assembler makes of it. On failure
 * fills err with a job error. */
bool instruction_read(struct assembler *assembler, const struct job *job, struct encoding *out,
                      struct error *err);

/* Builds and measures the snippets that the job's mode asks for. The caller zeroes out before, and
 * frees it after, also on failure. */
bool instruction_measure(struct station *station, struct trip_times *trip_times,
                         const struct job *job, const struct encoding *encoding,
                         const struct run_control *control, struct result *out, struct error *err);

/* Whether the job's result holds for the instruction's whole form, and so belongs in the table. */
bool instruction_stands_for_form(const struct job *job, const struct encoding *encoding);
