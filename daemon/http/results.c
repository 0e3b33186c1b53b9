/* /v1/results */
#include <string.h>

#include "daemon/http/listing.h"
#include "daemon/http/reply.h"
#include "daemon/http/results.h"
#include "daemon/http/routes.h"
#include "daemon/log.h"
#include "daemon/store/deletion.h"

#define LABEL_PREFIX "label."

static bool read_labels(const struct request *request, struct result_filter *filter,
                        struct error *err)
{
    const char *name = NULL;
    const json_t *value = NULL;

    json_object_foreach (request->query, name, value) {
        if (strncmp(name, LABEL_PREFIX, strlen(LABEL_PREFIX)) != 0)
            continue;
        if (filter->label_count == LIMIT_LABEL_FILTERS)
            return error_set(err, ERROR_INVALID, "filter by at most %d labels",
                             LIMIT_LABEL_FILTERS);
        filter->labels[filter->label_count].key = name + strlen(LABEL_PREFIX);
        filter->labels[filter->label_count++].value = json_string_value(value);
    }
    return true;
}

bool results_read_filter(const struct request *request, struct result_filter *filter,
                         struct error *err)
{
    static const char *const states[] = {"done", "failed", "cancelled", NULL};
    bool stable = false;

    *filter = (struct result_filter){.name = request_parameter(request, "name"),
                                     .batch = request_parameter(request, "batch"),
                                     .hostname = request_parameter(request, "host"),
                                     .submitter = request_parameter(request, "submitter"),
                                     .until_us = INT64_MAX};
    if (!request_choice(request, "state", states, &filter->state, err))
        return error_set(err, ERROR_INVALID, "%s; /v1/jobs lists jobs that have not ended",
                         err->message);
    if (!request_boolean(request, "stable", &stable, err))
        return false;
    if (request_parameter(request, "stable"))
        filter->stability = stable ? STABILITY_STABLE : STABILITY_UNSTABLE;
    return request_choice(request, "mode", job_field_find("mode", err)->choices, &filter->mode,
                          err) &&
           request_time(request, "since", &filter->since_us, err) &&
           request_time(request, "until", &filter->until_us, err) &&
           read_labels(request, filter, err);
}

bool results_list(struct request *request, struct error *err)
{
    const char *const given_limit = request_parameter(request, "limit");
    struct listing listing = {.format = LISTING_JSON};
    size_t limit = 0;
    int64_t cursor = 0;

    if (!results_read_filter(request, &listing.filter, err) ||
        !listing_read_format(request, &listing, err))
        return false;
    listing.all_pages =
        given_limit ? !strcasecmp(given_limit, "all") : listing.format != LISTING_JSON;
    if (listing.all_pages)
        json_object_del(request->query, "limit");
    if (!listing_read_paging(request, &limit, &cursor, err))
        return false;
    return store_find_results(request->store, &listing.filter, cursor, limit, &listing.page, err) &&
           listing_reply(request, &listing, err);
}

static bool reply_deleted(struct request *request, const struct deletion *deletion,
                          struct error *err)
{
    const char *const submitter = request->origin.submitter;

    if (deletion->deleted && !deletion->dry_run)
        LOG("results deleted by %s: %zu", *submitter ? submitter : "a client", deletion->deleted);
    return reply_json(request, MHD_HTTP_OK,
                      json_pack("{sI sI sb}", "deleted", (json_int_t)deletion->deleted, "kept",
                                (json_int_t)deletion->kept, "dry_run", deletion->dry_run),
                      err);
}

static bool check_deletable(const struct request *request, const struct result_filter *filter,
                            struct error *err)
{
    if (filter->stability && !*request_parameter(request, "stable"))
        return error_set(err, ERROR_INVALID, "stable: empty; give true or false");
    return !request->owner || (filter->submitter && !strcmp(filter->submitter, request->owner)) ||
           error_set(err, ERROR_FORBIDDEN,
                     "this token may delete only its own results; add submitter=%s (--submitter), "
                     "or use one with the role admin",
                     request->owner);
}

bool results_delete(struct request *request, struct error *err)
{
    const struct patience patience = request_patience(request->connection, 0);
    struct deletion deletion = {.gave_up = patience.gave_up, .context = patience.context};
    struct result_filter filter;
    bool all = false;
    bool matches_all = false;

    if (!results_read_filter(request, &filter, err) || !check_deletable(request, &filter, err) ||
        !request_boolean(request, "all", &all, err) ||
        !request_boolean(request, "dry_run", &deletion.dry_run, err))
        return false;
    /* A bare parameter means true elsewhere, but here it may be a variable that was not set. */
    all = all && *request_parameter(request, "all");
    if (!all && !deletion.dry_run && !store_matches_all(request->store, &filter, &matches_all, err))
        return false;
    if (matches_all)
        return error_set(err, ERROR_CONFLICT,
                         "this would delete every result; narrow it, or add all=true (--all)");
    return store_delete_results(request->store, &filter, &deletion, err) &&
           reply_deleted(request, &deletion, err);
}

bool results_delete_one(struct request *request, struct error *err)
{
    struct deletion deletion = {.owner = request->owner};
    struct job_ref ref;
    const bool valid = id_parse_job(request->id, &ref);
    const bool pending = valid && pool_state(request->pool, &ref) != STATE_DONE;

    if (valid && !pending && !store_delete_jobs(request->store, &ref, 1, &deletion, err))
        return false;
    if (deletion.foreign)
        return request_refuse_foreign(request, err);
    if (pending || deletion.kept)
        return error_set(err, ERROR_CONFLICT, "%s has not ended; wait for it, or cancel it first",
                         pending ? "the job" : "the job's batch or comparison");
    if (!deletion.deleted)
        return error_set(err, ERROR_NOT_FOUND,
                         "there is no job %s; to delete a batch's results, filter by batch",
                         request->id);
    return reply_deleted(request, &deletion, err);
}
