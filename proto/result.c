#include "proto/result.h"

#include <stdio.h>
#include <stdlib.h>

static const char *const validation_names[VALIDATION_COUNT] = {
    [VALIDATION_INSTRUCTIONS] = "instructions-retired",
    [VALIDATION_L1D_LOAD_MISSES] = "l1d-cache-load-misses",
    [VALIDATION_L1D_STORE_MISSES] = "l1d-cache-store-misses",
    [VALIDATION_L1I_LOAD_MISSES] = "l1i-cache-load-misses",
    [VALIDATION_DTLB_LOAD_MISSES] = "data-tlb-load-misses",
    [VALIDATION_DTLB_STORE_MISSES] = "data-tlb-store-misses",
    [VALIDATION_ITLB_LOAD_MISSES] = "instruction-tlb-load-misses",
    [VALIDATION_BRANCH_MISSES] = "branch-prediction-misses",
    [VALIDATION_CONTEXT_SWITCHES] = "context-switches",
    [VALIDATION_PAGE_FAULTS] = "page-faults",
};

struct measurement *result_add_measurement(struct result *result, const char *key)
{
    struct measurement *const grown =
        reallocarray(result->measurements, result->measurement_count + 1, sizeof *grown);
    if (!grown)
        return NULL;
    result->measurements = grown;

    struct measurement *const added = &grown[result->measurement_count++];
    *added = (struct measurement){0};
    snprintf(added->key, sizeof added->key, "%s", key);
    return added;
}

void result_free(struct result *result)
{
    for (size_t i = 0; i < result->measurement_count; i++)
        free(result->measurements[i].samples);
    free(result->measurements);
    json_decref(result->code);
    json_decref(result->start);
    json_decref(result->details);
    *result = (struct result){0};
}

const char *result_clock_name(enum result_clock clock)
{
    static const char *const names[] = {
        [CLOCK_KIND_TSC] = "tsc", [CLOCK_KIND_PMU] = "pmu", [CLOCK_KIND_IMPORTED] = "imported"};

    return names[clock];
}

const char *result_validation_name(enum validation_counter counter)
{
    return validation_names[counter];
}
