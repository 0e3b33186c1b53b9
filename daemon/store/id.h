/* Ids of jobs and batches. A submission is a single job or a batch; a batch's job has the batch's
 * id, a dash and its position. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { SUBMISSION_ID_SIZE = 29, JOB_ID_SIZE = SUBMISSION_ID_SIZE + 12 };
enum { POSITION_SINGLE = -1, POSITION_WHOLE_BATCH = -2 };

struct job_ref {
    char submission[SUBMISSION_ID_SIZE];
    int32_t position;
};

/* The time, so that indexes grow at their end, and 64 random bits. */
struct job_ref id_create(int32_t position);

/* For a submission id that is known to be one. */
struct job_ref id_ref(const char *submission, int32_t position);

/* False if text cannot be the id of a job, or of a batch. */
bool id_parse_job(const char *text, struct job_ref *out);
bool id_parse_batch(const char *text, struct job_ref *out);

void id_format(const struct job_ref *ref, char text[JOB_ID_SIZE]);

/* In the queue a comparison is like a batch, but its id can never be that of one. */
struct job_ref id_create_comparison(void);
bool id_parse_comparison(const char *text, struct job_ref *out);
bool id_is_comparison(const struct job_ref *ref);

/* A job, or a comparison's pair, as id_format prints it. */
bool id_parse_task(const char *text, struct job_ref *out);
