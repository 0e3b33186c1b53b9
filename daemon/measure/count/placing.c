#include "daemon/measure/count/placing.h"

#include <stdlib.h>

#include "daemon/measure/trial.h"

/* Timing has chosen long before this, unless the snippet is slow or its second repetition never
 * ends; then the values that it was trying are those that it would have kept. */
enum { CHOICE_TIMEOUT_MS = 250 };

static bool copy_code(const struct trial *trial, struct placing *out, struct error *err)
{
    struct layout layout;
    size_t size;
    struct plan *const plan =
        planner_build(trial->analysis, &trial->setting, &trial->tally->opened, false, &size, err);

    if (!plan)
        return false;
    uint8_t *const bodies = malloc(plan->code_capacity);
    if (bodies) {
        layout_write(plan, &(struct shape){.long_copies = 1}, bodies, &layout);
        out->address = plan->code_address + layout.bodies[BODY_LONG].start;
        bytes_copy(&out->code, bodies + layout.bodies[BODY_LONG].start, plan->code.bytes.count);
    }
    free(bodies);
    free(plan);
    return out->code.data || error_out_of_memory(err);
}

/* Timing prefers values with which many repetitions run, and only trying tells which. A fault here
 * may be one that a single repetition does not have. */
static bool choose_start(const struct trial *trial, struct placing *out, struct error *err)
{
    struct findings findings = {0};
    struct plan *const plan = trial_execute(trial, &findings, err);
    const bool ok = plan || (err->code != ERROR_CANCELLED && err->code != ERROR_INTERNAL);

    out->start = findings.report.start;
    findings_free(&findings);
    free(plan);
    return ok;
}

bool placing_find(struct station *station, const struct snippet *snippet,
                  const struct run_control *control, struct placing *out, struct error *err)
{
    const struct tally no_events = {0};
    struct snippet brief = *snippet;
    struct analysis analysis = {0};
    struct trial trial = station_trial(station, &analysis, &no_events, control);

    *out = (struct placing){0};
    brief.controls.samples = 1;
    brief.controls.timeout_ms = CHOICE_TIMEOUT_MS;
    trial.looped = snippet->controls.repetition != REPETITION_DUPLICATE;
    bool ok = planner_analyse(&brief, &trial.setting.model, &analysis, err) &&
              copy_code(&trial, out, err) &&
              (analysis.start_count == 1 || choose_start(&trial, out, err));
    if (analysis.code.reachable)
        out->disassembly = decode_to_json(&analysis.code);
    if (ok && !out->disassembly)
        ok = error_out_of_memory(err);
    planner_free_analysis(&analysis);
    return ok;
}

void placing_free(struct placing *placing)
{
    free(placing->code.data);
    json_decref(placing->disassembly);
    *placing = (struct placing){0};
}
