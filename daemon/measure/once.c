#include "daemon/measure/once.h"

#include <stdlib.h>

#include "daemon/measure/describe.h"
#include "daemon/measure/trial.h"

static bool analyse(const struct once_request *request, const struct core_model *model,
                    struct analysis *out, struct error *err)
{
    if (!planner_analyse(request->snippet, model, out, err))
        return false;
    const struct start natural = out->starts[0];
    out->starts[0] = out->starts[request->first_start];
    out->starts[request->first_start] = natural;
    if (request->fixed_start)
        out->start_count = 1;
    return true;
}

bool once_run(struct station *station, const struct once_request *request,
              const struct run_control *control, struct once_outcome *out, struct error *err)
{
    const struct tally no_events = {0};
    struct analysis analysis = {0};
    struct findings findings = {0};
    struct trial trial = station_trial(station, &analysis, &no_events, control);

    *out = (struct once_outcome){0};
    trial.setting.once = true;
    trial.setting.read_ranges = request->ranges;
    trial.setting.read_range_count = request->range_count;
    trial.setting.stand_in = request->stand_in;
    struct plan *const plan = analyse(request, &trial.setting.model, &analysis, err)
                                  ? trial_execute(&trial, &findings, err)
                                  : NULL;
    out->fault = findings.report.fault;
    if (plan) {
        const uint32_t used = findings.report.start, first = request->first_start;

        out->start_index = used == 0 ? first : used == first ? 0 : used;
        out->state = findings.report.final;
        out->memory = findings.memory;
        findings.memory = (struct bytes){0};
        out->start = describe_start(&analysis, &findings);
    }
    const bool ok = plan && (out->start || error_out_of_memory(err));
    free(plan);
    findings_free(&findings);
    planner_free_analysis(&analysis);
    return ok;
}

void once_free(struct once_outcome *outcome)
{
    free(outcome->memory.data);
    json_decref(outcome->start);
    *outcome = (struct once_outcome){0};
}
