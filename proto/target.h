/* Where in a fleet a job must run. */
#pragma once

#include "proto/error.h"
#include "proto/limits.h"

/* A job's "on", as the user gave it. */
struct target_wish {
    enum { ON_DEFAULT, ON_HOST, ON_CPU, ON_EACH_CPU } kind;
    const char *name; /* of the host or CPU; points into the JSON */
};

/* Fails as ERROR_INVALID. */
bool target_read_wish(json_t *value, struct target_wish *out, struct error *err);

/* A target is what a wish was resolved to: TARGET_ANY, or a prefix and a machine's exact host name
 * or CPU model. NULL stands for the daemon's own workers. */
#define TARGET_ANY "any"
#define TARGET_HOST "host:"
#define TARGET_CPU "cpu:"

enum { TARGET_SIZE = LIMIT_MACHINE_NAME_BYTES + sizeof TARGET_HOST };

/* What follows the prefix; NULL if the target, which may be NULL, has another. */
const char *target_name(const char *target, const char *prefix);

/* Whether the target includes this machine: an object with "hostname" and "cpu_model". */
bool target_includes(const char *target, const json_t *machine);

/* Text that can stand in a list of machines: UTF-8 without control characters, and not too long. */
bool target_is_name(const char *text);
