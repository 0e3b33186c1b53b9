/* Talking to a daemon. A request that gets no reply aborts. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

/* One kept-alive connection, for one thread at a time. */
struct http;

struct http_request {
    const char *method; /* NULL: POST with a body, else GET */
    const char *path;
    const char *body;           /* sent as curl -d does, with the form Content-Type */
    size_t body_size;           /* 0: strlen(body) */
    const char *const *headers; /* "Name: value" lines, then NULL; may be NULL */
};

struct http_reply {
    long status;
    char *body; /* with a NUL after it */
    size_t body_size;
    json_t *json;    /* NULL unless the body is one JSON value */
    json_t *headers; /* by lower-case name */
};

/* url is "http://HOST:PORT" or "unix:PATH". */
struct http *http_connect(const char *url);
void http_close(struct http *http);

/* For the requests that follow; NULL for none. */
void http_use_token(struct http *http, const char *token);

/* A reply belongs to the connection, and lasts until its next request: json_incref what you keep.
 */
const struct http_reply *http_send(struct http *http, const struct http_request *request);
const struct http_reply *http_post(struct http *http, const char *path, const char *body);
const struct http_reply *http_get(struct http *http, const char *path_format, ...)
    __attribute__((format(printf, 2, 3)));
const struct http_reply *http_delete(struct http *http, const char *path_format, ...)
    __attribute__((format(printf, 2, 3)));

/* As http_send, but NULL if no whole reply came. */
const struct http_reply *http_try(struct http *http, const struct http_request *request);

/* "" if the reply has no such header. */
const char *http_header(const struct http_reply *reply, const char *lower_case_name);

/* Submits a job and returns it once it is done or has failed. The caller owns the result. */
json_t *http_run_job(struct http *http, const char *job_text);

/* As http_run_job; takes over the reference to job, so json_pack's result can be passed. */
json_t *http_run_job_json(struct http *http, json_t *job);

/* Submits {"jobs": [...]} and returns the array of ended jobs, in order. The caller owns it. */
json_t *http_run_batch(struct http *http, const char *batch_text);

/* The values of an NDJSON body, as an array that the caller owns. */
json_t *http_reply_lines(const struct http_reply *reply);

/* The member at a dotted path such as "result.measurements.0.per_snippet"; NULL if absent. */
json_t *json_at(const json_t *json, const char *path);

/* These abort, printing json, unless the member is there and of that type. */
const char *json_text_at(const json_t *json, const char *path);
double json_number_at(const json_t *json, const char *path);
