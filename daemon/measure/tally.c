#include "daemon/measure/tally.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void open_if_available(struct plan_events *opened, const struct event *event)
{
    if (!event->unavailable[0])
        opened->items[opened->count++] = event;
}

bool tally_create(const struct events *core, const struct counter_request *request,
                  struct tally *out, struct error *err)
{
    const size_t most = request->count + (request->uops ? EVENTS_MAX_UOPS : 0);

    *out = (struct tally){
        .core = core,
        .asked = calloc(most + 1, sizeof *out->asked),
        .opened.items = calloc(most + 1 + VALIDATION_HARDWARE_COUNT, sizeof(const struct event *)),
    };
    if (!out->asked || !out->opened.items)
        return error_out_of_memory(err);
    if (request->uops && !events_uops(core, out->asked, &out->asked_count, err))
        return false;
    for (size_t i = 0; i < request->count; i++) {
        struct event *const event = &out->asked[out->asked_count++];
        if (!events_resolve(core, request->names[i], event, err))
            return false;
        /* The key of the time, which is there on every machine. */
        if (strcmp(event->key, "cycles") == 0)
            strcpy(event->key, "perf::cycles"); /* NOLINT(clang-analyzer-security.insecureAPI.*) */
    }

    out->opened.group_limit = events_group_limit(core);
    open_if_available(&out->opened, events_cycles(core));
    out->opened.has_clock = out->opened.count > 0;
    for (enum validation_counter counter = 0; counter < VALIDATION_HARDWARE_COUNT; counter++)
        open_if_available(&out->opened, events_validation(core, counter));
    out->opened.first_job_event = out->opened.count;
    for (size_t i = 0; i < out->asked_count; i++)
        open_if_available(&out->opened, &out->asked[i]);
    return true;
}

void tally_free(struct tally *tally)
{
    free(tally->asked);
    free(tally->opened.items);
}

bool tally_used_clock(const struct tally *tally, const struct findings *findings)
{
    return tally->opened.has_clock && findings->report.counted_cycles;
}

/* The event's count; or NULL, with the reason. */
static const struct count *find_count(const struct tally *tally, const struct findings *findings,
                                      const struct event *event, char reason[REASON_SIZE])
{
    uint32_t index = 0;

    while (index < tally->opened.count && tally->opened.items[index] != event)
        index++;
    if (index == tally->opened.count) {
        memcpy(reason, event->unavailable, REASON_SIZE);
        return NULL;
    }
    const struct count *const count = &findings->counts[index];
    if (count->state == COUNT_NOT_OPENED)
        snprintf(reason, REASON_SIZE, "the kernel refused to open it: %s",
                 strerror(count->open_errno));
    else if (count->state == COUNT_NOT_SCHEDULED)
        snprintf(reason, REASON_SIZE, "other users of the PMU left it no counter");
    else if (count->state == COUNT_NOT_READ)
        snprintf(reason, REASON_SIZE,
                 "the job's time was up before it was counted; raise timeout_ms");
    return count->state == COUNT_READ ? count : NULL;
}

static bool summarise(const struct count *count, enum job_aggregate aggregate,
                      struct measurement *out)
{
    const size_t size = count->sample_count * sizeof *count->samples;
    float sorted[MAX_COUNT_SAMPLES];

    memcpy(sorted, count->samples, size);
    statistics_sort(sorted, count->sample_count);
    const struct estimate estimate = statistics_estimate(sorted, count->sample_count, aggregate);
    out->per_snippet = estimate.value;
    out->low = estimate.low;
    out->high = estimate.high;
    out->sample_count = count->sample_count;
    out->samples = malloc(size);
    if (out->samples)
        memcpy(out->samples, count->samples, size);
    return out->samples != NULL;
}

bool tally_report(const struct tally *tally, const struct plan *plan,
                  const struct findings *findings, struct result *out)
{
    for (enum validation_counter counter = 0; counter < VALIDATION_HARDWARE_COUNT; counter++) {
        struct validation_count *const validation = &out->validation[counter];
        const struct count *const count = find_count(
            tally, findings, events_validation(tally->core, counter), validation->unavailable);
        if (count)
            validation->count = count->total;
    }
    out->validation[VALIDATION_CONTEXT_SWITCHES].count = findings->report.context_switches;
    out->validation[VALIDATION_PAGE_FAULTS].count = findings->report.page_faults;

    for (size_t i = 0; i < tally->asked_count; i++) {
        struct measurement *const measurement = result_add_measurement(out, tally->asked[i].key);
        if (!measurement)
            return false;
        const struct count *const count =
            find_count(tally, findings, &tally->asked[i], measurement->unavailable);
        if (count && !summarise(count, plan->aggregate, measurement))
            return false;
    }
    return true;
}
