/* Runs a snippet once, untimed, and reads back what it left. */
#pragma once

#include "daemon/measure/measure.h"
#include "daemon/measure/report.h"

struct once_request {
    const struct snippet *snippet;
    const struct address_range *ranges; /* to read back; each within one of its mappings */
    size_t range_count;
    uint32_t first_start; /* which of the snippet's starting values to try first */
    bool fixed_start;     /* try no others */
    struct stand_in stand_in;
};

/* All of it is the snippet's to choose. */
struct once_outcome {
    struct final_state state;
    struct bytes memory; /* the ranges, one after another */
    json_t *start;       /* as in a result */
    uint32_t start_index;
    struct fault fault; /* after a failure; its signal is 0 if there was none */
};

/* Starts the snippet as measure_snippet would: with its init, pages on demand, and the first
 * starting values with which it does not fault; its mappings are fresh for each try. A fault is
 * the job's error. The caller frees out, also on failure. */
bool once_run(struct station *station, const struct once_request *request,
              const struct run_control *control, struct once_outcome *out, struct error *err);

void once_free(struct once_outcome *outcome);
