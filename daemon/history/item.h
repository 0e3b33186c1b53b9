/* What a comparison says of one value of one benchmark. */
#pragma once

#include "daemon/history/change.h"
#include "daemon/store/history.h"
#include "proto/comparison.h"

/* A benchmark's two sides. One of them may be NULL. */
struct pair {
    const struct stored_job *base, *head;
};

struct item_side {
    double value; /* NAN if there is none */
    bool stable;
};

/* Borrows the jobs, and owns detail. */
struct item {
    struct pair pair;
    const char *key; /* NULL if the verdict is the whole benchmark's */
    struct tolerance tolerance;
    bool open; /* both sides have the value, and the verdict is yet to be found */
    enum comparison_verdict verdict;
    json_t *detail;
    struct item_side base, head;
    struct change change; /* of NAN until it is judged */
    uint32_t runs;
};

enum { MOST_PAIR_ITEMS = 2 * STORED_VALUES };

/* In the order of enum job_output; then NULL. */
extern const char *const item_output_names[];

/* An item without a verdict. */
struct item item_open(const struct pair *pair, const struct tolerance *tolerance, const char *key);

/* Makes at least one item, and gives the verdicts that need no statistics. must_match has a bit for
 * each job_output whose change is a failure. */
size_t items_of_pair(const struct pair *pair, const struct tolerance *tolerance,
                     unsigned must_match, struct item out[MOST_PAIR_ITEMS]);

/* Gives the verdict, and takes over detail, which may be NULL. */
void item_close(struct item *item, enum comparison_verdict verdict, json_t *detail);

enum change_verdict item_judge(const struct item *item, double cutoff);

/* Closes the item with what item_judge says. advice ends the detail of an inconclusive one. */
void item_close_judged(struct item *item, double cutoff, const char *advice);

/* Prints the item and frees its detail. False when out of memory. */
bool item_finish(struct item *item, uint32_t benchmark, struct item_list *out);
