/* /v1/results */
#include <string.h>

#include "daemon/http/listing.h"
#include "daemon/http/routes.h"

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

static bool read_filter(const struct request *request, struct result_filter *filter,
                        struct error *err)
{
    static const char *const states[] = {"done", "failed", "cancelled", NULL};
    bool stable = false;

    *filter = (struct result_filter){.name = request_parameter(request, "name"),
                                     .batch = request_parameter(request, "batch"),
                                     .hostname = request_parameter(request, "host"),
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
    static const char *const formats[] = {
        [LISTING_JSON] = "json", [LISTING_NDJSON] = "ndjson", NULL};
    struct listing listing = {.format = LISTING_JSON};
    const char *format = NULL;
    size_t limit = 0;
    int64_t cursor = 0;

    if (!read_filter(request, &listing.filter, err) ||
        !listing_read_paging(request, &limit, &cursor, err) ||
        !request_choice(request, "format", formats, &format, err))
        return false;
    if (format == formats[LISTING_NDJSON]) {
        listing.format = LISTING_NDJSON;
        listing.all_pages = !request_parameter(request, "limit");
    }
    return store_find_results(request->store, &listing.filter, cursor, limit, &listing.page, err) &&
           listing_reply(request, &listing, err);
}
