/* The options that set a job's fields. */
#pragma once

#include <jansson.h>

#include "client/options.h"

/* clang-format off */
#define JOB_OPTIONS_ON \
    {"on-host", "NAME", "run on this machine of the fleet; see `snipbench hosts`", "on.host", false}, \
    {"on-cpu", "MODEL", "on any with this CPU model, or part of one", "on.cpu", false}, \
    {"on-each", "cpu", "once on each CPU model", "on.each", false}
/* clang-format on */

extern const struct option_spec job_options[];

/* Writes the given ones over the members of job; labels and registers are merged. Checks only
 * their form, and says what is wrong: the daemon judges the values. */
enum status job_options_apply(const struct arguments *arguments, json_t *job);
