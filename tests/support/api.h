/* Steps that tests of the API share. Any failure aborts. */
#pragma once

#include "tests/support/daemon.h"

/* A job that holds its worker until it is cancelled. */
#define ENDLESS_JOB "{\"hex\": \"ebfe\", \"timeout_ms\": 600000}"

struct id {
    char text[64];
};

/* A CPU for --cpus, so that all jobs share one worker on any machine. */
const char *api_one_cpu(void);

/* The lowest CPU, which is api_one_cpu only if there is no other. */
int api_first_cpu(void);

/* Posts to /v1/jobs or /v1/batches, and requires 202. */
struct id api_submit(struct http *http, const char *path, const char *body);

/* Submits ENDLESS_JOB and returns once it runs. */
struct id api_occupy_worker(struct http *http);

/* Lasts until the connection's next request. */
const char *api_job_state(struct http *http, const char *id);

/* Returns once the job is in this state. */
void api_await_state(struct http *http, const char *id, const char *state);

/* Requires a problem reply of this status whose detail holds fragment. */
void api_expect_problem(const struct http_reply *reply, long status, const char *fragment);

/* {"jobs": [...]} with count copies of job. The caller frees it. */
char *api_batch_of(const char *job, size_t count);

/* The first column of the query's first row, read while the daemon runs. */
long long api_query_integer(const struct daemon *daemon, const char *sql);

void api_edit_database(const struct daemon *daemon, const char *sql);
