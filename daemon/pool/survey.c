#include "daemon/pool/survey.h"

#include <errno.h>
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
#define NOISE_JOB "{\"hex\": \"486bc603 486bde03 486bce03 486bd603\"}"

/* Only the assembler itself sees the directive, so only its confinement can refuse it. */
#define DISGUISED(directive, operand) ".irp name, " directive "\n.\\name " operand "\n.endr"

enum { FEWEST_RUNS = 5, MOST_RUNS = 20, PATIENCE_SECONDS = 2 };

/* After the fewest runs, no more are begun past this time. */
enum { START_BUDGET_US = 10000, REPEAT_BUDGET_US = 500000 };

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
    int64_t budget_us;
    pthread_t thread;
    bool has_thread;
};

static bool run_text(const struct pool *pool, size_t worker, const char *text, int deadline_fd,
                     struct result *out, struct error *err)
{
    json_t *const json = json_loads(text, 0, NULL);
    struct job job = {0};
    const bool ok = job_parse(json, &job, err) &&
                    execute_job(pool->assembler, pool->workers[worker].station, &job,
                                &(struct run_control){.cancel_fd = deadline_fd}, out, err);

    job_free(&job);
    json_decref(json);
    return ok;
}

static void *measure_noise(void *context)
{
    const struct errand *const errand = context;
    struct survey *const survey = errand->survey;
    const int64_t end_us = clock_now_us(CLOCK_MONOTONIC) + errand->budget_us;
    struct noise noise = {0};
    float values[MOST_RUNS];
    uint32_t kept = 0, dropped = 0;

    for (bool ok = true; ok && noise.runs < MOST_RUNS &&
                         (noise.runs < FEWEST_RUNS || clock_now_us(CLOCK_MONOTONIC) < end_us);) {
        struct result result = {0};

        ok = run_text(survey->pool, errand->worker, NOISE_JOB, errand->deadline_fd, &result,
                      &(struct error){0});
        if (ok) {
            values[noise.runs++] = (float)result.measurements[0].per_snippet;
            noise.stable_runs += result.stable;
            kept += result.measurements[0].sample_count;
            dropped += result.dropped;
        }
        result_free(&result);
    }
    if (noise.runs < FEWEST_RUNS)
        return NULL;
    statistics_sort(values, noise.runs);
    const float highest = values[noise.runs - 1];
    if (highest <= 0)
        return NULL;
    noise.spread = (highest - values[0]) / highest;
    noise.dropped = (double)dropped / (kept + dropped);
    noise.measured_us = clock_now_us(CLOCK_BOOTTIME);
    pthread_mutex_lock(&survey->lock);
    survey->trials.noise[errand->worker] = noise;
    pthread_mutex_unlock(&survey->lock);
    return NULL;
}

/* All workers at once, as they are under a batch. */
static void measure_workers(struct survey *survey, int64_t budget_us)
{
    const size_t count = survey->topology.worker_count;
    struct errand *const errands = calloc(count, sizeof *errands);
    const int deadline_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    const struct itimerspec deadline = {.it_value.tv_sec = PATIENCE_SECONDS};

    if (errands && timerfd_settime(deadline_fd, 0, &deadline, NULL) == 0) {
        for (size_t i = 0; i < count; i++) {
            errands[i] = (struct errand){survey, i, deadline_fd, .budget_us = budget_us};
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

static void run_round(struct survey *survey, int64_t budget_us)
{
    struct assembler *const assembler = survey->pool->assembler;
    struct error failure = {0};

    measure_workers(survey, budget_us);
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
    run_round(survey, START_BUDGET_US);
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
        run_round(survey, REPEAT_BUDGET_US);
    pthread_mutex_unlock(&survey->turn);
}

static json_t *describe_noise(const struct noise *noise)
{
    if (!noise->runs)
        return json_null();
    return json_pack(
        "{si si sf sf sI}", "runs", (int)noise->runs, "stable_runs", (int)noise->stable_runs,
        "spread", noise->spread, "dropped", noise->dropped, "age_seconds",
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
