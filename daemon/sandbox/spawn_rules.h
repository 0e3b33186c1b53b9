/* What a confined external program may do. Failures are ERROR_UNSUPPORTED or ERROR_INTERNAL. */
#pragma once

#include <linux/filter.h>

#include "proto/error.h"

/* A Landlock ruleset that allows only running the program; -1 on failure. */
int spawn_rules_files(const char *program, bool on_disk, struct error *err);

/* A seccomp program. The caller frees out->filter, after a failure too. */
bool spawn_rules_calls(struct sock_fprog *out, struct error *err);
