/* What a result says about the machine that measured it. */
#pragma once

#include "daemon/pool/topology.h"

/* A result's "host". What the kernel does not tell is null. NULL when out of memory. */
json_t *host_describe(const struct worker_cpu *worker);
