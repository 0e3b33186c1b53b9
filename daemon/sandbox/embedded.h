/* Programs that the daemon carries, so that an upgrade on disk cannot pair it with other ones. */
#pragma once

#include <stddef.h>

/* A sealed file in memory that can be executed, and is closed by that. -1 with errno on failure. */
int embedded_open(const char *name, const void *program, size_t size);
