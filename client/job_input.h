/* The job that a command's operand and options stand for. */
#pragma once

#include <jansson.h>

#include "client/options.h"

extern const struct option_spec job_input_options[];

/* The caller owns the job, after a failure too. Says why it fails. */
enum status job_input_read(const struct arguments *arguments, json_t **job);

/* After an assembly error, says what the operand was more likely meant to be. */
void job_input_hint(const struct arguments *arguments, const json_t *job);
