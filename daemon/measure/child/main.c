#include <asm/prctl.h>

#include "daemon/measure/address_map.h"
#include "daemon/measure/child/child.h"
#include "daemon/measure/child/mappings.h"
#include "daemon/measure/child/memory.h"
#include "daemon/measure/child/meter.h"
#include "daemon/measure/child/once.h"
#include "daemon/measure/child/pass.h"
#include "daemon/measure/child/sampler.h"
#include "daemon/measure/child/shuffle.h"
#include "daemon/measure/child/signals.h"
#include "daemon/sandbox/runner/payload.h"
#include "daemon/sandbox/runner/sys.h"
#include "proto/limits.h"

enum { XFEATURE_TILE_DATA = 18, RUNNER_BYTES = 16 << 20 };

struct child child;

void child_fail_setup(enum setup_step step, int64_t negative_errno)
{
    child.report->failed_step = step;
    child.report->failed_errno = (int32_t)-negative_errno;
    child.report->stage = STAGE_SETUP_FAILED;
    sys_exit(0);
}

void child_fail(const struct fault *fault)
{
    child.report->fault = *fault;
    child.report->stage = STAGE_FAULTED;
    sys_exit(0);
}

bool payload_prepare(void)
{
    if (!signals_install())
        return false;
    shuffle_prepare();
    /* Fails on a CPU without AMX, whose instructions are then illegal anyway. */
    SYS(arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_TILE_DATA);
    return true;
}

void payload_run(void *shared, int shared_fd)
{
    const struct plan *const plan = shared;

    child = (struct child){plan, PLAN_ARRAY(plan, struct report, plan->report)};
    pass_set_up(shared_fd);
    const int64_t closed = SYS(close_range, 0, ~0U);
    if (closed < 0)
        child_fail_setup(SETUP_CONFINEMENT, closed);
    const uint64_t job_bytes = memory_set_up() + mappings_set_up();
    meter_set_up();

    const int64_t status = confine_enter(RUNNER_BYTES + plan->shared_size + plan->code_capacity +
                                         job_bytes + (uint64_t)LIMIT_MAPPED_PAGES * PAGE_BYTES);
    if (status != 0)
        child_fail_setup(SETUP_CONFINEMENT, status);

    child.report->stage = STAGE_RUNNING;
    if (plan->once)
        once_run_snippet();
    else
        sampler_measure();
    child.report->stage = STAGE_FINISHED;
    sys_exit(0);
}
