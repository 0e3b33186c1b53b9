/* A job's result or error on its way between daemons. What is read is untrusted: it is accepted
 * only as far as the store and those who read from it can take it. */
#pragma once

#include "proto/result.h"

enum { REPORT_MOST_HOST_BYTES = 2048 };

/* NULL when out of memory. */
json_t *report_write(const struct result *result, const struct error *outcome);

/* The caller zeroes result before, and frees it after, also on failure, which is ERROR_INVALID. */
bool report_read(json_t *json, struct result *result, struct error *outcome, struct error *err);

/* Whether this can be stored as a result's "host". */
bool report_check_host(json_t *host, struct error *err);
