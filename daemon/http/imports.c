/* /v1/imports */
#include <string.h>

#include "daemon/history/import.h"
#include "daemon/http/reply.h"
#include "daemon/http/routes.h"
#include "daemon/store/clock.h"

/* Reads the labels as a job's, so that they have the same limits. */
static bool read_labels(const struct request *request, struct job *out, struct error *err)
{
    json_t *const json = json_pack("{ss}", "hex", "");
    const char *name = NULL;
    const json_t *value = NULL;
    bool ok = true;

    json_object_foreach (request->query, name, value)
        if (strchr(name, '.'))
            ok = ok && job_set_from_text(json, name, json_string_value(value), err);
    ok = ok && job_parse(json, out, err);
    json_decref(json);
    return ok;
}

bool imports_submit(struct request *request, struct error *err)
{
    struct import_request import = {.hostname = request_parameter(request, "host")};
    struct job labelled;
    bool gate = false;

    if (import.hostname && (!*import.hostname || strlen(import.hostname) > LIMIT_NAME_BYTES))
        return error_set(err, ERROR_INVALID, "host: give a name of 1 to %d bytes",
                         LIMIT_NAME_BYTES);
    if (!request_boolean(request, "gate", &gate, err) || !read_labels(request, &labelled, err))
        return false;
    import.arrival.submitted_us = clock_now_us(CLOCK_REALTIME);
    memcpy(import.arrival.submitter, request->origin.submitter, sizeof import.arrival.submitter);
    import.labels = labelled.labels;
    import.text = request_text(request, &import.size);

    json_t *const report = import_exegesis(request->store, &import, err);
    job_free(&labelled);
    if (!report)
        return false;

    const bool useless = !json_integer_value(json_object_get(report, "stored")) &&
                         !json_integer_value(json_object_get(report, "duplicates"));
    const bool failed = useless || (gate && json_array_size(json_object_get(report, "rejected")));
    return reply_json(request, failed ? MHD_HTTP_UNPROCESSABLE_CONTENT : MHD_HTTP_OK, report, err);
}
