/* The API's routes. A test compares them with openapi.json. */
#pragma once

#include "daemon/http/request.h"

#define TYPE_ASM "text/x-asm"
#define TYPE_OBJECT "application/x-object"

/* A handler replies and returns true, or fills err and returns false. */
typedef bool route_handler(struct request *request, struct error *err);

struct route {
    const char *method, *path; /* "{id}" stands for one segment */
    route_handler *handle;
    const char *const *parameters; /* of the query, then NULL; "label." is a prefix */
    size_t body_limit;
    /* With one of these Content-Types, other parameters are fields of the job. */
    const char *upload_types[3]; /* then NULL */
    bool public;                 /* needs no token */
    bool for_admins;
    bool reads_only; /* a POST that changes nothing */
};

extern const struct route routes[];
extern const size_t route_count;

route_handler jobs_submit, jobs_show, jobs_cancel, jobs_list, jobs_inspect;
route_handler batches_submit, batches_show, batches_cancel, batches_stream;
route_handler sweeps_submit, sweeps_show;
route_handler analysis_show, instructions_list, instructions_diff;
route_handler results_list, results_delete, results_delete_one;
route_handler hosts_list, hosts_forget;
route_handler metrics_show;
route_handler web_page, web_file;
route_handler service_host, service_check_host, service_events, service_health, service_openapi,
    service_backup;
route_handler jobs_replay, series_show;
route_handler comparisons_of_stored, comparisons_submit, comparisons_show, comparisons_cancel;
route_handler imports_submit;

/* Finds the route and sets the request's id. Else returns NULL, with the methods that the path
 * does have in allowed. */
const struct route *routes_match(struct request *request, const char *method, const char *path,
                                 char allowed[32]);

/* Whether it needs a token that may submit. */
bool route_changes(const struct route *route);

bool route_has_parameter(const struct route *route, const char *name);
