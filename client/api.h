/* Requests to the daemon, on one kept-alive connection. The only user of libcurl. Whatever fails
 * says why on standard error, but for STATUS_INTERRUPTED, which an interrupt makes of any GET. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "client/status.h"

#define API_DEFAULT_URL "http://127.0.0.1:7780"

struct api;

/* Each string may be NULL, and is borrowed. */
struct api_settings {
    const char *url;             /* else SNIPBENCH_URL, else the default */
    const char *cacert;          /* else SNIPBENCH_CACERT, else the system's certificates */
    const char *idempotency_key; /* goes with each request */
    bool json;                   /* replies, refusals too, are shown as the daemon wrote them */
};

/* Returns NULL if a setting or SNIPBENCH_TOKEN is malformed. */
struct api *api_create(const struct api_settings *settings);

void api_destroy(struct api *api);

/* Takes one line of an NDJSON reply, without its line break. */
typedef void api_line_reader(void *context, const char *line, size_t size);

struct api_request {
    const char *method;        /* NULL: POST with a body, else GET */
    const char *path;          /* "/v1/jobs" */
    const char *id;            /* escaped and added to the path, or NULL */
    const char *suffix;        /* follows the id, or NULL */
    json_t *query;             /* an object of strings, or NULL */
    unsigned wait_seconds;     /* how long the daemon may hold the reply back */
    unsigned patience_seconds; /* how long it may work without a word, beyond the usual */
    const json_t *body;
    const char *text;           /* a body that is not JSON */
    bool may_be_missing;        /* 404 is a success, with no JSON */
    api_line_reader *read_line; /* if set, gets the reply as it arrives */
    void *context;
    bool to_output; /* a reply that is no refusal goes to standard output, as it arrives */
    FILE *file;     /* or to this, if set; the caller reports its errors */
};

/* A failed job is a success here: its reply is the job. */
enum status api_send(struct api *api, const struct api_request *request);

/* Sends it, and shows the reply through print, unless the settings ask for its JSON. */
enum status api_show(struct api *api, const struct api_request *request,
                     void (*print)(json_t *reply));

/* The last reply, until the next request; NULL if it was no JSON object. */
json_t *api_reply(const struct api *api);

/* A header of the last reply; NULL if absent. */
const char *api_header(const struct api *api, const char *name);

/* Prints the last reply as the daemon wrote it. */
void api_print_reply(const struct api *api);
