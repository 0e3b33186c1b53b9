/* A result's counts as a profile for KCachegrind and callgrind_annotate. Pure. */
#pragma once

#include <stdio.h>

#include "proto/error.h"

/* job is as the API shows it. Fails as ERROR_INVALID, with nothing written, if it has no counts. */
bool callgrind_write(const json_t *job, FILE *out, struct error *err);
