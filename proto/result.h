/* What measuring a job found. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/hex.h"

enum result_clock { CLOCK_KIND_TSC, CLOCK_KIND_PMU, CLOCK_KIND_IMPORTED };

enum validation_counter {
    VALIDATION_INSTRUCTIONS,
    VALIDATION_L1D_LOAD_MISSES,
    VALIDATION_L1D_STORE_MISSES,
    VALIDATION_L1I_LOAD_MISSES,
    VALIDATION_DTLB_LOAD_MISSES,
    VALIDATION_DTLB_STORE_MISSES,
    VALIDATION_ITLB_LOAD_MISSES,
    VALIDATION_BRANCH_MISSES,
    VALIDATION_CONTEXT_SWITCHES,
    VALIDATION_PAGE_FAULTS,
    VALIDATION_COUNT,
    VALIDATION_HARDWARE_COUNT = VALIDATION_CONTEXT_SWITCHES,
};

enum { MEASUREMENT_KEY_SIZE = 256, REASON_SIZE = 200, FORM_TEXT_SIZE = 96 };

struct measurement {
    char key[MEASUREMENT_KEY_SIZE];
    char unavailable[REASON_SIZE]; /* why there is no value, or "" */
    double per_snippet, low, high;
    double per_instruction; /* NAN (null in JSON) if the instructions could not be counted */
    uint32_t sample_count;
    float *samples; /* the sample_count kept values, in the order taken; owned; may be NULL */
};

struct validation_count {
    char unavailable[REASON_SIZE]; /* why there is no count, or "" */
    uint64_t count;
};

struct result {
    char code_hash[HASH_TEXT_SIZE]; /* "" until there is machine code */
    char form[FORM_TEXT_SIZE];      /* its row of the instruction table, or "" */
    bool stable;
    bool shared_core; /* not stable, since another hardware thread was busy */
    int32_t cpu;
    enum result_clock clock;
    uint32_t dropped; /* samples that were disturbed */
    struct measurement *measurements;
    size_t measurement_count;
    struct validation_count validation[VALIDATION_COUNT];
    uint64_t repetitions; /* of the snippet, over all samples */
    json_t *code;         /* {"hex", "instructions"} */
    json_t *start;        /* starting registers and mapped pages; the same for many jobs */
    json_t *details;      /* an object of further members, such as "method" and "harness" */
};

/* Appends a zeroed measurement, valid until the next call. NULL when out of memory. */
struct measurement *result_add_measurement(struct result *result, const char *key);

/* Accepts a zeroed result, and leaves one. */
void result_free(struct result *result);

const char *result_clock_name(enum result_clock clock);
const char *result_validation_name(enum validation_counter counter);
