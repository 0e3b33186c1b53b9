/* How fit the machine is for measuring: a list of checks, each with its state and its cure. */
#pragma once

#include "daemon/pool/topology.h"
#include "proto/result.h"

/* One worker's repeated measurements of a fixed snippet. */
struct noise {
    uint32_t runs, stable_runs; /* no runs: not measured */
    double spread;              /* (highest - lowest) / highest */
    double dropped;             /* the share of samples that were disturbed */
    double switches_per_second; /* to other processes, during long runs; NAN if not measured */
    int64_t measured_us;        /* on CLOCK_BOOTTIME */
};

/* What the daemon has found out by trying. */
struct trials {
    int perf_errno; /* of opening a software event; 0 if that worked */
    bool perf_denied_at_start;
    char pmu_unavailable[REASON_SIZE]; /* why a worker's clock is the TSC, or "" */
    struct error assembler;            /* why it cannot assemble, or ERROR_NONE */
    bool assembler_reads_files;
    struct noise *noise; /* for each worker */
};

/* The array "checks" of GET /v1/host. It reads sys/ and proc/ below root, which is "" for this
 * machine. NULL when out of memory. */
json_t *fitness_check(const char *root, const struct topology *topology,
                      const struct trials *trials);
