/* /v1/series */
#include "daemon/history/series.h"

#include <string.h>

#include "daemon/http/reply.h"
#include "daemon/http/results.h"
#include "daemon/http/routes.h"
#include "daemon/http/terms.h"
#include "proto/macros.h"

enum { DEFAULT_JOBS = 1000 };

static bool read_query(const struct request *request, struct series_query *out, struct error *err)
{
    const char *const by = request_parameter(request, "by");
    int64_t limit = DEFAULT_JOBS, cursor = INT64_MAX;

    *out = (struct series_query){.by = by && *by && strcmp(by, "time") != 0 ? by : NULL,
                                 .key = request_parameter(request, "key"),
                                 .threshold = TERMS_DEFAULT_THRESHOLD};
    if (!results_read_filter(request, &out->filter, err) ||
        !terms_read_threshold(request, "threshold", &out->threshold, err) ||
        !request_integer(request, "limit", 1, LIMIT_SERIES_JOBS, &limit, err) ||
        !request_integer(request, "cursor", 1, INT64_MAX, &cursor, err))
        return false;
    out->limit = (size_t)limit;
    out->filter.until_us = MIN_OF(out->filter.until_us, cursor);
    return (out->filter.name && *out->filter.name) ||
           error_set(err, ERROR_INVALID,
                     "name: give the benchmark's name, as /v1/results shows it");
}

bool series_show(struct request *request, struct error *err)
{
    struct series_query query;
    struct text_buffer buffer;

    if (!read_query(request, &query, err))
        return false;
    const bool printed =
        text_buffer_open(&buffer) && series_print(request->store, &query, buffer.out, err);
    return reply_buffer(request, MHD_HTTP_OK, TYPE_JSON, &buffer, printed, err);
}
