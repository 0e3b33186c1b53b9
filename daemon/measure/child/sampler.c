#include "daemon/measure/child/sampler.h"

#include <sys/resource.h>

#include "daemon/measure/child/child.h"
#include "daemon/measure/child/memory.h"
#include "daemon/measure/child/meter.h"
#include "daemon/measure/child/pass.h"
#include "daemon/measure/child/pilot.h"
#include "daemon/measure/child/reference.h"
#include "daemon/measure/child/shuffle.h"
#include "daemon/measure/verdict.h"
#include "daemon/sandbox/runner/sys.h"
#include "proto/macros.h"

enum {
    BUDGET_MS = 20,
    FIRST_VERDICT = 11, /* samples */
    MAX_SHAPE_CHANGES = 2,
    SAMPLES_A_PLACEMENT = 2,
    UNSTIRRED_CYCLES = 50000, /* of a lone repetition, to which tens of cycles are nothing */
    /* Past these, a firm and then any stable value is taken though it is less precise than the
     * default asks, and scatter is taken to be the snippet's own. */
    FIRM_PATIENCE_US = 300,
    PATIENCE_US = 1500,
    SCATTERED_SAMPLES = 200,
    SHORT_CALL_PATIENCE_MS = 3,
    SLOW_CALL_SAMPLES = 120,
    SLOW_CALL_BUDGET_MS = 1000,
};

/* Sums over the passes of one sample. */
struct sums {
    struct meter_reading by_body[BODY_SHORT + 1];
};

struct interruptions {
    uint64_t context_switches, page_faults;
};

static float empty_clock;

/* Perf's own count of context switches needs privilege, and is always 0 without it. */
static struct interruptions count_interruptions(void)
{
    struct rusage usage = {0};

    SYS(getrusage, RUSAGE_THREAD, &usage);
    return (struct interruptions){(uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw),
                                  (uint64_t)(usage.ru_minflt + usage.ru_majflt)};
}

/* A pause of changing length, so that passes do not keep in step with the steps of the TSC. */
static void dither(void)
{
    for (uint32_t turns = shuffle_random() >> 26; turns; turns--)
        __asm__ volatile("");
}

static void add_pass(struct sums *sums, enum body_kind kind, uint32_t group_size)
{
    dither();
    pass_run_or_fail(kind);
    sums->by_body[kind].ticks += meter_elapsed.ticks;
    for (uint32_t i = 0; i < group_size; i++)
        sums->by_body[kind].counts[i] += meter_elapsed.counts[i];
}

static struct sums run_passes(const struct meter_group *group)
{
    struct sums sums = {0};

    for (uint32_t pass = 0; pass < child.report->shape.passes; pass++) {
        add_pass(&sums, BODY_SHORT, group->size);
        add_pass(&sums, BODY_LONG, group->size);
    }
    return sums;
}

static float per_repetition(uint64_t long_sum, uint64_t short_sum)
{
    const struct shape *const shape = &child.report->shape;

    return (float)(int64_t)(long_sum - short_sum) /
           (float)(shape_difference(shape) * shape->passes);
}

static struct count *count_of(const struct meter_group *group, uint32_t member)
{
    return &PLAN_ARRAY(child.plan, struct count, child.plan->counts)[group->events[member]];
}

static void record_counts(const struct meter_group *group, const struct sums *sums)
{
    for (uint32_t i = 0; i < group->size; i++) {
        struct count *const count = count_of(group, i);
        const uint64_t long_sum = sums->by_body[BODY_LONG].counts[i];
        const uint64_t short_sum = sums->by_body[BODY_SHORT].counts[i];

        count->total += long_sum + short_sum;
        if (count->sample_count < MAX_COUNT_SAMPLES)
            count->samples[count->sample_count++] = per_repetition(long_sum, short_sum);
    }
}

static void end_group(const struct meter_group *group)
{
    const bool held = meter_stop_group();

    for (uint32_t i = 0; i < group->size; i++)
        count_of(group, i)->state = held ? COUNT_READ : COUNT_NOT_SCHEDULED;
    child.report->counter_passes += group->size > 0;
}

static struct sample make_sample(const struct sums *sums, const struct reference *before,
                                 const struct reference *after)
{
    const struct shape *const shape = &child.report->shape;
    const struct meter_reading *const longer = &sums->by_body[BODY_LONG];
    const struct meter_reading *const shorter = &sums->by_body[BODY_SHORT];
    const bool counted = meter_counts_cycles();
    const uint64_t long_clock = counted ? longer->counts[0] : longer->ticks;
    const uint64_t short_clock = counted ? shorter->counts[0] : shorter->ticks;
    const struct reference around = chains_between(before, after);
    const float scale = counted ? 1 : around.cycles_per_clock;
    /* A virtual counter may run at another rate than the core, or only part of the time. */
    const float miscount = __builtin_fabsf(around.cycles_per_clock / scale - 1);

    return (struct sample){
        .cycles = scale * per_repetition(long_clock, short_clock),
        .average = scale * ((float)long_clock / (float)shape->passes - empty_clock) /
                   ((float)shape->long_copies * (float)shape->loops),
        .ticks = per_repetition(longer->ticks, shorter->ticks),
        .mismatch = MAX_OF(around.mismatch, miscount),
        .probe = around.probe,
    };
}

/* Where code and data happen to lie in caches and predictors can cost or save tens of cycles, alike
 * in every sample, and otherwise in the next process. So both are moved between samples. */
static void stir(void)
{
    struct shape *const shape = &child.report->shape;
    const bool moves_code =
        !child.plan->fixed_code_address && child.report->sample_count % SAMPLES_A_PLACEMENT == 0;

    if ((!shape->short_copies && child.report->single_cycles > UNSTIRRED_CYCLES) ||
        !(moves_code || child.plan->has_loads))
        return;
    if (moves_code)
        shape->placement = shuffle_random() >> 8;
    if (child.plan->has_loads)
        shuffle_cache();

    /* A few turns warm everything up again, unless later turns touch other lines. Short passes
     * need their loop's end to be predicted too. */
    struct shape warming = *shape;
    if (shape->passes == 1 && !memory_may_walk())
        warming.loops = MIN_OF(shape->loops, 3);
    pass_use_shape(&warming);
    for (uint32_t round = 0; round < (moves_code ? MIN_OF(shape->passes, 4) : 1); round++) {
        if (moves_code)
            pass_run_or_fail(BODY_SHORT);
        pass_run_or_fail(BODY_LONG);
    }
    pass_use_shape(shape);
}

/* The reference runs between samples, and speaks for the one before and the one after it. */
static void take_sample(const struct meter_group *group, struct reference *reference)
{
    struct report *const report = child.report;
    const struct reference before = *reference;

    stir();
    const struct interruptions at_start = count_interruptions();
    const struct sums sums = run_passes(group);
    const struct interruptions at_end = count_interruptions();
    *reference = reference_measure();
    if (meter_is_lost())
        return;

    const uint64_t switches = at_end.context_switches - at_start.context_switches;
    const uint64_t faults = at_end.page_faults - at_start.page_faults;
    struct sample sample = make_sample(&sums, &before, reference);
    sample.interruptions = (uint32_t)(switches + faults);
    PLAN_ARRAY(child.plan, struct sample, child.plan->samples)[report->sample_count] = sample;
    report->context_switches += switches;
    report->page_faults += faults;
    record_counts(group, &sums);
    /* The child may be killed at any moment, and the samples so far still count. */
    __atomic_store_n(&report->sample_count, report->sample_count + 1, __ATOMIC_RELEASE);
}

static struct verdict judge(void)
{
    const struct plan *const plan = child.plan;
    const uint32_t count = child.report->sample_count;
    /* A few samples then touch no new page. */
    float *const room = __builtin_alloca(2 * sizeof *room * count);

    return verdict_judge(plan, child.report, PLAN_ARRAY(plan, struct sample, plan->samples), room,
                         room + count);
}

static void measure_empty_pass(void)
{
    const uint64_t deadline = child_ticks() + child.plan->ticks_per_ms;
    float times[12];
    uint32_t count = 0;

    do {
        dither();
        pass_run_or_fail(BODY_EMPTY);
        times[count++] = (float)meter_elapsed_clock();
    } while (count < COUNT_OF(times) && child_ticks() < deadline);
    statistics_sort(times, count);
    empty_clock = statistics_middle_mean(times, count);
}

static void forget_samples(const struct meter_group *group)
{
    struct report *const report = child.report;

    report->sample_count = 0;
    report->context_switches = report->page_faults = 0;
    for (uint32_t i = 0; i < group->size; i++)
        *count_of(group, i) = (struct count){.state = COUNT_NOT_READ};
}

/* Whether more samples could not change the verdict for the better. */
static bool is_settled(const struct verdict *verdict, uint64_t elapsed_ticks)
{
    const struct plan *const plan = child.plan;
    const uint64_t patience_us = verdict->firm ? FIRM_PATIENCE_US : PATIENCE_US;

    if (verdict->kept_count < FIRST_VERDICT - 2)
        return false;
    switch (verdict->doubt) {
    case DOUBT_NONE:
        return verdict->precise ||
               (!plan->fixed_precision && elapsed_ticks > patience_us * plan->ticks_per_ms / 1000);
    case DOUBT_SCATTERED:
    case DOUBT_MAIN_MEMORY:
        return !plan->fixed_precision && verdict->kept_count >= SCATTERED_SAMPLES;
    case DOUBT_SHORT_PASS: /* never stable, but a comparison can still use a tight value */
        return !plan->refills.count || verdict->precise ||
               elapsed_ticks > SHORT_CALL_PATIENCE_MS * plan->ticks_per_ms;
    case DOUBT_DRIFT:
    case DOUBT_STILL_LEARNING:
    case DOUBT_LEARNED_PASS:
        return true;
    default:
        return false;
    }
}

/* Timer interrupts and a wandering frequency scatter slow calls by a few percent, and the budget
 * holds too few of them for that to average out. */
static bool deserves_overtime(const struct verdict *verdict, uint64_t elapsed_ticks)
{
    const struct plan *const plan = child.plan;
    const struct report *const report = child.report;
    const uint64_t most_ms = MIN_OF(SLOW_CALL_BUDGET_MS, plan->timeout_ms / 2);

    return plan->is_call && !report->shape.short_copies && verdict->doubt != DOUBT_SHARED_CORE &&
           report->sample_count < SLOW_CALL_SAMPLES && elapsed_ticks < most_ms * plan->ticks_per_ms;
}

static struct verdict take_samples(const struct meter_group *group, uint64_t deadline)
{
    const struct plan *const plan = child.plan;
    const struct report *const report = child.report;
    uint32_t next_verdict = plan->fixed_samples ? plan->fixed_samples : FIRST_VERDICT;

    const uint64_t start = child_ticks();
    measure_empty_pass();
    struct reference reference = reference_measure();
    for (;;) {
        take_sample(group, &reference);
        if (meter_is_lost())
            return (struct verdict){.doubt = DOUBT_DISTURBED};
        const uint32_t count = report->sample_count;
        const bool full = count == plan->samples.count;
        const bool late =
            !plan->fixed_samples && count >= MIN_STABLE_SAMPLES && child_ticks() > deadline;
        if (!full && !late && count < next_verdict)
            continue;
        const struct verdict verdict = judge();
        const uint64_t elapsed = child_ticks() - start;
        if (full || is_settled(&verdict, elapsed) ||
            (late && !deserves_overtime(&verdict, elapsed)))
            return verdict;
        if (late)
            deadline = child_ticks() + elapsed / 4;
        next_verdict = count + MAX_OF(count / 4, 3);
    }
}

static void sample_past_drift(const struct meter_group *group)
{
    const uint64_t deadline = child_ticks() + BUDGET_MS * child.plan->ticks_per_ms;

    child.report->counted_cycles = meter_counts_cycles();
    for (int changes = 0;; changes++) {
        const struct verdict verdict = take_samples(group, deadline);
        if (verdict.doubt != DOUBT_DRIFT || changes == MAX_SHAPE_CHANGES ||
            child_ticks() > deadline || !pilot_avoid_drift())
            break;
        forget_samples(group);
    }
}

static void time_snippet(void)
{
    const struct meter_group *const group = meter_start_group(0);

    reference_set_up();
    pilot_choose();
    sample_past_drift(group);
    if (meter_is_lost()) {
        forget_samples(group);
        end_group(group);
        meter_give_up_cycles();
        reference_set_up();
        sample_past_drift(group);
    }
    child.report->memory_wandered = memory_find_changes();
    end_group(group);
}

/* Validation events run for as many samples as were timed, so that one count of repetitions holds
 * for them all. */
static void count_events(uint32_t index)
{
    const struct meter_group *const group = meter_start_group(index);
    const bool validates = group->events[0] < child.plan->first_job_event;
    const uint32_t timed = child.report->sample_count;
    const uint32_t samples = validates ? timed : MIN_OF(timed, MAX_COUNT_SAMPLES);

    run_passes(group); /* starting the group has disturbed caches and predictors */
    for (uint32_t i = 0; i < samples; i++) {
        const struct sums sums = run_passes(group);
        record_counts(group, &sums);
    }
    end_group(group);
}

void sampler_measure(void)
{
    time_snippet();
    for (uint32_t index = 1; index < meter_group_count(); index++)
        count_events(index);
}
