#include "daemon/measure/trial.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/measure/describe.h"
#include "daemon/measure/fault.h"
#include "proto/macros.h"

static const char *const doubt_reasons[] = {
    [DOUBT_NONE] = NULL,
    [DOUBT_FEW_SAMPLES] = "there are too few samples to tell whether it repeats",
    [DOUBT_DISTURBED] = "nearly all samples were disturbed by other work or a changing frequency",
    [DOUBT_SHARED_CORE] = "another hardware thread was busy on the same core",
    [DOUBT_SCATTERED] = "the samples are too far apart",
    [DOUBT_DRIFT] = "later repetitions take another time than earlier ones",
    [DOUBT_SHORT_PASS] = "the repetitions of a pass are too few to time",
    [DOUBT_MEMORY_WANDERED] = "the snippet stores to other addresses in each pass",
    [DOUBT_LEARNED_PASS] =
        "the longer it runs, the slower it gets: caches or predictors hold what a pass repeats",
    [DOUBT_MAIN_MEMORY] =
        "it waits for main memory, whose time depends on the page and on other cores",
    [DOUBT_STILL_LEARNING] =
        "the calls keep getting faster, as when their one input is learned; use random buffers",
};

const char *trial_doubt_reason(enum doubt doubt)
{
    return doubt_reasons[doubt];
}

static const char *explain_doubt(const struct plan *plan, const struct verdict *verdict)
{
    enum { TINY_CALL_CYCLES = 40 };

    if (plan->refills.count && verdict->doubt == DOUBT_SHORT_PASS)
        return "its buffers are filled between calls, and a single call is too short to time";
    if (plan->is_call && verdict->doubt == DOUBT_DRIFT && verdict->cycles.value < TINY_CALL_CYCLES)
        return "the call is so short that its time depends on where it is called from";
    return doubt_reasons[verdict->doubt];
}

static float median_probe(const struct findings *findings, float *scratch)
{
    const uint32_t count = findings->report.sample_count;

    for (uint32_t i = 0; i < count; i++)
        scratch[i] = findings->samples[i].probe;
    statistics_sort(scratch, count);
    return statistics_quantile(scratch, count, 0.5F);
}

static bool add_cycles(const struct plan *plan, const struct findings *findings, struct result *out,
                       struct verdict *verdict, float *probe)
{
    const struct report *const report = &findings->report;
    const struct shape *const shape = &report->shape;
    struct measurement *const cycles = result_add_measurement(out, "cycles");

    if (!cycles || !(cycles->samples = calloc(2UL * report->sample_count, sizeof(float))))
        return false;
    float *const scratch = cycles->samples + report->sample_count;
    *verdict = verdict_judge(plan, report, findings->samples, cycles->samples, scratch);
    *probe = median_probe(findings, scratch);

    /* Noise can make a difference negative; a time cannot be. */
    cycles->per_snippet = MAX_OF(verdict->cycles.value, 0);
    cycles->low = MAX_OF(verdict->cycles.low, 0);
    cycles->high = MAX_OF(verdict->cycles.high, 0);
    cycles->sample_count = verdict->kept_count;
    out->dropped = report->sample_count - verdict->kept_count;
    out->repetitions = ((uint64_t)shape->short_copies + shape->long_copies) * shape->loops *
                       shape->passes * report->sample_count;
    return true;
}

static bool fill_result(const struct trial *trial, const struct plan *plan,
                        const struct findings *findings, struct result *out, float *probe)
{
    const struct analysis *const analysis = trial->analysis;
    const uint32_t instructions = analysis->facts.instruction_count;
    struct verdict verdict;

    if (!add_cycles(plan, findings, out, &verdict, probe) ||
        !tally_report(trial->tally, plan, findings, out))
        return false;
    for (size_t i = 0; i < out->measurement_count; i++)
        out->measurements[i].per_instruction =
            instructions ? out->measurements[i].per_snippet / instructions : NAN;

    const char *const doubt = explain_doubt(plan, &verdict);
    out->clock = tally_used_clock(trial->tally, findings) ? CLOCK_KIND_PMU : CLOCK_KIND_TSC;
    out->stable = !doubt;
    out->shared_core = verdict.doubt == DOUBT_SHARED_CORE;
    out->start = describe_start(analysis, findings);
    out->details = json_pack("{sf ss* so}", "nanoseconds",
                             MAX_OF(verdict.ticks, 0) * 1e6 / (double)plan->ticks_per_ms,
                             "unstable", doubt, "method", describe_method(plan, &findings->report));
    return out->start && out->details &&
           (!analysis->snippet->controls.harness ||
            !json_object_set_new(out->details, "harness",
                                 describe_harness(plan, &findings->report)));
}

struct plan *trial_execute(const struct trial *trial, struct findings *findings, struct error *err)
{
    struct run_request request;
    struct run_outcome outcome;
    struct plan *const plan = planner_build(trial->analysis, &trial->setting, &trial->tally->opened,
                                            trial->looped, &request.input_size, err);

    if (!plan)
        return NULL;
    request.input = plan;
    request.memory_size = plan->shared_size;
    request.timeout_ms = plan->timeout_ms;
    bool ok = runner_run(trial->runner, &request, trial->control, &outcome, err);
    if (ok) {
        ok = findings_read(plan, outcome.memory_fd, findings, err);
        close(outcome.memory_fd);
    }
    if (ok && fault_check(trial->analysis, findings, outcome.end, err))
        return plan;
    free(plan);
    return NULL;
}

bool trial_run(const struct trial *trial, struct result *out, float *probe, struct error *err)
{
    struct findings findings = {0};
    struct plan *const plan = trial_execute(trial, &findings, err);
    const bool ok =
        plan && (fill_result(trial, plan, &findings, out, probe) || error_out_of_memory(err));

    findings_free(&findings);
    free(plan);
    return ok;
}
