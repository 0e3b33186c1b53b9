/* Arrays that grow one element at a time, and so need no note of their capacity. */
#pragma once

#include <stdlib.h>

#include "proto/macros.h"

/* The array, with room after its count elements. NULL when out of memory; it then stays as is. */
static inline void *array_make_room(void *array, size_t count, size_t size)
{
    return count & (count - 1) ? array : reallocarray(array, MAX_OF(2 * count, 1), size);
}
