/* What daemons say to each other; docs/fleet.md has the table of subjects. The accepting daemon's
 * database is the only durable queue. The streams hold just the jobs that are about to run, and
 * whatever they lose is sent again. */
#pragma once

#include "daemon/store/id.h"
#include "proto/hex.h"

#define STREAM_JOBS "SNIPBENCH_JOBS"
#define STREAM_RESULTS "SNIPBENCH_RESULTS"
#define STREAM_PARTS "SNIPBENCH_PARTS"

#define SUBJECT_JOBS "snipbench.jobs."
#define SUBJECT_RESULTS "snipbench.results."
#define SUBJECT_PARTS "snipbench.parts."
#define SUBJECT_HOSTS "snipbench.hosts."
#define SUBJECT_HELD "snipbench.held."
#define SUBJECT_CANCEL "snipbench.cancel."
#define SUBJECT_INBOX "snipbench.inbox."

/* Why an order comes back without a result. */
#define RETURNED_UNSTARTED "unstarted"
#define RETURNED_LOST "lost"

enum {
    SUBJECT_SIZE = 200,
    /* A machine says this often that it holds an order. After a silence the order is lost. */
    NOTICE_US = 1000000,
    SILENCE_US = 5000000,
};

/* Names one sending of a job, or of a comparison's pair. It ends each subject about that. */
struct ticket {
    char owner[HASH_TEXT_SIZE]; /* the id of the daemon that accepted it */
    struct job_ref ref;
    uint32_t attempt;
};

struct subject {
    char text[SUBJECT_SIZE];
};

/* The prefix, which ends in a dot, then OWNER.JOB.ATTEMPT. */
struct subject protocol_subject(const char *prefix, const struct ticket *ticket);

/* False unless the subject ends as protocol_subject makes it. */
bool protocol_read_ticket(const char *subject, struct ticket *out);

/* The prefix of the orders for a target. Single jobs have their own, and so pass batches. */
struct subject protocol_orders(const char *target, bool bulk);

bool protocol_is_daemon_id(const char *text);

/* For tsearch; each side starts with a struct ticket. Compares the jobs alone. */
int protocol_compare_jobs(const void *a, const void *b);

/* A running mean of how long jobs take, which is 0 before the first. */
int64_t protocol_update_pace(int64_t pace_us, int64_t used_us);

/* How many such jobs keep a core busy for span_us. */
size_t protocol_jobs_in(int64_t span_us, int64_t pace_us, size_t least, size_t most);
