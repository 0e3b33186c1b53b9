/* What the faults of a function mean, in terms of its arguments and its object. */
#pragma once

#include "daemon/measure/call.h"

enum { CALL_PLACE_TEXT_SIZE = 200 };

/* Says what lies at an address that could not be used: "4 bytes past the end of args[0]...".
 * False if there is nothing special to say. */
bool call_fault_place(const struct call *call, uint64_t address, char text[CALL_PLACE_TEXT_SIZE]);

/* True, with err filled, if the fault at rip and address is one that needs no instruction to
 * explain it: an undefined symbol, a failed check, or a jump to where there is no code. */
bool call_fault_explain(const struct call *call, uint64_t rip, uint64_t address, struct error *err);
