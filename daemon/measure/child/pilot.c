#include "daemon/measure/child/pilot.h"

#include <signal.h>

#include "daemon/measure/child/child.h"
#include "daemon/measure/child/memory.h"
#include "daemon/measure/child/meter.h"
#include "daemon/measure/child/pass.h"
#include "daemon/measure/child/reference.h"
#include "daemon/measure/verdict.h"
#include "proto/limits.h"
#include "proto/macros.h"

/* In cycles. The two passes of a sample should differ by TARGET, so that a step of the TSC, which
 * can be 10 ns, is a fraction of a percent. */
#define TARGET_CYCLES 7000.0F
#define MAX_BODY_CYCLES 60000.0F
/* Each call site is more for the branch predictor to learn. */
#define MAX_CALL_BODY_CYCLES 2000.0F
#define MAX_SAMPLE_CYCLES 120000.0F
#define PASS_OVERHEAD_CYCLES 500.0F
#define TSC_NOISE_CYCLES 25.0F
#define PMU_NOISE_CYCLES 5.0F
#define SAMPLE_NOISE 0.01F
#define MAX_FRESH_CYCLES 8e6F
#define FRESH_TOLERANCE 1.03F
#define LEARNING_GAIN 0.015F
/* From here on a call is timed alone, since its ends do not matter. */
#define LONE_CALL_CYCLES 50000.0F

enum {
    ENOUGH_REPETITIONS = 48, /* with which a start is taken without trying the others */
    WARMING_CALLS = 1000,
    WARMING_MS = 3,
    WARMING_DOUBLINGS = 3,
    FRESH_FACTOR = 8,
    TRAINING_PASSES = 8,
    FEWEST_WALKED = 4,
    FEWEST_IN_JOB_MEMORY = 16, /* a walk that leaves the job's memory sooner is the job's fault */
};

#define UNLIMITED UINT64_MAX

struct trial {
    uint64_t repetitions; /* that a pass can have */
    struct shape shape;
    float single_cycles;
};

static struct {
    float cycles_per_tick;
    float empty_cycles, refill_cycles;
    uint64_t limit;
    bool goes_on; /* a much longer pass has been seen to run */
} pilot;

static bool explore(enum body_kind kind)
{
    const bool ended = pass_run(kind);

    memory_find_changes();
    return ended;
}

/* The fastest of a few runs, or of fewer if they are slow. */
static float time_body(enum body_kind kind)
{
    float best = __FLT_MAX__;

    for (int run = 0; run < 3 && (run == 0 || best < (run == 1 ? 1e6F : TARGET_CYCLES)); run++) {
        pass_run_or_fail(kind);
        best = MIN_OF(best, (float)meter_elapsed.ticks * pilot.cycles_per_tick);
    }
    return best;
}

static float time_work(void)
{
    const float cycles = time_body(BODY_LONG) - pilot.empty_cycles;
    return MAX_OF(cycles, 1);
}

/* What the job's own counts ask of the long pass. */
static uint64_t required_repetitions(void)
{
    const struct plan *const plan = child.plan;

    return 2ULL * (plan->fixed_unroll ? plan->unroll : 1) * MAX_OF(plan->fixed_loops, 1);
}

/* Where the last pass stopped, if a shorter one would do. */
static uint64_t repetitions_before_fault(void)
{
    const uint64_t reached = pass_fault.place == PLACE_CODE ? pass_fault.repetition : 0;
    const bool left_job_memory =
        pass_fault.refusal == REFUSAL_FIXED_MEMORY && reached < FEWEST_IN_JOB_MEMORY;

    return pass_is_avoidable(&pass_fault) && !left_job_memory && reached >= required_repetitions()
               ? reached
               : 0;
}

/* Shrinks the shape until its long pass has at most limit repetitions, or the job forbids it. */
static void fit(struct shape *shape, uint64_t limit)
{
    const struct plan *const plan = child.plan;
    const uint64_t half = MAX_OF(limit / 2, 1);

    if (shape_difference(shape) <= half)
        return;
    if (!plan->fixed_loops)
        shape->loops = (uint32_t)MAX_OF(half / shape->short_copies, 1);
    if (!plan->fixed_unroll && shape_difference(shape) > half) {
        shape->short_copies = layout_round_copies((uint32_t)(half / shape->loops));
        shape->long_copies = 2 * shape->short_copies;
    }
}

static struct shape first_shape(float single_cycles)
{
    const struct plan *const plan = child.plan;
    const float most = plan->is_call ? MAX_CALL_BODY_CYCLES : MAX_BODY_CYCLES;
    uint32_t copies = plan->unroll;

    while (!plan->fixed_unroll && copies > 1 && (float)copies * single_cycles > most)
        copies = layout_round_copies(copies / 2);
    return (struct shape){copies, 2 * copies, MAX_OF(plan->fixed_loops, 1), .passes = 1};
}

static struct trial try_start(uint32_t index)
{
    const struct plan *const plan = child.plan;
    struct trial trial = {.shape = {.long_copies = 1, .loops = 1, .passes = 1}};

    child.report->start = index;
    memory_use_start(&plan->starts[index]);
    pass_use_start(&plan->starts[index].state);
    pass_use_shape(&trial.shape);
    if (!explore(BODY_LONG))
        return trial;

    /* A repetition of a millisecond is timed alone, and not run more often than need be. */
    const float ms = (float)plan->ticks_per_ms * pilot.cycles_per_tick;
    trial.single_cycles = (float)meter_elapsed.ticks * pilot.cycles_per_tick;
    if (trial.single_cycles < ms * (float)plan->timeout_ms / 8) {
        pilot.empty_cycles = time_body(BODY_EMPTY);
        trial.single_cycles = time_work();
    }
    trial.repetitions = plan->max_repetitions ? plan->max_repetitions : UNLIMITED;
    if (plan->refills.count || (plan->is_call && trial.single_cycles >= LONE_CALL_CYCLES) ||
        (trial.single_cycles >= ms && !plan->fixed_unroll && plan->fixed_loops <= 1))
        return trial;

    trial.shape = first_shape(trial.single_cycles);
    fit(&trial.shape, trial.repetitions);
    pass_use_shape(&trial.shape);
    if (!explore(BODY_LONG))
        trial.repetitions = repetitions_before_fault();
    return trial;
}

/* Only faults and pages decide, never times, so a job always gets the same start. */
static struct trial choose_start(void)
{
    const struct plan *const plan = child.plan;
    const uint64_t enough = plan->max_repetitions
                                ? MIN_OF(plan->max_repetitions, ENOUGH_REPETITIONS)
                                : ENOUGH_REPETITIONS;
    struct trial best = try_start(0);
    const struct fault first_fault = pass_fault;
    uint32_t best_index = 0;

    if (!best.repetitions && !pass_is_avoidable(&first_fault))
        child_fail(&first_fault);
    for (uint32_t index = 1; index < plan->start_count && best.repetitions < enough; index++) {
        const struct trial trial = try_start(index);
        if (trial.repetitions / 2 >= MAX_OF(best.repetitions, 1)) {
            best = trial;
            best_index = index;
        }
    }
    if (!best.repetitions) {
        child.report->start = 0;
        child_fail(&first_fault);
    }
    return best_index == child.report->start ? best : try_start(best_index);
}

/* Runs both bodies once, so that their pages are mapped and their stores known. */
static void settle(struct shape *shape)
{
    for (;;) {
        fit(shape, pilot.limit);
        pass_use_shape(shape);
        if (explore(BODY_LONG) && explore(BODY_SHORT))
            return;
        const uint64_t reached = repetitions_before_fault();
        if (!reached || reached >= pilot.limit)
            child_fail(&pass_fault);
        pilot.limit = reached;
    }
}

/* Where a pass must stay short, a sample adds up many, until their clock noise averages out. */
static uint32_t choose_passes(float difference_cycles)
{
    const float noise = meter_counts_cycles() ? PMU_NOISE_CYCLES : TSC_NOISE_CYCLES;
    const float noisiness = noise / (SAMPLE_NOISE * difference_cycles);
    const float wanted = MAX_OF(TARGET_CYCLES / difference_cycles, noisiness * noisiness);
    const float affordable =
        MAX_SAMPLE_CYCLES / (3 * difference_cycles +
                             2 * (PASS_OVERHEAD_CYCLES + pilot.empty_cycles + pilot.refill_cycles));

    return (uint32_t)MAX_OF(MIN_OF(wanted, affordable) + 0.3F, 1);
}

static float time_trained_pass(void)
{
    uint64_t ticks = UINT64_MAX;

    for (int pass = 0; pass < TRAINING_PASSES; pass++) {
        pass_run_or_fail(BODY_LONG);
        ticks = MIN_OF(ticks, meter_elapsed.ticks);
    }
    return (float)ticks * pilot.cycles_per_tick;
}

/* The same, with as many more loops as are affordable; perhaps with none. */
static struct shape lengthen(const struct shape *shape, float cycles)
{
    const uint64_t factor = (uint64_t)MIN_OF(MAX_FRESH_CYCLES / cycles, FRESH_FACTOR);
    struct shape longer = *shape;

    longer.loops = (uint32_t)MIN_OF(shape->loops * MAX_OF(factor, 1), LIMIT_LOOPS);
    longer.passes = 1;
    fit(&longer, pilot.limit);
    return longer;
}

/* Every pass repeats the last, so predictors learn even random branches, and caches hold even
 * random addresses. A pass is made longer until one that goes on into fresh ground is no slower. */
static void outgrow_learning(struct shape *shape)
{
    for (;;) {
        const float cycles = time_trained_pass();
        const struct shape longer = lengthen(shape, cycles);
        const float factor = (float)longer.loops / (float)shape->loops;

        if (factor < 2) {
            child.report->pass_is_learned = pilot.goes_on && 2 * cycles > MAX_FRESH_CYCLES;
            break;
        }
        pass_use_shape(&longer);
        pilot.goes_on = explore(BODY_LONG);
        if (!pilot.goes_on ||
            (float)meter_elapsed.ticks * pilot.cycles_per_tick < FRESH_TOLERANCE * factor * cycles)
            break;
        *shape = longer;
    }
    /* Forgets the pages and stores of a pass that was only tried. */
    memory_use_start(&child.plan->starts[child.report->start]);
    settle(shape);
}

struct stretch {
    float passes;
    float cycles, untimed_cycles; /* of each */
    float fewest_cycles;          /* which other work on the core cannot raise for long */
};

static struct stretch warm_until(uint64_t deadline, float most_passes)
{
    const uint64_t start = child_ticks();
    float timed = 0, passes = 0, fewest = __FLT_MAX__;

    do {
        pass_run_or_fail(BODY_LONG);
        timed += (float)meter_elapsed.ticks;
        fewest = MIN_OF(fewest, (float)meter_elapsed.ticks);
    } while (++passes < most_passes && child_ticks() < deadline);
    const float untimed = (float)(child_ticks() - start) - timed;
    const float scale = reference_cycles_per_tick() / passes;
    return (struct stretch){passes, timed * scale, untimed * scale, fewest * scale * passes};
}

/* The branch predictor needs many calls to learn a function, or its one input. So the time of
 * warming is doubled for as long as that makes the calls faster. */
static void warm_up(struct shape *shape)
{
    const uint64_t start = child_ticks(), least = WARMING_MS * child.plan->ticks_per_ms;
    float passes_left = (float)WARMING_CALLS / (float)(shape->long_copies * shape->loops);

    if (child.report->single_cycles > (float)least * pilot.cycles_per_tick)
        return;
    struct stretch last = warm_until(start + least / 2, passes_left);
    for (uint64_t ticks = least; (passes_left -= last.passes) > 0; ticks *= 2) {
        const float before = last.fewest_cycles;

        last = warm_until(start + ticks, passes_left);
        if (last.fewest_cycles > (1 - LEARNING_GAIN) * before)
            break;
        if (ticks == least << WARMING_DOUBLINGS) {
            child.report->still_learning = true;
            break;
        }
    }
    if (shape->short_copies)
        return;
    pilot.refill_cycles = last.untimed_cycles;
    shape->passes = choose_passes(MAX_OF(last.cycles - pilot.empty_cycles, 1));
}

void pilot_choose(void)
{
    const struct plan *const plan = child.plan;
    struct shape *const shape = &child.report->shape;

    pilot.cycles_per_tick = reference_cycles_per_tick();
    memory_limit_walk(MAX_OF(required_repetitions(), FEWEST_WALKED));
    const struct trial trial = choose_start();
    child.report->single_cycles = trial.single_cycles;
    *shape = trial.shape;
    pilot.limit = trial.repetitions;

    while (shape->short_copies) {
        settle(shape);
        const float difference_cycles = time_work() / 2;
        const float growth = MIN_OF(TARGET_CYCLES / difference_cycles, 256);
        struct shape grown = *shape;

        shape->passes = choose_passes(difference_cycles);
        if (plan->fixed_loops || growth < 1.3F)
            break;
        grown.loops = (uint32_t)MIN_OF((float)shape->loops * growth + 0.9F, (float)LIMIT_LOOPS);
        fit(&grown, pilot.limit);
        if (grown.loops <= shape->loops)
            break;
        *shape = grown;
    }
    if (plan->is_call)
        warm_up(shape);
    else if (plan->may_be_learned && shape->short_copies && !plan->fixed_loops)
        outgrow_learning(shape);
    memory_limit_walk(UNLIMITED);
}

bool pilot_avoid_drift(void)
{
    struct shape *const shape = &child.report->shape;
    const uint64_t before = shape_difference(shape);

    if (pilot.goes_on) {
        *shape = lengthen(shape, time_work());
        settle(shape);
        return shape_difference(shape) > before;
    }
    if (before < 8 || !memory_may_walk())
        return false;
    pilot.limit = before;
    settle(shape);
    shape->passes = choose_passes(time_work() / 2);
    return shape_difference(shape) < before;
}
