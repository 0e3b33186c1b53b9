#include "daemon/pool/internal.h"

#include <stdlib.h>

void usage_count_ending(struct pool *pool, const struct result *result, enum error_code code)
{
    const enum job_state state = code == ERROR_NONE        ? STATE_DONE
                                 : code == ERROR_CANCELLED ? STATE_CANCELLED
                                                           : STATE_FAILED;

    pthread_mutex_lock(&pool->lock);
    pool->ended.by_state[state]++;
    pool->ended.by_error[code]++;
    pool->ended.unstable += state == STATE_DONE && result->measurement_count && !result->stable;
    pthread_mutex_unlock(&pool->lock);
}

bool pool_usage(struct pool *pool, struct usage *out)
{
    const struct queue *const queue = &pool->queue;
    const struct account *account = NULL;
    size_t count = 0;

    pthread_mutex_lock(&pool->lock);
    LIST_FOREACH (account, &queue->accounts, link)
        count++;
    *out = (struct usage){.workers = pool->worker_count,
                          .queued = queue->unended - queue->running,
                          .running = queue->running,
                          .max_queued = pool->limits.total,
                          .ended = pool->ended,
                          .submitters = calloc(count + 1, sizeof *out->submitters)};
    LIST_FOREACH (account, &queue->accounts, link)
        if (out->submitters)
            out->submitters[out->submitter_count++] =
                (struct submitter_usage){account->name, account->unended, account->used_us};
    pthread_mutex_unlock(&pool->lock);
    return out->submitters != NULL;
}
