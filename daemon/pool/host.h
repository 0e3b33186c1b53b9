/* What a result says about the machine that measured it. */
#pragma once

#include "daemon/pool/topology.h"

/* A result's "host". What the kernel does not tell is null. hostname may be NULL. NULL when out of
 * memory. */
json_t *host_describe(const struct worker_cpu *worker, const char *hostname);

/* The "key: value" lines of a file in /proc. Of /proc/cpuinfo, those of one processor. */
json_t *host_read_fields(const char *path, int32_t processor);
