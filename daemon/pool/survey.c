#include "daemon/pool/survey.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "daemon/measure/event_probe.h"
#include "daemon/measure/statistics.h"
#include "daemon/pool/fitness.h"
#include "daemon/pool/internal.h"
#include "daemon/store/clock.h"

/* Independent multiplies: bound by one port, so whatever shares the core shows. */
#define NOISE_CODE "\"hex\": \"486bc603 486bde03 486bce03 486bd603\""
#define SHORT_JOB "{" NOISE_CODE "}"
#define LONG_JOB "{" NOISE_CODE ", \"samples\": 10000}"

/* Only the assembler itself sees the directive, so only its confinement can refuse it. */
#define DISGUISED(directive, operand) ".irp name, " directive "\n.\\name " operand "\n.endr"

enum { FEWEST_RUNS = 5, MOST_RUNS = 20, PATIENCE_SECONDS = 2 };

/* The start must be quick. On request the runs are spread out, to see slower changes. */
enum { PAUSE_US = 15000, WATCH_US = 200000 };

struct survey {
    struct pool *pool;
    struct topology topology;
    pthread_mutex_t turn; /* held for a whole round */
    pthread_mutex_t lock; /* guards the rest */
    int64_t ended_us;
    struct trials trials;
};

struct errand {
    struct survey *survey;
    size_t worker;
    int deadline_fd;
    bool thorough;
    int64_t started_us; /* of the last run */
    pthread_t thread;
    bool has_thread;
};

static void note_start(void *context, int64_t started_us)
{
    struct errand *const errand = context;

    errand->started_us = started_us;
}

/* The caller frees out either way. */
static bool run_text(struct errand *errand, const char *text, struct result *out)
{
    const struct pool *const pool = errand->survey->pool;
    const struct run_control control = {
        .cancel_fd = errand->deadline_fd, .on_start = note_start, .context = errand};
    json_t *const json = json_loads(text, 0, NULL);
    struct job job = {0};
    struct error ignored;
    const bool ok =
        job_parse(json, &job, &ignored) &&
        execute_job(&pool->tools, pool->workers[errand->worker].station,
                    pool->workers[errand->worker].trip_times, &job, &control, out, &ignored);

    job_free(&job);
    json_decref(json);
    return ok;
}

/* A short run ends before the scheduler gives another process its turn, so this takes long ones. */
static double measure_switch_rate(struct errand *errand)
{
    uint64_t switches = 0;
    int64_t watched_us = 0;

    while (watched_us < WATCH_US) {
        struct result result = {0};
        const struct validation_count *const count =
            &result.validation[VALIDATION_CONTEXT_SWITCHES];

        const bool ok = run_text(errand, LONG_JOB, &result) && !count->unavailable[0];
        switches += count->count;
        watched_us += clock_now_us(CLOCK_MONOTONIC) - errand->started_us;
        result_free(&result);
        if (!ok)
            return NAN;
    }
    return (double)switches * US_PER_SECOND / (double)watched_us;
}

static void *measure_noise(void *context)
{
    struct errand *const errand = context;
    struct survey *const survey = errand->survey;
    struct noise noise = {0};
    float values[MOST_RUNS];
    uint32_t kept = 0, dropped = 0;

    for (bool ok = true; ok && noise.runs < (errand->thorough ? MOST_RUNS : FEWEST_RUNS);) {
        struct result result = {0};

        ok = run_text(errand, SHORT_JOB, &result);
        if (ok) {
            values[noise.runs++] = (float)result.measurements[0].per_snippet;
            noise.stable_runs += result.stable;
            kept += result.measurements[0].sample_count;
            dropped += result.dropped;
        }
        result_free(&result);
        if (errand->thorough)
            usleep(PAUSE_US);
    }
    if (noise.runs < FEWEST_RUNS)
        return NULL;
    statistics_sort(values, noise.runs);
    const float highest = values[noise.runs - 1];
    if (highest <= 0)
        return NULL;
    noise.spread = (highest - values[0]) / highest;
    noise.dropped = (double)dropped / (kept + dropped);
    noise.switches_per_second = errand->thorough ? measure_switch_rate(errand) : NAN;
    noise.measured_us = clock_now_us(CLOCK_BOOTTIME);
    pthread_mutex_lock(&survey->lock);
    survey->trials.noise[errand->worker] = noise;
    pthread_mutex_unlock(&survey->lock);
    return NULL;
}

/* All workers at once, as they are under a batch. */
static void measure_workers(struct survey *survey, bool thorough)
{
    const size_t count = survey->topology.worker_count;
    struct errand *const errands = calloc(count, sizeof *errands);
    const int deadline_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    const struct itimerspec deadline = {.it_value.tv_sec = PATIENCE_SECONDS};

    if (errands && timerfd_settime(deadline_fd, 0, &deadline, NULL) == 0) {
        for (size_t i = 0; i < count; i++) {
            errands[i] = (struct errand){survey, i, deadline_fd, .thorough = thorough};
            errands[i].has_thread =
                !pthread_create(&errands[i].thread, NULL, measure_noise, &errands[i]);
        }
        for (size_t i = 0; i < count; i++)
            if (errands[i].has_thread)
                pthread_join(errands[i].thread, NULL);
    }
    if (deadline_fd >= 0)
        close(deadline_fd);
    free(errands);
}

static bool assembles(struct assembler *assembler, const char *text, struct error *err)
{
    json_t *const json = json_pack("{ss}", "asm", text);
    struct snippet snippet = {0};
    struct job job = {0};
    const bool ok =
        job_parse(json, &job, err) && source_build_snippet(assembler, &job, &snippet, err);

    if (ok)
        snippet_free(&snippet);
    job_free(&job);
    json_decref(json);
    return ok;
}

static int open_software_event(void)
{
    const struct perf_event_attr attr = {.size = sizeof attr,
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_TASK_CLOCK,
                                         .exclude_kernel = 1,
                                         .exclude_hv = 1};
    const int fd = event_probe_open(&attr, -1);

    if (fd < 0)
        return errno;
    close(fd);
    return 0;
}

static void run_round(struct survey *survey, bool thorough)
{
    struct assembler *const assembler = survey->pool->tools.assembler;
    struct error failure = {0};

    measure_workers(survey, thorough);
    const int perf_errno = open_software_event();
    const bool works = assembles(assembler, DISGUISED("ascii", "\"/etc/passwd\""), &failure);
    const bool reads_files =
        assembles(assembler, DISGUISED("incbin", "\"/etc/passwd\", 0, 1"), &(struct error){0});

    pthread_mutex_lock(&survey->lock);
    survey->trials.perf_errno = perf_errno;
    survey->trials.assembler = works ? (struct error){0} : failure;
    survey->trials.assembler_reads_files = reads_files;
    survey->ended_us = clock_now_us(CLOCK_MONOTONIC);
    pthread_mutex_unlock(&survey->lock);
}

struct survey *survey_create(struct pool *pool, const struct topology *topology, struct error *err)
{
    struct survey *const survey = malloc(sizeof *survey);
    struct noise *const noise = calloc(topology->worker_count, sizeof *noise);

    if (!survey || !noise) {
        free(survey);
        free(noise);
        error_out_of_memory(err);
        return NULL;
    }
    *survey = (struct survey){pool, *topology, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                              .trials.noise = noise};
    for (size_t i = 0; i < pool->worker_count && !survey->trials.pmu_unavailable[0]; i++)
        memcpy(survey->trials.pmu_unavailable,
               events_cycles(station_events(pool->workers[i].station))->unavailable, REASON_SIZE);
    run_round(survey, false);
    survey->trials.perf_denied_at_start = survey->trials.perf_errno != 0;
    return survey;
}

void survey_destroy(struct survey *survey)
{
    if (survey)
        free(survey->trials.noise);
    free(survey);
}

void survey_repeat(struct survey *survey)
{
    const int64_t asked_us = clock_now_us(CLOCK_MONOTONIC);

    /* Callers that arrive during a round share it. */
    pthread_mutex_lock(&survey->turn);
    if (survey->ended_us < asked_us)
        run_round(survey, true);
    pthread_mutex_unlock(&survey->turn);
}

static json_t *describe_noise(const struct noise *noise)
{
    if (!noise->runs)
        return json_null();
    return json_pack(
        "{si si sf sf so? sI}", "runs", (int)noise->runs, "stable_runs", (int)noise->stable_runs,
        "spread", noise->spread, "dropped", noise->dropped, "switches_per_second",
        json_real(noise->switches_per_second), "age_seconds",
        (json_int_t)((clock_now_us(CLOCK_BOOTTIME) - noise->measured_us) / US_PER_SECOND));
}

bool survey_describe(struct survey *survey, json_t *machine)
{
    json_t *const workers = json_object_get(machine, "workers");

    pthread_mutex_lock(&survey->lock);
    bool ok = !json_object_set_new(machine, "checks",
                                   fitness_check("", &survey->topology, &survey->trials));
    for (size_t i = 0; ok && i < survey->topology.worker_count; i++)
        ok = !json_object_set_new(json_array_get(workers, i), "noise",
                                  describe_noise(&survey->trials.noise[i]));
    pthread_mutex_unlock(&survey->lock);
    return ok;
}
