/* A batch's defaults. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Gives job each field of defaults that it lacks; labels and registers merge key by key. The two
 * then share values. defaults may be NULL. False when out of memory. */
bool defaults_apply(json_t *defaults, json_t *job);
