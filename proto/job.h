/* A job as the user stated it, checked and typed. */
#pragma once

#include "proto/argument.h"
#include "proto/error.h"
#include "proto/form_filter.h"
#include "proto/hex.h"
#include "proto/limits.h"
#include "proto/memory.h"
#include "proto/registers.h"
#include "proto/target.h"

enum job_source { SOURCE_ASM, SOURCE_HEX, SOURCE_OBJECT, SOURCE_INSTRUCTION, SOURCE_FORMS };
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
    uint32_t round;                 /* no field: of a comparison, from 1; else 0 */
};

/* Strings and labels point into json, of which the job holds a reference. */
struct job {
    json_t *json;
    const char *name; /* if not given, the instruction or NULL */
    char *own_name;   /* that instruction, tidied */
    json_t *labels;   /* an object of strings; NULL if not given */
    enum job_source source;
    const char *text; /* of asm, hex, instruction or object */
    enum job_syntax syntax;
    struct bytes code;   /* SOURCE_HEX; empty if text is empty or malformed */
    const char *init;    /* NULL if not given */
    struct bytes object; /* SOURCE_OBJECT; likewise */
    const char *symbol;  /* NULL if not given */
    /* SOURCE_OBJECT has at least one: "args", or each list of "arg_sets" in mode count. */
    struct argument_list *arg_sets;
    size_t arg_set_count;
    struct form_filter forms; /* SOURCE_FORMS */
    enum job_mode mode;
    struct register_set registers;
    bool has_memory; /* "memory" was given, even as an empty list */
    struct memory_map memory;
    const char **counters; /* no name twice */
    size_t counter_count;
    struct job_controls controls;
    int32_t cpu;
    struct target_wish on;
};

/* Checks every field but the code itself, whose faults are the job's and not the request's.
 * On failure fills err (ERROR_INVALID or ERROR_TOO_LARGE, with a pointer) and leaves nothing to
 * free. */
bool job_parse(json_t *json, struct job *out, struct error *err);

/* Refuses hex that is not hex, or an object that is not base64, as ERROR_INVALID. For a job posted
 * alone: in a batch, such a job is queued and fails by itself. */
bool job_check_encoding(const struct job *job, struct error *err);

/* Fails as ERROR_TOO_LARGE. */
bool job_check_object_size(size_t size, struct error *err);

/* A view of a job whose asm defines a function, which lacks only its object. It borrows from job,
 * and is not freed. Refuses fields that only snippets have. */
bool job_as_function(const struct job *job, struct job *out, struct error *err);

/* Accepts a zeroed job. */
void job_free(struct job *job);

const char *job_mode_name(enum job_mode mode);

enum job_field_kind {
    FIELD_STRING,
    FIELD_CHOICE, /* a string out of choices */
    FIELD_INTEGER,
    FIELD_NUMBER,
    FIELD_BOOLEAN,
    FIELD_ADDRESS, /* an integer or a hex string */
    FIELD_OBJECT,
    FIELD_STRINGS, /* an array of strings */
    FIELD_OBJECTS, /* an array of objects */
};

/* A member of a job's JSON. A null value stands for an absent member. */
struct job_field {
    const char *name;
    enum job_field_kind kind;
    uint32_t min, max;          /* FIELD_INTEGER */
    const char *const *choices; /* FIELD_CHOICE; ends with NULL */
    size_t offset;              /* in struct job, where the kind alone says how to read it */
    bool (*read)(json_t *value, struct job *job, struct error *err); /* else this does */
};

extern const struct job_field job_fields[];
extern const size_t job_field_count;

/* The first step of job_parse. */
bool job_read_fields(json_t *json, struct job *job, struct error *err);

/* NULL for an unknown name, with err suggesting the nearest. */
const struct job_field *job_field_find(const char *name, struct error *err);

/* Sets a member of a job's JSON from a query parameter: "unroll=100", "harness=true",
 * "counters=a,b", "label.commit=4f2a", "registers.rax=0x31", "on.host=lab1", "arg=int:7" for the
 * next argument, or JSON for a whole object or list. value may be NULL. job_parse still has to
 * check the outcome. */
bool job_set_from_text(json_t *json, const char *key, const char *value, struct error *err);
