/* /metrics, in Prometheus's text format. No label's value needs escaping: the only text from
 * outside is a token's name. */
#include "daemon/http/metrics.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/http/reply.h"
#include "daemon/http/routes.h"
#include "daemon/pool/usage.h"
#include "daemon/store/clock.h"

enum { STATUS_END = 600 };

/* There is one for each route, and a last one for requests that match none. */
struct reply_counts {
    atomic_uint_least64_t by_status[STATUS_END];
};

struct reply_counts *metrics_create(void)
{
    return calloc(route_count + 1, sizeof(struct reply_counts));
}

void metrics_count_reply(const struct request *request)
{
    const size_t route = request->route ? (size_t)(request->route - routes) : route_count;

    request->reply_counts[route].by_status[request->status]++;
}

static void describe(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP snipbench_%s %s\n# TYPE snipbench_%s %s\n", name, help, name, type);
}

static void print_one(FILE *out, const char *name, const char *type, uint64_t value,
                      const char *help)
{
    describe(out, name, type, help);
    fprintf(out, "snipbench_%s %" PRIu64 "\n", name, value);
}

static void print_replies(FILE *out, const struct reply_counts *counts)
{
    describe(out, "http_requests_total", "counter", "Requests that were answered.");
    for (size_t i = 0; i <= route_count; i++) {
        for (unsigned status = 0; status < STATUS_END; status++) {
            const uint64_t count = counts[i].by_status[status];
            if (count)
                fprintf(out,
                        "snipbench_http_requests_total{method=\"%s\",route=\"%s\",code=\"%u\"} "
                        "%" PRIu64 "\n",
                        i < route_count ? routes[i].method : "other",
                        i < route_count ? routes[i].path : "other", status, count);
        }
    }
}

static void print_traffic(FILE *out, const struct traffic *traffic)
{
    print_one(out, "http_connections", "gauge", traffic->connections, "Open connections.");
    print_one(out, "http_connections_limit", "gauge", traffic->max_connections,
              "The most connections that are kept open.");
    print_one(out, "http_evictions_total", "counter", traffic->evictions,
              "Silent connections that were closed to make room.");
    print_one(out, "http_waiters", "gauge", traffic->waiters, "Requests that wait for work.");
    print_one(out, "http_in_flight_bytes", "gauge", traffic->bytes,
              "Bodies and replies that are held in memory.");
}

static void print_endings(FILE *out, const struct endings *ended)
{
    describe(out, "jobs_ended_total", "counter", "Jobs that have ended.");
    for (enum job_state state = STATE_DONE; state <= STATE_CANCELLED; state++)
        fprintf(out, "snipbench_jobs_ended_total{state=\"%s\"} %" PRIu64 "\n",
                store_state_name(state), ended->by_state[state]);
    describe(out, "job_errors_total", "counter", "Jobs that failed, by their error's code.");
    for (enum error_code code = ERROR_ASSEMBLY; code <= ERROR_INTERNAL; code++)
        fprintf(out, "snipbench_job_errors_total{code=\"%s\"} %" PRIu64 "\n", error_code_name(code),
                ended->by_error[code]);
    print_one(out, "jobs_unstable_total", "counter", ended->unstable,
              "Jobs whose measurements are not stable.");
}

static void print_usage(FILE *out, const struct usage *usage)
{
    const struct submitter_usage *const end = usage->submitters + usage->submitter_count;

    print_one(out, "workers", "gauge", usage->workers, "CPUs that measure.");
    print_one(out, "jobs_queued", "gauge", usage->queued, "Jobs that wait for a worker.");
    print_one(out, "jobs_running", "gauge", usage->running, "Jobs that run or are being stored.");
    print_one(out, "queue_limit", "gauge", usage->max_queued, "The most jobs in the queue.");
    print_endings(out, &usage->ended);
    describe(out, "submitter_jobs", "gauge", "Jobs that have not ended.");
    for (const struct submitter_usage *one = usage->submitters; one < end; one++)
        fprintf(out, "snipbench_submitter_jobs{submitter=\"%s\"} %zu\n", one->name, one->unended);
    describe(out, "worker_seconds_total", "counter", "Time that jobs have had on the workers.");
    for (const struct submitter_usage *one = usage->submitters; one < end; one++)
        fprintf(out, "snipbench_worker_seconds_total{submitter=\"%s\"} %.6f\n", one->name,
                (double)one->used_us / US_PER_SECOND);
}

static void print_fleet(FILE *out, struct fleet_health fleet)
{
    if (!fleet.joined)
        return;
    print_one(out, "fleet_connected", "gauge", fleet.connected, "1 while NATS is reached.");
    print_one(out, "fleet_hosts", "gauge", fleet.machines, "Machines that are known.");
    print_one(out, "fleet_hosts_alive", "gauge", fleet.alive, "Of those, the ones that answer.");
}

bool metrics_show(struct request *request, struct error *err)
{
    struct usage usage;
    struct text_buffer text;

    if (!pool_usage(request->pool, &usage))
        return error_out_of_memory(err);
    if (text_buffer_open(&text)) {
        FILE *const out = text.out;

        describe(out, "build_info", "gauge", "The daemon's version.");
        fputs("snipbench_build_info{version=\"" SNIPBENCH_VERSION "\"} 1\n", out);
        print_usage(out, &usage);
        print_one(out, "database_bytes", "gauge", store_bytes(request->store),
                  "The database and its log.");
        print_one(out, "database_failing", "gauge", store_is_failing(request->store),
                  "1 while writes fail.");
        print_fleet(out, fleet_health(request->fleet));
        print_traffic(out, request->traffic);
        print_replies(out, request->reply_counts);
    }
    free(usage.submitters);
    return reply_buffer(request, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", &text,
                        true, err);
}
