/* Reads what a child reported, trusting none of it. */
#pragma once

#include "daemon/measure/report.h"
#include "proto/error.h"

/* Every index and count is within the plan's bounds, every enum valid, every number finite. */
struct findings {
    struct report report;
    struct sample *samples;
    uint64_t *pages;
    struct count *counts;
    struct bytes memory; /* that was read back */
    bool valid;          /* else the report was overwritten, and all the above is zero */
};

/* Fails only for want of memory or a read; the caller frees out either way. */
bool findings_read(const struct plan *plan, int memory_fd, struct findings *out, struct error *err);

/* Accepts zeroed findings. */
void findings_free(struct findings *findings);
