#include "daemon/fleet/order.h"

#include "daemon/fleet/report.h"

json_t *order_load(struct store *store, const struct job_ref *ref, struct error *err)
{
    const bool is_pair = id_is_comparison(ref);
    json_t *const work =
        is_pair ? remeasure_export(store, ref, err) : store_load_request(store, ref, NULL, err);

    if (!work)
        return NULL;
    json_t *const order = json_pack("{so}", is_pair ? "pair" : "job", work);
    if (!order)
        error_out_of_memory(err);
    return order;
}

json_t *order_request(const json_t *order)
{
    return json_object_get(order, "job");
}

int32_t order_cpu(const json_t *order)
{
    const json_t *const cpu = json_object_get(order_request(order), "cpu");
    const double number = json_is_number(cpu) ? json_number_value(cpu) : JOB_ANY_CPU;

    return number >= 0 && number <= INT32_MAX ? (int32_t)number : JOB_ANY_CPU;
}

static json_t *run_job(json_t *request, const struct bench *bench, enum error_code *failure)
{
    struct result result = {0};
    struct error outcome = {0};
    struct job job;

    if (job_parse(request, &job, &outcome)) {
        bench->run(bench->context, &job, &result, &outcome);
        job_free(&job);
    } else if (outcome.code != ERROR_INTERNAL) {
        outcome.code = ERROR_UNSUPPORTED;
    }
    *failure = outcome.code;

    json_t *const report = report_write(&result, &outcome);
    result_free(&result);
    return report;
}

json_t *order_run(json_t *order, const struct bench *bench, enum error_code *failure)
{
    json_t *const pair = json_object_get(order, "pair");

    return pair ? remeasure_serve(pair, bench, failure)
                : run_job(order_request(order), bench, failure);
}
