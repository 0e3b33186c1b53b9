/* The options that set a job's fields. */
#pragma once

#include <jansson.h>

#include "client/options.h"

extern const struct option_spec job_options[];

/* Writes the given ones over the members of job; labels and registers are merged. Checks only
 * their form, and says what is wrong: the daemon judges the values. */
enum status job_options_apply(const struct arguments *arguments, json_t *job);
