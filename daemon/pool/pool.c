/* The pool's life, and what it says about itself. */
#include "daemon/pool/internal.h"

#include <stdlib.h>
#include <unistd.h>

#include "daemon/log.h"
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

static bool add_worker(struct pool *pool, const struct worker_cpu *cpu, const char *hostname,
                       struct error *err)
{
    struct worker *const worker = &pool->workers[pool->worker_count++];

    *worker = (struct worker){.pool = pool, .cpu = cpu->cpu, .host = host_describe(cpu, hostname)};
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

static bool describe_self(struct pool *pool, const char *hostname, struct error *err)
{
    pool->host = pool->worker_count ? json_incref(pool->workers[0].host)
                                    : host_describe(&(struct worker_cpu){0}, hostname);
    return (pool->host || error_out_of_memory(err)) &&
           store_add_host(pool->store, pool->host, &pool->host_id, err);
}

/* The daemon may have lost its workers or its fleet since the job was accepted. Outside a fleet,
 * all targets are one, which nothing serves: no job runs on a machine that it was not meant for. */
static const char *resume_target(struct pool *pool, const char *stored)
{
    return pool_intern_target(pool, stored && pool->in_fleet ? stored : TARGET_ANY);
}

static bool resume_job(void *context, const struct job_ref *ref, uint32_t total, int32_t cpu,
                       const char *target, const char *submitter, struct error *err)
{
    struct pool *const pool = context;
    struct account *const account = queue_account(&pool->queue, submitter);
    struct submission *submission = queue_find(&pool->queue, ref);

    if (account && !submission)
        submission = queue_add(&pool->queue, account, ref, total);
    if (!submission)
        return error_out_of_memory(err);
    if ((target || !pool->worker_count) && !(target = resume_target(pool, target)))
        return error_set(err, ERROR_STORAGE, "the queue has over %d targets", LIMIT_FLEET_TARGETS);
    submission->slots[queue_index(ref)].worker = pool_taker_index(pool, target, cpu);
    queue_set_state(&pool->queue, submission, queue_index(ref), SLOT_QUEUED);
    return true;
}

static bool start(struct pool *pool, const struct topology *topology, const char *hostname,
                  struct error *err)
{
    queue_init(&pool->queue, topology->worker_count, pool->in_fleet ? LIMIT_FLEET_TARGETS : 1);
    pool->workers = calloc(topology->worker_count + 1, sizeof *pool->workers);
    if (!pool->workers)
        return error_out_of_memory(err);
    sem_init(&pool->inspections, 0, MAX_INSPECTIONS);
    pool->tools.assembler = assembler_create(err);
    pool->tools.linker = pool->tools.assembler ? linker_create(err) : NULL;
    if (!pool->tools.linker)
        return false;
    for (size_t i = 0; i < topology->worker_count; i++)
        if (!add_worker(pool, &topology->workers[i], hostname, err))
            return false;
    if (!describe_self(pool, hostname, err) ||
        (pool->worker_count && !(pool->survey = survey_create(pool, topology, err))))
        return false;

    pthread_mutex_lock(&pool->lock);
    const bool ok = store_scan_queue(pool->store, resume_job, pool, err) &&
                    store_scan_pairs(pool->store, resume_job, pool, err);
    if (ok) {
        crashes_watch(pool);
        lanes_dispatch(pool);
    }
    if (ok && pool->target_count && !pool->in_fleet)
        LOG("some queued jobs cannot run here; they wait until they are cancelled, or the daemon "
            "joins a fleet");
    pthread_mutex_unlock(&pool->lock);
    return ok;
}

struct pool *pool_create(struct store *store, const struct topology *topology,
                         const struct pool_settings *settings, struct error *err)
{
    struct pool *const pool = malloc(sizeof *pool);

    if (!pool) {
        error_out_of_memory(err);
        return NULL;
    }
    *pool = (struct pool){.store = store,
                          .limits = settings->limits,
                          .in_fleet = settings->in_fleet,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .news = PTHREAD_COND_INITIALIZER};
    if (start(pool, topology, settings->hostname, err))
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
    crashes_unwatch(pool);
    for (size_t i = 0; i < pool->worker_count * LANES_PER_WORKER; i++)
        if (pool_lane(pool, i)->cancel_fd >= 0)
            close(pool_lane(pool, i)->cancel_fd);
    for (size_t i = 0; i < pool->worker_count; i++) {
        station_destroy(pool->workers[i].station);
        trip_times_destroy(pool->workers[i].trip_times);
        json_decref(pool->workers[i].host);
    }
    json_decref(pool->host);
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

const char *pool_clock_name(const struct pool *pool)
{
    return pool->worker_count ? result_clock_name(station_clock(pool->workers[0].station)) : NULL;
}

json_t *pool_describe(struct pool *pool)
{
    const struct worker *const first = &pool->workers[0];
    const char *const no_pmu =
        pool->worker_count ? events_cycles(station_events(first->station))->unavailable : "";
    json_t *const workers = json_array();

    for (const struct worker *worker = first; worker < first + pool->worker_count; worker++)
        json_array_append_new(workers,
                              json_pack("{si ss sO}", "cpu", worker->cpu, "clock",
                                        result_clock_name(station_clock(worker->station)),
                                        "core_type", json_object_get(worker->host, "core_type")));
    const struct pool_load load = pool_read_load(pool);
    json_t *const machine =
        json_pack("{sO so ss? s{ss*} s{sI sI sI}}", "host", pool->host, "workers", workers, "clock",
                  pool_clock_name(pool), "unavailable", "pmu", no_pmu[0] ? no_pmu : NULL, "queue",
                  "queued", (json_int_t)load.queued, "running", (json_int_t)load.running, "limit",
                  (json_int_t)pool->limits.total);
    if (pool->survey ? survey_describe(pool->survey, machine)
                     : !json_object_set_new(machine, "checks", json_array()))
        return machine;
    json_decref(machine);
    return NULL;
}

void pool_survey(struct pool *pool)
{
    if (pool->survey)
        survey_repeat(pool->survey);
}

json_t *pool_list_events(const struct pool *pool, struct error *err)
{
    if (!pool->worker_count) {
        error_set(err, ERROR_NOT_FOUND,
                  "this daemon has no workers, and so no events; ask a machine that measures");
        return NULL;
    }
    error_out_of_memory(err);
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
