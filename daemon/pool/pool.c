/* The pool's life, and what it says about itself. */
#include "daemon/pool/internal.h"

#include <stdlib.h>
#include <unistd.h>

#include "daemon/pool/host.h"
#include "daemon/pool/survey.h"

int16_t pool_worker_index(const struct pool *pool, int32_t cpu)
{
    for (size_t i = 0; i < pool->worker_count; i++)
        if (pool->workers[i].cpu == cpu)
            return (int16_t)i;
    return ANY_WORKER;
}

bool pool_check_cpu(const struct pool *pool, int32_t cpu, struct error *err)
{
    if (cpu == JOB_ANY_CPU || pool_worker_index(pool, cpu) != ANY_WORKER)
        return true;
    error_set(err, ERROR_INVALID, "%d is not a worker; leave cpu out, or give one of %d", cpu,
              pool->workers[0].cpu);
    for (size_t i = 1; i < pool->worker_count; i++)
        error_set(err, ERROR_INVALID, "%s, %d", err->message, pool->workers[i].cpu);
    return error_locate(err, "/cpu");
}

enum { MAX_INSPECTIONS = 4 };

static bool add_worker(struct pool *pool, const struct worker_cpu *cpu, struct error *err)
{
    struct worker *const worker = &pool->workers[pool->worker_count++];

    *worker = (struct worker){.pool = pool, .cpu = cpu->cpu, .host = host_describe(cpu)};
    for (size_t i = 0; i < LANES_PER_WORKER; i++)
        worker->lanes[i] =
            (struct lane){.worker = worker, .wake = PTHREAD_COND_INITIALIZER, .cancel_fd = -1};
    worker->trip_times = trip_times_create();
    if (!worker->host || !worker->trip_times)
        return error_out_of_memory(err);
    worker->station = station_create(cpu->cpu, err);
    if (!worker->station || !store_add_host(pool->store, worker->host, &worker->host_id, err))
        return false;
    for (size_t i = 0; i < LANES_PER_WORKER; i++)
        if (!lane_start(&worker->lanes[i], err))
            return false;
    return true;
}

static bool resume_job(void *context, const struct job_ref *ref, uint32_t total, int32_t cpu,
                       const char *submitter, struct error *err)
{
    struct pool *const pool = context;
    struct account *const account = queue_account(&pool->queue, submitter);
    struct submission *submission = queue_find(&pool->queue, ref);

    if (account && !submission)
        submission = queue_add(&pool->queue, account, ref, total);
    if (!submission)
        return error_out_of_memory(err);
    submission->slots[queue_index(ref)].worker = pool_worker_index(pool, cpu);
    queue_set_state(&pool->queue, submission, queue_index(ref), SLOT_QUEUED);
    return true;
}

static bool start(struct pool *pool, const struct topology *topology, struct error *err)
{
    queue_init(&pool->queue, topology->worker_count);
    pool->workers = calloc(topology->worker_count, sizeof *pool->workers);
    if (!pool->workers)
        return error_out_of_memory(err);
    sem_init(&pool->inspections, 0, MAX_INSPECTIONS);
    pool->tools.assembler = assembler_create(err);
    pool->tools.linker = pool->tools.assembler ? linker_create(err) : NULL;
    if (!pool->tools.linker)
        return false;
    for (size_t i = 0; i < topology->worker_count; i++)
        if (!add_worker(pool, &topology->workers[i], err))
            return false;
    pool->survey = survey_create(pool, topology, err);
    if (!pool->survey)
        return false;

    pthread_mutex_lock(&pool->lock);
    const bool ok = store_scan_queue(pool->store, resume_job, pool, err) &&
                    store_scan_pairs(pool->store, resume_job, pool, err);
    if (ok)
        lanes_dispatch(pool);
    pthread_mutex_unlock(&pool->lock);
    return ok;
}

struct pool *pool_create(struct store *store, const struct topology *topology,
                         struct queue_limits limits, struct error *err)
{
    struct pool *const pool = malloc(sizeof *pool);

    if (!pool) {
        error_out_of_memory(err);
        return NULL;
    }
    *pool = (struct pool){.store = store, .limits = limits, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (start(pool, topology, err))
        return pool;
    pool_stop(pool);
    pool_destroy(pool);
    return NULL;
}

void pool_stop(struct pool *pool)
{
    struct submission *submission = NULL;
    struct waiter *waiter = NULL;

    store_begin_closing(pool->store);
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    TAILQ_FOREACH (submission, &pool->queue.all, all_link)
        LIST_FOREACH (waiter, &submission->waiters, link)
            pthread_cond_signal(&waiter->wake);
    pthread_mutex_unlock(&pool->lock);

    const size_t lane_count = pool->worker_count * LANES_PER_WORKER;
    for (size_t i = 0; i < lane_count; i++) {
        struct lane *const lane = pool_lane(pool, i);
        lane_interrupt(lane);
        pthread_cond_signal(&lane->wake);
    }
    for (size_t i = 0; i < lane_count; i++)
        if (pool_lane(pool, i)->has_thread)
            pthread_join(pool_lane(pool, i)->thread, NULL);
}

void pool_destroy(struct pool *pool)
{
    struct submission *submission = NULL;

    if (!pool)
        return;
    for (size_t i = 0; i < pool->worker_count * LANES_PER_WORKER; i++)
        if (pool_lane(pool, i)->cancel_fd >= 0)
            close(pool_lane(pool, i)->cancel_fd);
    for (size_t i = 0; i < pool->worker_count; i++) {
        station_destroy(pool->workers[i].station);
        trip_times_destroy(pool->workers[i].trip_times);
        json_decref(pool->workers[i].host);
    }
    survey_destroy(pool->survey);
    assembler_destroy(pool->tools.assembler);
    linker_destroy(pool->tools.linker);
    TAILQ_FOREACH (submission, &pool->queue.all, all_link)
        task_free_job(submission->held);
    queue_free(&pool->queue);
    free(pool->workers);
    free(pool);
}

struct pool_load pool_read_load(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    const struct pool_load load = {pool->queue.unended - pool->queue.running, pool->queue.running};
    pthread_mutex_unlock(&pool->lock);
    return load;
}

json_t *pool_describe(struct pool *pool)
{
    const struct worker *const first = &pool->workers[0];
    const char *const no_pmu = events_cycles(station_events(first->station))->unavailable;
    json_t *const workers = json_array();

    for (const struct worker *worker = first; worker < first + pool->worker_count; worker++)
        json_array_append_new(workers,
                              json_pack("{si ss sO}", "cpu", worker->cpu, "clock",
                                        result_clock_name(station_clock(worker->station)),
                                        "core_type", json_object_get(worker->host, "core_type")));
    const struct pool_load load = pool_read_load(pool);
    json_t *const machine =
        json_pack("{sO so ss s{ss*} s{sI sI sI}}", "host", first->host, "workers", workers, "clock",
                  result_clock_name(station_clock(first->station)), "unavailable", "pmu",
                  no_pmu[0] ? no_pmu : NULL, "queue", "queued", (json_int_t)load.queued, "running",
                  (json_int_t)load.running, "limit", (json_int_t)pool->limits.total);
    if (survey_describe(pool->survey, machine))
        return machine;
    json_decref(machine);
    return NULL;
}

void pool_survey(struct pool *pool)
{
    survey_repeat(pool->survey);
}

json_t *pool_list_events(const struct pool *pool)
{
    return events_list(station_events(pool->workers[0].station));
}

json_t *pool_inspect(struct pool *pool, const struct job *job, struct error *err)
{
    while (sem_wait(&pool->inspections) != 0)
        continue;
    json_t *const json = execute_inspection(&pool->tools, job, err);
    sem_post(&pool->inspections);
    return json;
}
