/* The values on which an instruction is measured. Pure. */
#pragma once

#include "daemon/code/forms/subject.h"

enum { MXCSR_FLUSHING = 0x9fc0, X87_BYTES = 10, TILE_CONFIGURATION_BYTES = 64 };

/* Sets each place's value and whether it is held, and the subject's value_matters. */
void values_choose(struct subject *subject);

/* Eight tiles of the largest shape. */
void values_tile_configuration(uint8_t out[TILE_CONFIGURATION_BYTES]);

/* What the x87 stack holds at this index, 0 or 1, before the instruction. */
void values_x87(const struct subject *subject, int index, uint8_t out[REGISTER_MAX_BYTES]);

/* {"op1": "0xb", "rax": ...}: the inputs but for addresses, integers as hex strings and
 * floating-point elements as numbers. NULL when out of memory. */
json_t *values_to_json(const struct subject *subject);
