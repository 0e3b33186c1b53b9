/* Replies that list jobs. Jobs are read and printed a few at a time, as the client takes them, so
 * memory stays flat. */
#pragma once

#include "daemon/history/export.h"
#include "daemon/http/request.h"

struct listing {
    enum { LISTING_JSON, LISTING_NDJSON, LISTING_EXPORT } format;
    struct export_options options;
    struct job_page page;
    /* Whether to go on past the page, with the results of filter. */
    bool all_pages;
    struct result_filter filter;
};

/* From ?limit= and ?cursor=. */
bool listing_read_paging(const struct request *request, size_t *limit, int64_t *cursor,
                         struct error *err);

/* From ?format= and the parameters that go with it. Leaves the format alone if it is absent. */
bool listing_read_format(const struct request *request, struct listing *listing, struct error *err);

/* The filter's strings must last as long as the request. */
bool listing_reply(struct request *request, const struct listing *listing, struct error *err);

/* NDJSON of a batch's jobs, whole and in order, each as soon as it has ended. */
bool listing_follow_batch(struct request *request, const struct job_ref *batch, uint32_t total,
                          struct error *err);
