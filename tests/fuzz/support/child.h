/* Stands in for daemon/sandbox/runner.c. No code runs: each child leaves a plausible report, and
 * then damages it as its script says. */
#pragma once

#include "tests/fuzz/support/fuzz.h"

/* Each child reads from it how it ends and what it overwrites. Once it is used up, they are honest.
 */
extern struct input child_script;

/* Set by a child whose end the daemon must take for its own fault, such as a failed set-up. */
extern bool child_blamed_daemon;
