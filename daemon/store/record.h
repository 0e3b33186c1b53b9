/* An ended job as the text and numbers of its rows. Building one is the costly part of storing,
 * and needs no database. */
#pragma once

#include "daemon/store/store.h"

/* A member that goes to table contents. */
struct part {
    const char *object;
    char *member, *json;
    size_t size;
    char hash[HASH_TEXT_SIZE];
};

struct record_measurement {
    char *key;
    double per_snippet, per_instruction, low, high; /* NAN if unavailable */
    uint32_t sample_count;
    char *samples; /* may be NULL */
};

/* Owns all that it points to. From cpu on, the fields are set only for a job that is done. */
struct record {
    enum job_state state;
    enum job_mode mode;
    char *name, *labels, *request, *error;
    char form[FORM_TEXT_SIZE];
    char code_hash[HASH_TEXT_SIZE], inputs[HASH_TEXT_SIZE];
    struct part *parts;
    size_t part_count;
    size_t bytes; /* of its larger texts */

    int32_t cpu;
    enum result_clock clock;
    bool stable;
    char *details, *start;
    struct record_measurement *measurements;
    size_t measurement_count;
    int64_t validation[VALIDATION_COUNT]; /* -1 if unavailable */
    uint32_t dropped;
    uint64_t repetitions;
};

/* False when out of memory. Either way the caller frees out. */
bool record_build(const struct ending *ending, struct record *out);

void record_free(struct record *record);

/* The job's own name or its symbol, else the hash of its machine code, which goes into buffer. NULL
 * if only assembling can tell. */
const char *record_early_name(const struct job *job, char buffer[HASH_TEXT_SIZE]);
