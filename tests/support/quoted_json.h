#pragma once

#include <jansson.h>

/* Parses JSON that has ' in place of ". Aborts if it is malformed. The caller owns the result. */
json_t *quoted_json(const char *text);
