/* Instructions that flush a line or store past the caches, and so can wait for main memory. */
#pragma once

#include <Zydis/Zydis.h>

#include "daemon/measure/image.h"

bool bypass_is_one(ZydisMnemonic mnemonic);

/* A copy of the image's code with a breakpoint on each of them that the entry can reach; empty if
 * there is none. The caller frees it. False if out of memory. */
bool bypass_plant_breakpoints(const struct image *image, struct bytes *out);
