/* Published latencies and throughputs of this CPU, from $SAMPLES/published-cycles.csv, whose lines
 * are: uarch,mode,instruction,cycles,source. */
#pragma once

#include <stddef.h>

struct published_row {
    char mode[32]; /* latency or inverse_throughput */
    char instruction[96];
    double cycles;
};

enum { MAX_PUBLISHED_ROWS = 512 };

/* Returns the number of rows, and says why if there are none. */
size_t published_read(struct published_row rows[MAX_PUBLISHED_ROWS]);
