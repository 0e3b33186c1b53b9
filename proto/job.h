/* A job as the user stated it, checked and typed. */
#pragma once

#include "proto/error.h"
#include "proto/hex.h"
#include "proto/limits.h"
#include "proto/registers.h"

enum job_source { SOURCE_ASM, SOURCE_HEX };
enum job_syntax { SYNTAX_DETECT, SYNTAX_INTEL, SYNTAX_ATT };
enum job_mode {
    MODE_CYCLES,
    MODE_LATENCY,
    MODE_INVERSE_THROUGHPUT,
    MODE_UOPS,
    MODE_COUNT,
    MODE_DECODE,
};
enum job_repetition { REPETITION_LOOP, REPETITION_DUPLICATE, REPETITION_MIN };
enum job_aggregate { AGGREGATE_MEDIAN, AGGREGATE_MIN, AGGREGATE_MEAN };

enum { JOB_ANY_CPU = -1 };

/* Regions never overlap, but may share a page; the rest of a page is zero. */
struct memory_region {
    uint64_t address, size;
    struct bytes fill; /* repeats from address on; at least one byte */
    uint32_t backing;  /* index of the first region that is this same memory; mostly its own.
                          Regions that share one are page-aligned and of one size. */
};

struct memory_map {
    struct memory_region *regions;
    size_t count;
};

/* How to repeat and sample. Zero leaves a choice to the daemon. */
struct job_controls {
    uint32_t unroll;                /* "unroll": copies in the short pass's loop body */
    uint32_t loops;                 /* "loops": turns of that loop in a pass */
    enum job_repetition repetition; /* "repetition": loop, duplicate, min */
    uint64_t code_address;          /* "code_address": page-aligned */
    uint32_t alignment_offset;      /* "alignment_offset": of the first copy, below 4096 */
    uint32_t samples;               /* "samples": take exactly this many */
    double precision;               /* "precision": relative half-width at which to stop */
    enum job_aggregate aggregate;   /* "aggregate": median, min, mean */
    bool raw_samples;               /* "raw_samples" */
    bool harness;                   /* "harness" */
    uint32_t timeout_ms;            /* "timeout_ms"; never zero */
};

/* Strings and labels point into json, of which the job holds a reference. */
struct job {
    json_t *json;
    const char *name; /* NULL if not given */
    json_t *labels;   /* an object of strings; NULL if not given */
    enum job_source source;
    const char *text; /* SOURCE_ASM */
    enum job_syntax syntax;
    struct bytes code; /* SOURCE_HEX */
    const char *init;  /* NULL if not given */
    enum job_mode mode;
    struct register_set registers;
    bool has_memory; /* "memory" was given, even as an empty list */
    struct memory_map memory;
    const char **counters; /* no name twice */
    size_t counter_count;
    struct job_controls controls;
    int32_t cpu;
};

/* Checks every field but the code itself, whose faults are the job's and not the request's.
 * On failure fills err (ERROR_INVALID or ERROR_TOO_LARGE, with a pointer) and leaves nothing to
 * free. */
bool job_parse(json_t *json, struct job *out, struct error *err);

/* Accepts a zeroed job. */
void job_free(struct job *job);

const char *job_mode_name(enum job_mode mode);

void memory_map_free(struct memory_map *map);
