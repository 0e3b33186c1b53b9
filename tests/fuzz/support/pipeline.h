/* A job's way through the daemon, between stand-ins for the programs and the child. */
#pragma once

#include "tests/fuzz/support/fuzz.h"

void pipeline_prepare(void);

/* These take over json, and check what comes out. */
void pipeline_execute(json_t *json);
void pipeline_inspect(json_t *json);
