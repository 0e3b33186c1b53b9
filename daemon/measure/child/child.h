/* The child measures one snippet and exits. It has one thread, no C library and no heap, so its
 * modules keep their state in static storage. */
#pragma once

#include "daemon/measure/report.h"

struct child {
    const struct plan *plan;
    struct report *report;
};

extern struct child child;

/* Both end the process. */
_Noreturn void child_fail_setup(enum setup_step step, int64_t negative_errno);
_Noreturn void child_fail(const struct fault *fault);

static inline uint64_t child_ticks(void)
{
    return __builtin_ia32_rdtsc();
}
