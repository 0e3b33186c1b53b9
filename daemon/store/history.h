/* What series and comparisons read and keep. Threads and failures are as in store.h. */
#pragma once

#include "daemon/store/store.h"

/* ---- Ended jobs, in brief */

enum { STORED_VALUES = 3, STORED_WORD_SIZE = 24 };
enum job_output { OUTPUT_RAX, OUTPUT_XMM0, OUTPUT_ST0, OUTPUT_BUFFERS, OUTPUT_COUNT };

struct stored_value {
    char *key;
    double value, low, high; /* low and high may be NAN */
    bool judged;             /* by comparisons: the first measurement, a latency or a throughput */
};

struct stored_job {
    int64_t ended; /* its key */
    enum job_state state;
    bool stable;
    char id[JOB_ID_SIZE];
    char mode[STORED_WORD_SIZE], clock[STORED_WORD_SIZE];   /* the clock is "" unless it is done */
    char inputs[HASH_TEXT_SIZE], code_hash[HASH_TEXT_SIZE]; /* "" for none */
    const json_t *host;
    const char *cpu_model, *core_type; /* of the host; "" for none */
    char *name;
    char *labels, *error, *outputs[OUTPUT_COUNT]; /* JSON; but for labels, NULL for none */
    struct stored_value values[STORED_VALUES];    /* those that were taken */
    size_t value_count;
};

/* Owns all that its jobs point to. */
struct stored_jobs {
    struct stored_job *items;
    size_t count;
    json_t *hosts;
    bool more; /* older jobs match too */
};

/* The newest jobs that match, newest first, each with its value of this key, or with the judged
 * ones if key is NULL. The caller frees out either way. */
bool store_read_jobs(struct store *store, const struct result_filter *filter, const char *key,
                     size_t limit, struct stored_jobs *out, struct error *err);

/* The same without errors and outputs, which for one name is several times faster. */
bool store_read_series(struct store *store, const struct result_filter *filter, const char *key,
                       size_t limit, struct stored_jobs *out, struct error *err);

void store_free_jobs(struct stored_jobs *jobs);

/* Whether its value is a count that is the same on every run. */
bool stored_job_is_exact(const struct stored_job *job);

/* NULL if the job has no such value. */
const struct stored_value *stored_value_find(const struct stored_job *job, const char *key);

/* An ended job's whole request. The caller owns it. */
json_t *store_load_ended_request(struct store *store, const char *id, struct error *err);

/* The host that ran an ended job. The caller owns it. */
json_t *store_load_ended_host(struct store *store, const char *id, struct error *err);

/* ---- Comparisons */

/* A difference within either bound is no change. */
struct tolerance {
    double threshold, absolute;
};

/* A benchmark whose two sides wait to be measured again. In the queue it is like a batch's job. */
struct pair_order {
    uint32_t benchmark;
    int64_t base, head; /* keys of jobs */
    struct tolerance tolerance;
    uint32_t family_size; /* values that the whole comparison judges */
    json_t *host;         /* that measured head; only on the way into the store, as is target */
    const char *target;
};

struct stored_item {
    uint32_t benchmark;
    char verdict[STORED_WORD_SIZE];
    char *json;
};

/* Owns its items. */
struct item_list {
    struct stored_item *items;
    size_t count;
};

/* Takes over json, also on failure: when it is NULL, or out of memory. */
bool item_list_add(struct item_list *list, uint32_t benchmark, const char *verdict, char *json);
void item_list_free(struct item_list *list);

/* Owns all that it points to, but for targets. */
struct comparison {
    char *label, *base, *head;
    uint32_t total, waiting, cancelled; /* benchmarks */
    struct item_list items;
    struct pair_order *orders; /* of those that wait; only on the way into the store */
};

/* Accepts a zeroed comparison. */
void comparison_free(struct comparison *comparison);

bool store_add_comparison(struct store *store, const struct origin *origin,
                          const struct job_ref *ref, const struct comparison *comparison,
                          struct error *err);

/* The caller frees out either way. */
bool store_read_comparison(struct store *store, const char *id, struct comparison *out,
                           struct error *err);

/* As store_scan_queue, for pairs. */
bool store_scan_pairs(struct store *store, queue_visitor *visit, void *context, struct error *err);

bool store_load_pair(struct store *store, const struct job_ref *ref, struct pair_order *out,
                     struct error *err);

/* Moves a pair out of the queue, as store_end_job does a job. A pair without items counts as
 * cancelled. Takes over the items unless it fails. */
bool store_end_pair(struct store *store, const struct job_ref *ref, struct item_list *items,
                    bool urgent, void (*on_stored)(void *context, const struct job_ref *ref),
                    void *context, struct error *err);
