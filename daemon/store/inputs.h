/* What a job gives its code to work on. Jobs with different inputs belong to different series. */
#pragma once

#include "proto/job.h"

/* The hash of the values, however they were spelt, of registers, memory, init and the arguments;
 * "" for a job without any. False when out of memory. */
bool inputs_hash(const struct job *job, char out[HASH_TEXT_SIZE]);
