#include "daemon/measure/decoder_time.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <x86intrin.h>

#include "daemon/measure/chains.h"
#include "daemon/measure/trial.h"

enum { SAMPLE_US = 30, WARMING_MS = 2, FEWEST_SAMPLES = 11, NOISE_BYTES = 512 };
enum { STRETCH_MS = 40, BUDGET_MS = 320 };

/* Where the library was loaded moves the time by this much, which no number of samples shows. */
#define PLACEMENT_SPREAD 0.015
/* What that leaves of the 2% that `stable` promises. */
#define PRECISION 0.005F

struct timing {
    const struct bytes *code;
    const struct job_controls *controls;
    uint64_t ticks_per_ms;
    int cancel_fd;
    float probe_limit;

    uint32_t rounds; /* over the code, in one sample */
    struct sample *samples;
    float *kept; /* and as much again, for verdict_judge */
    uint32_t count;
    uint64_t next_verdict_ms;
    unsigned seed;
    bool cancelled;
};

static float time_loop(void (*loop)(uint64_t), uint64_t turns)
{
    const uint64_t start = fenced_ticks();

    loop(turns);
    return (float)(fenced_ticks() - start);
}

__attribute__((noinline)) static float time_rounds(const struct bytes *code, uint32_t rounds)
{
    const ZydisDecoder *const decoder = decode_decoder();
    _Alignas(LINE_BYTES) ZydisDecodedInstruction info;
    _Alignas(LINE_BYTES) ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    const uint64_t start = fenced_ticks();

    for (uint32_t round = 0; round < rounds; round++)
        for (size_t at = 0; at < code->size; at += info.length)
            ZydisDecoderDecodeFull(decoder, code->data + at, code->size - at, &info, operands);
    return (float)(fenced_ticks() - start);
}

static uint32_t count_interruptions(void)
{
    struct rusage usage = {0};

    getrusage(RUSAGE_THREAD, &usage);
    return (uint32_t)(usage.ru_nvcsw + usage.ru_nivcsw + usage.ru_minflt + usage.ru_majflt);
}

/* Also finds how many rounds fill a sample. */
static void warm_up(struct timing *timing)
{
    const uint64_t end = __rdtsc() + WARMING_MS * timing->ticks_per_ms;
    const float wanted = (float)timing->ticks_per_ms * SAMPLE_US / 1000;

    timing->rounds = 1;
    while (__rdtsc() < end)
        if (time_rounds(timing->code, timing->rounds) < wanted)
            timing->rounds += timing->rounds / 2 + 1;
}

/* What the branch predictors make of the decoder differs by a tenth from one time to the next, and
 * then lasts. Decoding other bytes has them learn the code anew for each sample. */
static void retrain(struct timing *timing)
{
    uint8_t noise[NOISE_BYTES];
    struct instruction instruction;

    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (uint8_t)rand_r(&timing->seed);
    for (uint32_t i = 0; i < sizeof noise; i++)
        decode_at(&(struct bytes){noise, sizeof noise}, i, &instruction);
    time_rounds(timing->code, timing->rounds);
}

/* Each at another depth of the stack, whose lines can collide with those of Zydis's tables. */
__attribute__((noinline)) static void take_sample(struct timing *timing, float overhead,
                                                  struct reference *reference)
{
    *(volatile char *)alloca(1 + (size_t)rand_r(&timing->seed) % PAGE_BYTES) = 0;
    retrain(timing);

    const struct reference before = *reference;
    const uint32_t interruptions = count_interruptions();
    const float empty = time_rounds(timing->code, 0);
    const float ticks = (time_rounds(timing->code, timing->rounds) - empty) / (float)timing->rounds;

    *reference = chains_measure(time_loop, overhead);
    const struct reference around = chains_between(&before, reference);
    timing->samples[timing->count++] =
        (struct sample){.cycles = ticks * around.cycles_per_clock,
                        .average = ticks * around.cycles_per_clock,
                        .ticks = ticks,
                        .mismatch = around.mismatch,
                        .probe = around.probe,
                        .interruptions = count_interruptions() - interruptions};
}

static struct verdict judge(const struct timing *timing)
{
    const struct plan plan = {.aggregate = timing->controls->aggregate,
                              .precision = PRECISION,
                              .probe_limit = timing->probe_limit};
    const struct report report = {.shape = {.long_copies = 1, .loops = timing->rounds, .passes = 1},
                                  .sample_count = timing->count};

    return verdict_judge(&plan, &report, timing->samples, timing->kept,
                         timing->kept + timing->count);
}

static bool has_enough(struct timing *timing, uint64_t elapsed_ticks)
{
    const uint64_t elapsed_ms = elapsed_ticks / timing->ticks_per_ms;

    if (timing->count == LIMIT_SAMPLES || elapsed_ms >= timing->controls->timeout_ms)
        return true;
    if (timing->controls->samples)
        return timing->count == timing->controls->samples;
    if (timing->count < FEWEST_SAMPLES || elapsed_ms < timing->next_verdict_ms)
        return false;
    timing->next_verdict_ms = elapsed_ms + STRETCH_MS;
    const struct verdict verdict = judge(timing);
    return elapsed_ms >= BUDGET_MS || verdict.precise ||
           (verdict.doubt != DOUBT_NONE && verdict.doubt != DOUBT_SCATTERED);
}

static void take_samples(void *context)
{
    struct timing *const timing = context;

    warm_up(timing);
    const float overhead = chains_overhead(time_loop);
    const uint64_t start = __rdtsc();
    struct reference reference = chains_measure(time_loop, overhead);
    do {
        take_sample(timing, overhead, &reference);
        timing->cancelled = poll(&(struct pollfd){timing->cancel_fd, POLLIN, 0}, 1, 0) > 0;
    } while (!timing->cancelled && !has_enough(timing, __rdtsc() - start));
}

/* Takes over the timing's kept samples. */
static struct decoder_time conclude(struct timing *timing)
{
    const struct verdict verdict = judge(timing);
    float *const kept = timing->kept;

    timing->kept = NULL;
    return (struct decoder_time){.cycles = {.per_snippet = verdict.cycles.value,
                                            .low = verdict.cycles.low * (1 - PLACEMENT_SPREAD),
                                            .high = verdict.cycles.high * (1 + PLACEMENT_SPREAD),
                                            .sample_count = verdict.kept_count,
                                            .samples = kept},
                                 .nanoseconds = verdict.ticks * 1e6 / (double)timing->ticks_per_ms,
                                 .unstable = trial_doubt_reason(verdict.doubt)};
}

bool decoder_time_take(struct runner *runner, uint64_t ticks_per_ms, float probe_limit,
                       const struct bytes *code, const struct job_controls *controls,
                       const struct run_control *control, struct decoder_time *out,
                       struct error *err)
{
    struct timing timing = {code,
                            controls,
                            ticks_per_ms,
                            control->cancel_fd,
                            probe_limit,
                            .samples = calloc(LIMIT_SAMPLES, sizeof *timing.samples),
                            .kept = calloc(2UL * LIMIT_SAMPLES, sizeof *timing.kept),
                            .next_verdict_ms = STRETCH_MS};
    const bool ok = ((timing.samples && timing.kept) || error_out_of_memory(err)) &&
                    runner_lend_core(runner, control, take_samples, &timing, err) &&
                    (!timing.cancelled || error_set(err, ERROR_CANCELLED, "the job was cancelled"));

    if (ok)
        *out = conclude(&timing);
    free(timing.kept);
    free(timing.samples);
    return ok;
}
