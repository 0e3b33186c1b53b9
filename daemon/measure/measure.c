#include "daemon/measure/measure.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <x86intrin.h>

#include "daemon/measure/decoder_time.h"
#include "daemon/measure/reload.h"
#include "daemon/measure/trial.h"

/* A busy sibling thread takes up to half of the core's width. */
#define PROBE_TOLERANCE 1.12F
#define NOMINAL_PROBE_TOLERANCE 1.3F

enum { CALIBRATION_SAMPLES = 101, RECALIBRATION_GAP_MS = 1000, TSC_CALIBRATION_NS = 5000000 };

struct station {
    int32_t cpu;
    struct runner *runner;
    struct events *events;
    struct core_model model;
    uint64_t ticks_per_ms;
    /* The probe's time with the core to itself: the best seen in a child that ran no job's code,
     * since a job can report anything. */
    _Atomic float quiet_probe;
    _Atomic uint64_t calibrated_at;
};

struct moment {
    uint64_t ticks;
    double nanoseconds;
};

/* The closest of a few readings of both clocks. */
static struct moment read_both_clocks(void)
{
    struct moment best = {0};
    uint64_t best_gap = UINT64_MAX;

    for (int i = 0; i < 8; i++) {
        struct timespec now;
        const uint64_t before = __rdtsc();
        clock_gettime(CLOCK_MONOTONIC_RAW, &now);
        const uint64_t gap = __rdtsc() - before;

        if (gap < best_gap) {
            best_gap = gap;
            best =
                (struct moment){before + gap / 2, (double)now.tv_sec * 1e9 + (double)now.tv_nsec};
        }
    }
    return best;
}

static uint64_t measure_ticks_per_ms(void)
{
    const struct moment start = read_both_clocks();

    nanosleep(&(struct timespec){.tv_nsec = TSC_CALIBRATION_NS}, NULL);
    const struct moment end = read_both_clocks();
    return (uint64_t)((double)(end.ticks - start.ticks) * 1e6 /
                      (end.nanoseconds - start.nanoseconds));
}

/* The core's known width catches a sibling that has been busy ever since the daemon started. */
static float probe_limit(const struct station *station)
{
    const float learned = station->quiet_probe * PROBE_TOLERANCE;

    return station->model.width
               ? fminf(learned, NOMINAL_PROBE_TOLERANCE / (float)station->model.width)
               : learned;
}

struct trial station_trial(const struct station *station, const struct analysis *analysis,
                           const struct tally *tally, const struct run_control *control)
{
    return (struct trial){
        .runner = station->runner,
        .setting = {station->model, station->ticks_per_ms, .probe_limit = probe_limit(station)},
        .analysis = analysis,
        .tally = tally,
        .control = control,
    };
}

/* With repetition "min", keeps the faster of the two results, a stable one before one that is not.
 */
static bool run_trials(struct trial *trial, struct result *out, float *probe, struct error *err)
{
    const enum job_repetition repetition = trial->analysis->snippet->controls.repetition;
    struct result other = {0};

    trial->looped = repetition != REPETITION_DUPLICATE;
    bool ok = trial_run(trial, out, probe, err);
    if (!ok || repetition != REPETITION_MIN)
        return ok;

    trial->looped = false;
    ok = trial_run(trial, &other, probe, err);
    if (ok && (other.stable == out->stable
                   ? other.measurements[0].per_snippet < out->measurements[0].per_snippet
                   : other.stable)) {
        const struct result slower = *out;
        *out = other;
        other = slower;
    }
    result_free(&other);
    return ok;
}

/* For a snippet that may have faulted only because it was repeated. Its own error stands if this
 * fails too. */
static bool run_reloaded(const struct trial *failed, struct result *out, float *probe,
                         struct error *err)
{
    struct trial trial = *failed;
    struct analysis analysis;
    struct snippet snippet;
    struct error second = {0};

    if (err->code != ERROR_MEMORY_FAULT || !reload_extend(failed->analysis, &snippet))
        return false;
    result_free(out);
    trial.analysis = &analysis;
    const bool ok = planner_analyse(&snippet, &trial.setting.model, &analysis, &second) &&
                    run_trials(&trial, out, probe, &second) &&
                    reload_qualify(failed->analysis, out);
    if (second.code == ERROR_CANCELLED)
        *err = second;
    planner_free_analysis(&analysis);
    free(snippet.code.data);
    return ok;
}

static bool measure_once(const struct station *station, const struct snippet *snippet,
                         const struct counter_request *counters, const struct run_control *control,
                         struct result *out, float *probe, struct error *err)
{
    struct analysis analysis;
    struct tally tally = {0};
    bool ok = planner_analyse(snippet, &station->model, &analysis, err) &&
              tally_create(station->events, counters, &tally, err);

    if (ok) {
        struct trial trial = station_trial(station, &analysis, &tally, control);
        ok = run_trials(&trial, out, probe, err) || run_reloaded(&trial, out, probe, err);
    }
    if (!ok)
        result_free(out);
    out->cpu = station->cpu;
    hex_hash(snippet->code.data, snippet->code.size, out->code_hash);
    if (analysis.code.reachable)
        out->code = decode_to_json(&analysis.code);
    if (ok && !out->code)
        ok = error_out_of_memory(err);
    tally_free(&tally);
    planner_free_analysis(&analysis);
    return ok;
}

static bool calibrate(struct station *station, const struct run_control *control, struct error *err)
{
    uint8_t nop = 0x90;
    const struct snippet snippet = {
        .code = {&nop, sizeof nop},
        .controls = {.samples = CALIBRATION_SAMPLES, .timeout_ms = LIMIT_TIMEOUT_MS},
    };
    struct result result = {0};
    float probe;

    station->calibrated_at = __rdtsc();
    const bool ok = measure_once(station, &snippet, &(struct counter_request){0}, control, &result,
                                 &probe, err);
    if (ok && probe < station->quiet_probe)
        station->quiet_probe = probe;
    result_free(&result);
    return ok;
}

bool measure_snippet(struct station *station, const struct snippet *snippet,
                     const struct counter_request *counters, const struct run_control *control,
                     struct result *out, struct error *err)
{
    float probe;

    if (!measure_once(station, snippet, counters, control, out, &probe, err))
        return false;
    /* The core seems quieter than ever before. If checking that fails, the old figure stands. */
    if (probe * PROBE_TOLERANCE < station->quiet_probe &&
        __rdtsc() - station->calibrated_at > RECALIBRATION_GAP_MS * station->ticks_per_ms)
        calibrate(station, control, &(struct error){0});
    return true;
}

bool measure_decoder(struct station *station, const struct bytes *code,
                     const struct job_controls *controls, const struct run_control *control,
                     struct decoder_time *out, struct error *err)
{
    return decoder_time_take(station->runner, station->ticks_per_ms, probe_limit(station), code,
                             controls, control, out, err);
}

struct station *station_create(int32_t cpu, struct error *err)
{
    struct station *const station = calloc(1, sizeof *station);

    if (!station) {
        error_out_of_memory(err);
        return NULL;
    }
    station->cpu = cpu;
    station->model = core_model_find();
    station->ticks_per_ms = measure_ticks_per_ms();
    station->quiet_probe = INFINITY;
    station->events = events_create(cpu, err);
    station->runner = station->events ? runner_create(cpu, err) : NULL;
    if (station->runner && calibrate(station, &(struct run_control){.cancel_fd = -1}, err))
        return station;
    station_destroy(station);
    return NULL;
}

void station_destroy(struct station *station)
{
    if (!station)
        return;
    runner_destroy(station->runner);
    events_destroy(station->events);
    free(station);
}

int32_t station_cpu(const struct station *station)
{
    return station->cpu;
}

enum result_clock station_clock(const struct station *station)
{
    return events_cycles(station->events)->unavailable[0] ? CLOCK_KIND_TSC : CLOCK_KIND_PMU;
}

const struct events *station_events(const struct station *station)
{
    return station->events;
}
