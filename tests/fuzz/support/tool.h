/* Stands in for daemon/sandbox/tool.c: no program is started, and the target answers for it. */
#pragma once

#include "daemon/sandbox/tool.h"
#include "tests/fuzz/support/fuzz.h"

/* While it is NULL, every program fails without a word. */
extern struct tool_result (*tool_answer)(const char *const *argv, struct input input);

/* With copies of the two. */
struct tool_result tool_result_of(enum tool_end end, struct input output, const char *messages);
