/* What enter.S offers. */
#pragma once

#include "daemon/measure/plan.h"

/* The registers that a body starts with; init leaves its own here. */
extern struct general_state enter_state;

/* Runs the body whose entry is at address. False if enter_abandon ended it. */
bool enter_body(uint64_t address);

/* Makes the core fetch again any code that was written through another address. */
void enter_serialize(void);

/* From a signal handler, ends the call of enter_body. */
_Noreturn void enter_abandon(void);

/* Addresses for struct harness_control, and that of the signal handler. */
extern const char enter_begin_timing[], enter_end_timing[], enter_begin_init[], enter_end_init[];
extern const char enter_signal[];
