#include "daemon/http/routes.h"

#include <string.h>

#include "proto/macros.h"

#define QUERY(...) .parameters = ((const char *const[]){__VA_ARGS__, NULL})
#define FORMAT_PARAMETERS "format", "key", "unstable", "columns", "llvm"
#define ANALYSIS_TERMS "keys", "tolerance", "min_points", "stable"
#define FORM_FILTERS "mnemonic", "extension", "class", "q"

const struct route routes[] = {
    {"POST", "/v1/jobs", jobs_submit, QUERY("wait", "gate"), .body_limit = LIMIT_JOB_BODY_BYTES,
     .upload_types = {TYPE_ASM, TYPE_OBJECT}},
    {"POST", "/v1/inspect", jobs_inspect, .body_limit = LIMIT_JOB_BODY_BYTES,
     .upload_types = {TYPE_ASM, TYPE_OBJECT}, .reads_only = true},
    {"GET", "/v1/jobs", jobs_list, QUERY("state", "submitter", "limit", "cursor")},
    {"GET", "/v1/jobs/{id}", jobs_show, QUERY("wait", "gate", "format")},
    {"DELETE", "/v1/jobs/{id}", .handle = jobs_cancel},
    {"POST", "/v1/batches", batches_submit, QUERY("wait", "gate"),
     .body_limit = LIMIT_BATCH_BODY_BYTES, .upload_types = {"application/x-ndjson"}},
    {"GET", "/v1/batches/{id}", batches_show, QUERY("wait", "gate")},
    {"DELETE", "/v1/batches/{id}", .handle = batches_cancel},
    {"GET", "/v1/batches/{id}/results", batches_stream, QUERY(FORMAT_PARAMETERS)},
    {"POST", "/v1/sweeps", sweeps_submit, QUERY("wait", "gate"),
     .body_limit = LIMIT_JOB_BODY_BYTES},
    {"GET", "/v1/sweeps/{id}", sweeps_show, QUERY("wait", "gate")},
    {"GET", "/v1/batches/{id}/analysis", analysis_show, QUERY(ANALYSIS_TERMS)},
    {"GET", "/v1/sweeps/{id}/analysis", analysis_show, QUERY(ANALYSIS_TERMS)},
    {"GET", "/v1/instructions", instructions_list,
     QUERY(FORM_FILTERS, "host", "sweep", "skipped", "format", "limit", "cursor")},
    {"GET", "/v1/instructions/diff", instructions_diff,
     QUERY("base", "head", FORM_FILTERS, "tolerance", "all", "format")},
    {"GET", "/v1/results", results_list,
     QUERY("name", "batch", "mode", "host", "state", "stable", "submitter", "label.", "since",
           "until", "limit", "cursor", FORMAT_PARAMETERS)},
    {"DELETE", "/v1/results", results_delete,
     QUERY("name", "batch", "mode", "host", "state", "stable", "submitter", "label.", "since",
           "until", "all", "dry_run")},
    {"DELETE", "/v1/results/{id}", .handle = results_delete_one},
    {"GET", "/v1/backup", .handle = service_backup},
    {"POST", "/v1/jobs/{id}/replay", jobs_replay, QUERY("wait", "gate")},
    {"GET", "/v1/series", series_show,
     QUERY("name", "by", "key", "threshold", "mode", "host", "stable", "label.", "since", "until",
           "limit", "cursor")},
    {"GET", "/v1/compare", comparisons_of_stored,
     QUERY("label", "base", "head", "threshold", "threshold.", "absolute", "absolute.",
           "must_match", "name", "mode", "host", "label.", "since", "until", "gate", "format")},
    {"POST", "/v1/comparisons", comparisons_submit, QUERY("wait", "gate", "format"),
     .body_limit = LIMIT_JOB_BODY_BYTES},
    {"GET", "/v1/comparisons/{id}", comparisons_show, QUERY("wait", "gate", "format")},
    {"DELETE", "/v1/comparisons/{id}", .handle = comparisons_cancel},
    {"POST", "/v1/imports", imports_submit, QUERY("label.", "host", "gate"),
     .body_limit = LIMIT_IMPORT_BODY_BYTES},
    {"GET", "/v1/host", .handle = service_host},
    {"GET", "/v1/hosts", .handle = hosts_list},
    {"DELETE", "/v1/hosts/{id}", hosts_forget, .for_admins = true},
    {"POST", "/v1/host/checks", .handle = service_check_host},
    {"GET", "/v1/events", .handle = service_events},
    {"GET", "/metrics", .handle = metrics_show},
    {"GET", "/healthz", service_health, .public = true},
    {"GET", "/openapi.json", service_openapi, .public = true},
    {"GET", "/", web_page, .public = true},
    {"GET", "/web/{id}", web_file, .public = true},
};
const size_t route_count = COUNT_OF(routes);

static bool path_matches(const char *pattern, const char *path, char id[REQUEST_ID_SIZE])
{
    const size_t fixed = strcspn(pattern, "{");

    if (!pattern[fixed])
        return !strcmp(pattern, path);
    if (strncmp(pattern, path, fixed) != 0)
        return false;
    const size_t length = strcspn(path + fixed, "/");
    snprintf(id, REQUEST_ID_SIZE, "%.*s", (int)length, path + fixed);
    return length && !strcmp(pattern + fixed + strlen("{id}"), path + fixed + length);
}

const struct route *routes_match(struct request *request, const char *method, const char *path,
                                 char allowed[32])
{
    const char *const wanted = strcmp(method, "HEAD") ? method : "GET";

    allowed[0] = '\0';
    for (const struct route *route = routes; route < routes + route_count; route++) {
        if (!path_matches(route->path, path, request->id))
            continue;
        if (!strcmp(route->method, wanted))
            return route;
        const size_t used = strlen(allowed);
        snprintf(allowed + used, 32 - used, "%s%s", used ? ", " : "", route->method);
    }
    return NULL;
}

bool route_changes(const struct route *route)
{
    return strcmp(route->method, "GET") != 0 && !route->reads_only;
}

bool route_has_parameter(const struct route *route, const char *name)
{
    for (const char *const *known = route->parameters; known && *known; known++) {
        const size_t length = strlen(*known);
        if ((*known)[length - 1] == '.' ? !strncmp(name, *known, length) : !strcmp(name, *known))
            return true;
    }
    return false;
}
