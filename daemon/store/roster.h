/* Groups the jobs of one export by name. It lives in a temporary file, so it takes no more memory
 * for a million names than for one. For one thread at a time. */
#pragma once

#include "daemon/store/store.h"

struct roster;

/* Jobs of one name are one variant if they also share mode, CPU and inputs. */
struct roster_entry {
    struct job_ref ref;
    const char *name;
    const char *mode, *cpu, *inputs; /* each NULL if all variants of the name agree on it */
    int64_t family, variant;         /* from 0: the name's number, and the variant's within it */
    int64_t repetition, repetitions; /* from 0: the job's number within its variant; how many */
};

struct roster_rules {
    bool repetitions;   /* keep each usable job of a variant; else its first, if that is usable */
    bool keep_unstable; /* an unstable result is usable too */
};

struct roster *roster_create(struct roster_rules rules, struct error *err);

/* Accepts NULL. */
void roster_destroy(struct roster *roster);

bool roster_add(struct roster *roster, struct store *store, const struct job_ref *ref,
                struct error *err);

/* Counts the jobs that would give a value if they were usable. */
void roster_count_faults(const struct roster *roster, int64_t *failed, int64_t *unstable);

/* Once all are added, gives them by name and variant. *out lasts until the next call, and is NULL
 * after the last. */
bool roster_next(struct roster *roster, const struct roster_entry **out, struct error *err);

/* How often this title has been claimed, now included. roster_next reports a failure. */
int64_t roster_claim(struct roster *roster, const char *title);
