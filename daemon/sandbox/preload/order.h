/* How the daemon orders a copy of a prototype.
 *
 * It sends a struct spawn_restraints and the filter's instructions, with the copy's descriptors
 * and the Landlock ruleset. The prototype answers with the copy's pid, or a negated errno. The copy
 * writes a struct copy_report to its descriptor 0. */
#pragma once

#include "daemon/sandbox/spawn_child.h"

enum {
    ORDER_SOCKET = 3, /* in the prototype */
    ORDER_RULESET = SPAWN_DESCRIPTORS,
    ORDER_DESCRIPTORS,
};

struct copy_report {
    int failure;          /* errno */
    char failed_step[20]; /* "" once it is confined */
};
