#include "daemon/measure/child/once.h"

#include "daemon/measure/child/child.h"
#include "daemon/measure/child/mappings.h"
#include "daemon/measure/child/memory.h"
#include "daemon/measure/child/pass.h"

static bool try_start(uint32_t index)
{
    const struct plan_start *const start = &child.plan->starts[index];

    child.report->start = index;
    memory_use_start(start);
    pass_use_start(&start->state);
    if (pass_run_untimed(&child.report->final))
        return true;
    memory_find_changes();
    return false;
}

void once_run_snippet(void)
{
    pass_use_shape(&(struct shape){.long_copies = 1, .loops = 1, .passes = 1});
    bool ended = try_start(0);
    const struct fault first_fault = pass_fault;

    for (uint32_t index = 1;
         !ended && pass_is_avoidable(&first_fault) && index < child.plan->start_count; index++) {
        mappings_reset();
        ended = try_start(index);
    }
    if (!ended) {
        child.report->start = 0;
        child_fail(&first_fault);
    }
    mappings_read_back();
}
