/* Basic blocks of real programs, each as a JSON string of hex. The caller owns each array. */
#pragma once

#include <jansson.h>

/* Those of $SAMPLES/bhive; empty if they are missing. */
json_t *blocks_from_samples(void);

/* count blocks from all over the code of some programs and libraries of a Debian system. As in
 * BHive, a block ends before any transfer of control. */
json_t *blocks_from_binaries(size_t count);
