#include "daemon/measure/verdict.h"

#include "daemon/measure/chains.h"
#include "proto/macros.h"

/* Tolerances are fractions of the value, or of one cycle if the value is smaller. */
#define STABLE_HALF_WIDTH 0.01F
#define FIRM_HALF_WIDTH 0.007F
#define SWAMPED_HALF_WIDTH 0.5F

#define DRIFT_TOLERANCE 0.02F

/* What filling and draining the core can add to a pass, and how much of one its ends can hide. */
#define PIPELINE_CYCLES 60.0F
#define HIDDEN_CYCLES 30.0F
/* A quiet core's probes centre well below their limit. Those of a shared one only touch it. */
#define USUAL_PROBE_OF_LIMIT 0.955F
/* Where most samples were dropped, the rest may be those in which the sibling only did less. */
#define SURE_PROBE_OF_LIMIT 0.92F
/* How the ends of the two passes differ from one process to the next; no number of samples shows
 * it. */
#define EDGE_CYCLES 4.0F
/* What the fences add to a lone call, alike in every process. */
#define FENCED_CYCLES 10.0F
#define STABLE_EDGE 0.02F
#define MIN_PASS_CYCLES 40.0F
/* A repetition that is quicker than this has not waited for main memory. */
#define MAIN_MEMORY_CYCLES 40.0F

enum { MANY_SAMPLES = 20 };

struct filter {
    const struct plan *plan;
    bool keep_disturbed;
    float lowest, highest;
};

static bool is_interrupted(const struct sample *sample)
{
    return sample->interruptions || sample->mismatch > CHAIN_TOLERANCE;
}

/* A sibling that comes and goes can slip between two probes. Where samples are many, those beside
 * must be quiet too. */
static bool had_core_alone(const struct plan *plan, const struct sample *samples, uint32_t count,
                           uint32_t index)
{
    const uint32_t reach = count >= MANY_SAMPLES;

    for (uint32_t i = index - MIN_OF(index, reach); i <= index + reach && i < count; i++)
        if (samples[i].probe > plan->probe_limit)
            return false;
    return true;
}

static bool counts(const struct filter *filter, const struct sample *samples, uint32_t count,
                   uint32_t index)
{
    const struct sample *const sample = &samples[index];
    const bool clean =
        !is_interrupted(sample) && had_core_alone(filter->plan, samples, count, index);

    return (clean || filter->keep_disturbed) && sample->cycles >= filter->lowest &&
           sample->cycles <= filter->highest;
}

/* Copies the float at offset field out of each sample that counts. */
static uint32_t gather(const struct filter *filter, const struct sample *samples, uint32_t count,
                       size_t field, float *out)
{
    uint32_t gathered = 0;

    for (uint32_t i = 0; i < count; i++)
        if (counts(filter, samples, count, i))
            out[gathered++] = *(const float *)((const char *)&samples[i] + field);
    return gathered;
}

static uint32_t gather_sorted(const struct filter *filter, const struct sample *samples,
                              uint32_t count, size_t field, float *out)
{
    const uint32_t gathered = gather(filter, samples, count, field, out);

    statistics_sort(out, gathered);
    return gathered;
}

static float interquartile_range(const float *sorted, uint32_t count)
{
    return statistics_quantile(sorted, count, 0.75F) - statistics_quantile(sorted, count, 0.25F);
}

/* Interrupts and the hypervisor leave no trace but an outlier. */
static void set_fences(struct filter *filter, const float *sorted, uint32_t count)
{
    const float median = statistics_quantile(sorted, count, 0.5F);
    const float spread = interquartile_range(sorted, count);
    const float reach = 4 * MAX_OF(spread, 0.005F * __builtin_fabsf(median));

    filter->lowest = median - reach;
    filter->highest = median + reach;
}

static enum doubt why_disturbed(const struct plan *plan, const struct sample *samples,
                                uint32_t count)
{
    uint32_t shared = 0;

    if (count < MIN_STABLE_SAMPLES)
        return DOUBT_FEW_SAMPLES;
    for (uint32_t i = 0; i < count; i++)
        shared += !samples[i].interruptions && !had_core_alone(plan, samples, count, i);
    return 2 * shared > count ? DOUBT_SHARED_CORE : DOUBT_DISTURBED;
}

/* Were both passes to do the same work, the long one's average would be the difference, but for
 * what happens once a pass or once a loop. */
static bool has_drifted(const struct plan *plan, const struct report *report, float difference,
                        float average)
{
    const struct shape *const shape = &report->shape;
    const float loop_cycles = plan->keeps_flags ? 12 : 3;
    const float repetitions = (float)shape->long_copies * (float)shape->loops;
    const float tolerance = DRIFT_TOLERANCE * MAX_OF(difference, 1);
    const float unoverlapped = MAX_OF(report->single_cycles - difference, 0);
    const float once = PIPELINE_CYCLES + unoverlapped + loop_cycles * (float)shape->loops;

    return average < difference - tolerance - HIDDEN_CYCLES / repetitions ||
           average > difference + tolerance + once / repetitions;
}

/* Of the samples that count. */
struct centre {
    uint32_t count;
    float median, half_width, average, probe;
};

static enum doubt find_doubt(const struct plan *plan, const struct report *report,
                             const struct centre *centre)
{
    const float repetitions = (float)shape_difference(&report->shape);
    const float scale = MAX_OF(centre->median, 1);
    const bool most_dropped = 2 * centre->count < report->sample_count;

    if (report->pass_is_learned)
        return DOUBT_LEARNED_PASS;
    if (report->still_learning)
        return DOUBT_STILL_LEARNING;
    if (centre->probe >
        (most_dropped ? SURE_PROBE_OF_LIMIT : USUAL_PROBE_OF_LIMIT) * plan->probe_limit)
        return DOUBT_SHARED_CORE;
    if (plan->bypasses_caches && centre->median > MAIN_MEMORY_CYCLES)
        return DOUBT_MAIN_MEMORY;
    if (report->memory_wandered)
        return DOUBT_MEMORY_WANDERED;
    if (EDGE_CYCLES / repetitions > STABLE_EDGE * scale ||
        centre->median * repetitions < MIN_PASS_CYCLES)
        return DOUBT_SHORT_PASS;
    if (centre->half_width > STABLE_HALF_WIDTH * scale)
        return DOUBT_SCATTERED;
    return has_drifted(plan, report, centre->median, centre->average) ? DOUBT_DRIFT : DOUBT_NONE;
}

/* Pauses that are longer than a pass can leave any difference, even none. They only add to a pass,
 * so the fastest long one is then the better guess. */
static void guess_from_fastest_pass(const struct sample *samples, uint32_t count,
                                    struct verdict *verdict)
{
    const struct sample *best = samples;

    for (const struct sample *sample = samples; sample < samples + count; sample++)
        if (sample->average > 0 && (sample->average < best->average || best->average <= 0))
            best = sample;
    if (best->average <= 0 || best->cycles == 0)
        return;
    verdict->cycles = (struct estimate){best->average, MIN_OF(verdict->cycles.low, best->average),
                                        MAX_OF(verdict->cycles.high, best->average)};
    verdict->ticks = best->average * best->ticks / best->cycles;
}

struct verdict verdict_judge(const struct plan *plan, const struct report *report,
                             const struct sample *samples, float *kept, float *scratch)
{
    const size_t cycles = offsetof(struct sample, cycles);
    const uint32_t taken = report->sample_count;
    struct filter filter = {.plan = plan, .lowest = -__FLT_MAX__, .highest = __FLT_MAX__};
    struct verdict verdict;

    uint32_t count = gather_sorted(&filter, samples, taken, cycles, scratch);
    if (!count) {
        filter.keep_disturbed = true;
        count = gather_sorted(&filter, samples, taken, cycles, scratch);
    }
    set_fences(&filter, scratch, count);

    verdict.kept_count = gather(&filter, samples, taken, cycles, kept);
    count = gather_sorted(&filter, samples, taken, offsetof(struct sample, ticks), scratch);
    verdict.ticks = statistics_estimate(scratch, count, plan->aggregate).value;
    gather_sorted(&filter, samples, taken, offsetof(struct sample, average), scratch);
    const float average = statistics_quantile(scratch, count, 0.5F);
    gather_sorted(&filter, samples, taken, offsetof(struct sample, probe), scratch);
    const float probe = statistics_quantile(scratch, count, 0.5F);
    gather_sorted(&filter, samples, taken, cycles, scratch);
    const float median = statistics_quantile(scratch, count, 0.5F);
    verdict.cycles = statistics_estimate(scratch, count, plan->aggregate);

    const float scale = MAX_OF(median, 1);
    const float half_width = (verdict.cycles.high - verdict.cycles.low) / 2;
    verdict.firm = half_width <= FIRM_HALF_WIDTH * scale;
    verdict.precise = half_width <= plan->precision * MAX_OF(median, 0.5F);

    const float edge = EDGE_CYCLES / (float)shape_difference(&report->shape);
    verdict.cycles.low -= edge + (plan->refills.count ? FENCED_CYCLES : 0);
    verdict.cycles.high += edge;

    const bool disturbed = filter.keep_disturbed || count < MIN_STABLE_SAMPLES;
    if (disturbed && !report->counted_cycles && half_width > SWAMPED_HALF_WIDTH * scale)
        guess_from_fastest_pass(samples, taken, &verdict);
    if (disturbed)
        verdict.doubt = why_disturbed(plan, samples, taken);
    else
        verdict.doubt =
            find_doubt(plan, report, &(struct centre){count, median, half_width, average, probe});
    return verdict;
}
