/* /v1/batches/{id}/analysis */
#include "daemon/history/analysis.h"

#include <stdlib.h>

#include "daemon/history/tolerance.h"
#include "daemon/http/batches.h"
#include "daemon/http/reply.h"
#include "daemon/http/routes.h"

enum { DEFAULT_MIN_POINTS = 2 };

/* The keys point into names. */
static bool read_terms(const struct request *request, const struct word_list *names,
                       struct analysis_terms *out, struct error *err)
{
    int64_t min_points = DEFAULT_MIN_POINTS;

    *out = (struct analysis_terms){
        .keys = {{"cycles", "latency", "inverse_throughput", "uops"}, LIMIT_ANALYSIS_KEYS},
        .tolerance = TOLERANCE_DEFAULT};
    if (names->count > LIMIT_ANALYSIS_KEYS)
        return error_set(err, ERROR_INVALID, "keys: give at most %d", LIMIT_ANALYSIS_KEYS);
    for (uint32_t i = 0; i < names->count; i++) {
        out->keys.names[i] = names->items[i];
        out->keys.count = i + 1;
    }
    if (!request_integer(request, "min_points", 1, LIMIT_ANALYSIS_MIN_POINTS, &min_points, err))
        return false;
    out->min_points = (uint32_t)min_points;
    return request_tolerance(request, &out->tolerance, err) &&
           request_boolean(request, "stable", &out->only_stable, err);
}

static bool print_analysis(const struct request *request, const struct analysis_terms *terms,
                           FILE *out, struct error *err)
{
    struct readings readings = {0};
    struct batch_progress jobs;
    struct job_ref ref;

    if (!batches_read_id(request, &ref, err) ||
        !store_read_batch(request->store, ref.submission, &jobs, err))
        return false;
    fprintf(out, "{\"id\":\"%s\",\"state\":\"%s\",\"total\":%u,", ref.submission,
            store_state_name(jobs.ended ? STATE_DONE : STATE_RUNNING), jobs.total);
    const bool ok =
        store_load_readings(request->store, ref.submission, &terms->keys, &readings, err) &&
        (analysis_print(&readings, terms, out) || error_out_of_memory(err));
    fputs("}\n", out);
    readings_free(&readings);
    return ok;
}

bool analysis_show(struct request *request, struct error *err)
{
    struct word_list names = {0};
    struct analysis_terms terms;
    struct text_buffer text;
    const bool ok = (text_buffer_open(&text) || error_out_of_memory(err)) &&
                    request_words(request, "keys", &names, err) &&
                    read_terms(request, &names, &terms, err) &&
                    print_analysis(request, &terms, text.out, err);

    free(names.items);
    return reply_buffer(request, MHD_HTTP_OK, TYPE_JSON, &text, ok, err);
}
