/* Explains why a child gave no measurement. */
#pragma once

#include "daemon/measure/findings.h"
#include "daemon/measure/planner.h"

/* True if the findings hold a measurement; else fills err with the job's error. */
bool fault_check(const struct analysis *analysis, const struct findings *findings,
                 struct ticket_reply end, struct error *err);

/* Adds to err the function that it is about. */
void fault_name_function(struct error *err, const char *symbol, const char *plain_name);
