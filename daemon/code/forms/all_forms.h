/* The forms of a sweep as one piece of code, for mode decode. */
#pragma once

#include "daemon/code/corpus.h"
#include "daemon/code/forms/instruction.h"

/* Measures the inverse throughput of each of the job's forms, and adds to corpus a sample of each
 * that ran. out gets their sum as "cycles". The caller frees both, also on failure. */
bool all_forms_measure(struct station *station, struct trip_times *trip_times,
                       const struct job *job, const struct run_control *control,
                       struct corpus *corpus, struct result *out, struct error *err);
