/* /v1/batches */
#include "daemon/http/batches.h"

#include "daemon/http/body.h"
#include "daemon/http/listing.h"
#include "daemon/http/reply.h"
#include "daemon/http/routes.h"

bool batches_reply(struct request *request, const struct job_ref *ref,
                   const struct wait_terms *terms, bool submitted, json_t *skipped,
                   struct error *err)
{
    const bool waiting = pool_state(request->pool, ref) == STATE_QUEUED;
    struct batch_progress jobs;

    if (!store_read_batch(request->store, ref->submission, &jobs, err))
        return false;
    const bool passed = jobs.total && jobs.done == jobs.total;
    const enum job_state state = jobs.ended ? STATE_DONE : waiting ? STATE_QUEUED : STATE_RUNNING;
    json_t *const json = json_pack("{ss ss si si si si sb sO*}", "id", ref->submission, "state",
                                   store_state_name(state), "total", (int)jobs.total, "done",
                                   (int)jobs.done, "failed", (int)jobs.failed, "cancelled",
                                   (int)jobs.cancelled, "passed", passed, "skipped", skipped);
    if (!reply_json(request, reply_status_of_work(terms, submitted, jobs.ended, passed), json, err))
        return false;
    reply_location(request, ref);
    return true;
}

/* A batch's jobs, each once for every target that it has. */
struct placed_batch {
    struct placer placer;
    struct batch batch;
};

static bool add_job(struct placed_batch *placed, const struct job *job,
                    const struct batch_entry *entry, struct error *err)
{
    struct placement placement;
    bool ok = placer_place(&placed->placer, job, &placement, err);

    for (size_t i = 0; ok && i < placement.count; i++)
        ok = body_add_entry(
            &placed->batch,
            &(struct batch_entry){entry->text, entry->size, job->cpu, placement.targets[i]}, err);
    return ok;
}

static bool check_job(void *placed, json_t *json, const struct batch_entry *entry,
                      struct error *err)
{
    struct job job;

    if (!job_parse(json, &job, err))
        return false;
    const bool ok = add_job(placed, &job, entry, err);
    job_free(&job);
    return ok;
}

/* Queues the batch if reading it went well, and frees it and the body before the wait. */
static bool submit(struct request *request, struct placed_batch *placed, bool was_read,
                   const struct wait_terms *terms, struct error *err)
{
    struct job_ref ref;
    const bool ok =
        was_read && pool_submit_batch(request->pool, &request->origin, &placed->batch, &ref, err);

    body_free_batch(&placed->batch);
    placer_free(&placed->placer);
    request_drop_body(request);
    if (!ok)
        return false;
    pool_wait(request->pool, &ref, &terms->patience);
    return batches_reply(request, &ref, terms, true, NULL, err);
}

bool batches_submit(struct request *request, struct error *err)
{
    struct placed_batch placed = {.placer.fleet = request->fleet};
    struct batch given = {.defaults = json_incref(request->fields)};
    struct wait_terms terms;
    size_t size = 0;
    const char *const text = request_text(request, &size);
    const bool ok = request_wait_terms(request, &terms, err) &&
                    (request->fields ? body_parse_ndjson : body_parse_batch)(text, size, check_job,
                                                                             &placed, &given, err);

    placed.batch.defaults = json_incref(given.defaults);
    body_free_batch(&given);
    return submit(request, &placed, ok, &terms, err);
}

bool batches_submit_job(struct request *request, struct job *job, const struct wait_terms *terms,
                        struct error *err)
{
    struct placed_batch placed = {.placer.fleet = request->fleet};
    struct wait_terms gated = *terms;

    placed.batch.defaults = json_incref(job->json);
    const bool ok = add_job(&placed, job, &(struct batch_entry){.text = "{}", .size = 2}, err);
    job_free(job);
    gated.gate_if_ended = terms->patience.seconds > 0;
    return submit(request, &placed, ok, &gated, err);
}

bool batches_read_id(const struct request *request, struct job_ref *out, struct error *err)
{
    return id_parse_batch(request->id, out) ||
           error_set(err, ERROR_NOT_FOUND, "there is no batch %s", request->id);
}

bool batches_show(struct request *request, struct error *err)
{
    struct wait_terms terms;
    struct job_ref ref;

    if (!request_wait_terms(request, &terms, err) || !batches_read_id(request, &ref, err))
        return false;
    pool_wait(request->pool, &ref, &terms.patience);
    return batches_reply(request, &ref, &terms, false, NULL, err);
}

bool batches_cancel(struct request *request, struct error *err)
{
    struct job_ref ref;

    return batches_read_id(request, &ref, err) && request_cancel(request, &ref, err) &&
           batches_reply(request, &ref, &(struct wait_terms){0}, false, NULL, err);
}

bool batches_stream(struct request *request, struct error *err)
{
    const struct patience patience = request_patience(request->connection, LIMIT_WAIT_SECONDS);
    struct listing listing = {.format = LISTING_NDJSON,
                              .all_pages = true,
                              .filter = {.batch = request->id, .until_us = INT64_MAX}};
    struct job_ref ref;
    struct batch_progress jobs;

    if (!listing_read_format(request, &listing, err) || !batches_read_id(request, &ref, err) ||
        !store_read_batch(request->store, ref.submission, &jobs, err) ||
        !request_begin_waiting(request, err))
        return false;
    if (listing.format == LISTING_NDJSON)
        return listing_follow_batch(request, &ref, jobs.total, err);
    if (!pool_wait(request->pool, &ref, &patience))
        return error_set(err, ERROR_BUSY, "the batch has not ended; ask again");
    return store_find_results(request->store, &listing.filter, 0, LIMIT_PAGE_ITEMS, &listing.page,
                              err) &&
           listing_reply(request, &listing, err);
}
