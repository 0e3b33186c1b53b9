/* Which CPUs measure, and which run the daemon. The only user of hwloc. */
#pragma once

#include <sched.h>

#include "proto/error.h"

enum { CORE_TYPE_SIZE = 24 };

struct worker_cpu {
    int32_t cpu;
    char core_type[CORE_TYPE_SIZE]; /* "" unless the processor is hybrid */
};

struct topology {
    struct worker_cpu *workers; /* the caller frees it */
    size_t worker_count;
    cpu_set_t daemon_cpus; /* never empty */
};

/* cpu_list is such as "2-5,8", or "none", or NULL to choose: one thread of each isolated core, else
 * of every core but the first, all of one type. isolated_list has the same form. usable is where
 * the daemon was told to run. */
bool topology_plan(const char *cpu_list, const char *isolated_list, const cpu_set_t *usable,
                   struct topology *out, struct error *err);

/* Plans for this machine, and moves the calling thread, and so all that it starts, to the daemon's
 * CPUs. */
bool topology_claim(const char *cpu_list, struct topology *out, struct error *err);

/* Between a set and a list such as "2-5,8". An empty text is no list, and gives an empty set. */
bool topology_parse_list(const char *text, cpu_set_t *out);
void topology_print_list(const cpu_set_t *cpus, char *out, size_t size);
