#include "daemon/sandbox/tool.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "daemon/sandbox/tool_process.h"

enum { QUICK_JOB_NS = 2000000 };

/* A process dies with the thread that started it, or its prototype. So those that wait come from
 * the keeper, which lives as long as the tool. Without one, each caller starts its own. */
struct tool {
    struct tool_spec spec;
    struct spawner *spawner;
    pthread_t keeper;
    bool has_keeper;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed, restocked;
    bool refill, stopping;
    struct error failure; /* why refill was cleared */
    size_t waiting_count;
    struct tool_process waiting[]; /* oldest first */
};

static void *keep_filled(void *argument)
{
    struct tool *const tool = argument;
    struct prototype prototype = {tool->spawner, tool->spec.argv, .running = false};

    /* This policy, which the processes inherit, never preempts a job that is being handed on. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    pthread_mutex_lock(&tool->lock);
    while (!tool->stopping) {
        struct tool_process process;
        struct error failure;

        if (!tool->refill || tool->waiting_count == tool->spec.ahead) {
            pthread_cond_wait(&tool->changed, &tool->lock);
            continue;
        }
        const bool has_stock = tool->waiting_count > tool->spec.ahead / 2;
        pthread_mutex_unlock(&tool->lock);
        /* Once it runs, a process can keep the core until it has started. Let the job end first. */
        if (has_stock)
            nanosleep(&(struct timespec){.tv_nsec = QUICK_JOB_NS}, NULL);
        const bool started =
            tool_process_start(tool->spawner, tool->spec.argv, &prototype, &process, &failure);
        pthread_mutex_lock(&tool->lock);
        if (started)
            tool->waiting[tool->waiting_count++] = process;
        else
            tool->failure = failure;
        tool->refill = started;
        pthread_cond_broadcast(&tool->restocked);
    }
    pthread_mutex_unlock(&tool->lock);
    prototype_stop(&prototype);
    return NULL;
}

static void tell_keeper(struct tool *tool, bool *flag)
{
    pthread_mutex_lock(&tool->lock);
    *flag = true;
    pthread_mutex_unlock(&tool->lock);
    pthread_cond_signal(&tool->changed);
}

struct tool *tool_create(const struct tool_spec *spec, struct error *err)
{
    struct tool *const tool = malloc(sizeof *tool + spec->ahead * sizeof *tool->waiting);
    if (!tool) {
        error_out_of_memory(err);
        return NULL;
    }
    *tool =
        (struct tool){.spec = *spec,
                      .spawner = spawner_create(spec->argv[0], &spec->embedded, &spec->limits, err),
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .changed = PTHREAD_COND_INITIALIZER,
                      .restocked = PTHREAD_COND_INITIALIZER,
                      .refill = true};
    if (tool->spawner && !spec->ahead)
        return tool;
    if (tool->spawner) {
        errno = pthread_create(&tool->keeper, NULL, keep_filled, tool);
        tool->has_keeper = !errno;
        if (tool->has_keeper)
            return tool;
        error_system(err, "start a thread");
    }
    tool_destroy(tool);
    return NULL;
}

void tool_destroy(struct tool *tool)
{
    if (!tool)
        return;
    if (tool->has_keeper) {
        tell_keeper(tool, &tool->stopping);
        pthread_join(tool->keeper, NULL);
    }
    for (size_t i = 0; i < tool->waiting_count; i++)
        tool_process_discard(&tool->waiting[i]);
    spawner_destroy(tool->spawner);
    free(tool);
}

static struct tool_process take_oldest(struct tool *tool)
{
    const struct tool_process oldest = tool->waiting[0];

    memmove(tool->waiting, tool->waiting + 1, --tool->waiting_count * sizeof *tool->waiting);
    return oldest;
}

static bool take_waiting(struct tool *tool, struct tool_process *out, struct error *err)
{
    pthread_mutex_lock(&tool->lock);
    while (tool->waiting_count && tool_process_has_ended(tool->waiting)) {
        *out = take_oldest(tool);
        tool_process_discard(out);
    }
    tool->refill = true;
    while (!tool->waiting_count && tool->refill) {
        pthread_cond_signal(&tool->changed);
        pthread_cond_wait(&tool->restocked, &tool->lock);
    }
    const bool found = tool->waiting_count;

    if (found)
        *out = take_oldest(tool);
    else
        *err = tool->failure;
    pthread_mutex_unlock(&tool->lock);
    return found;
}

bool tool_run(struct tool *tool, const void *input, size_t size, struct tool_result *out,
              struct error *err)
{
    struct tool_process process;

    if (tool->has_keeper ? !take_waiting(tool, &process, err)
                         : !tool_process_start(tool->spawner, tool->spec.argv, NULL, &process, err))
        return false;
    const bool ok = tool_process_run(&process, input, size, tool->spec.wall_ms, out, err);

    tool_process_discard(&process);
    /* Only now, so that the replacement does not compete with this run. */
    tell_keeper(tool, &tool->refill);
    return ok;
}
