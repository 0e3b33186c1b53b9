/* Times as users give them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A date, an RFC 3339 time (UTC unless it names a zone), or seconds since 1970. */
bool timestamp_parse(const char *text, int64_t *unix_us);
