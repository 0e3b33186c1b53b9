#include "tests/fuzz/support/pipeline.h"

#include <math.h>

#include "daemon/pool/execute.h"
#include "daemon/store/record.h"
#include "tests/fuzz/support/child.h"

/* No input here is more than a few pages. */
enum { MOST_RECORD_BYTES = 16 << 20 };

static struct toolchain tools;
static struct station *station;

void pipeline_prepare(void)
{
    struct error err;

    tools = (struct toolchain){assembler_create(&err), linker_create(&err)};
    station = station_create(0, &err);
    EXPECT(station, "%s", err.message);
}

static void check_measurement(const struct measurement *it)
{
    if (it->unavailable[0])
        return;
    EXPECT(isfinite(it->low) && isfinite(it->high) && it->low <= it->per_snippet &&
               it->per_snippet <= it->high && !isinf(it->per_instruction),
           "%s is %g, from %g to %g", it->key, it->per_snippet, it->low, it->high);
    EXPECT(it->sample_count <= LIMIT_SAMPLES, "%u", it->sample_count);
    for (uint32_t i = 0; it->samples && i < it->sample_count; i++)
        EXPECT(isfinite(it->samples[i]), "sample %u of %s", i, it->key);
}

static void execute(const struct job *job)
{
    const struct run_control control = {.cancel_fd = -1};
    struct result result = {0};
    struct record record;
    struct error err = {0};
    struct trip_times *const trip_times = trip_times_create();

    child_blamed_daemon = false;
    const bool ok = execute_job(&tools, station, trip_times, job, &control, &result, &err);

    fuzz_outcome(ok || (child_blamed_daemon && err.code == ERROR_INTERNAL), &err);
    EXPECT(!ok || result.measurement_count, "a result without a measurement");
    for (size_t i = 0; ok && i < result.measurement_count; i++)
        check_measurement(&result.measurements[i]);
    const struct ending ending = {
        .job = job, .result = &result, .error = ok ? &(struct error){0} : &err};

    EXPECT(record_build(&ending, &record) && record.bytes < MOST_RECORD_BYTES, "%zu bytes",
           record.bytes);
    record_free(&record);
    result_free(&result);
    trip_times_destroy(trip_times);
}

static void inspect(const struct job *job)
{
    struct error err = {0};
    json_t *const json = execute_inspection(&tools, job, &err);

    if (fuzz_outcome(json, &err))
        EXPECT(json_dumpb(json, NULL, 0, 0), "it cannot be printed");
    json_decref(json);
}

static void submit(json_t *json, void (*work)(const struct job *job))
{
    struct job job;
    struct error err = {0};

    if (json && fuzz_outcome(job_parse(json, &job, &err), &err)) {
        work(&job);
        job_free(&job);
    }
    json_decref(json);
}

void pipeline_execute(json_t *json)
{
    submit(json, execute);
}

void pipeline_inspect(json_t *json)
{
    submit(json, inspect);
}
