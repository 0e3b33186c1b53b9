/* A file of jobs: JSON, NDJSON, or a list of blocks. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "client/status.h"

struct batch_file {
    json_t *body;  /* {"defaults", "jobs"}, for POST /v1/batches */
    json_t *lines; /* the line of each job; empty where the file is one JSON document */
};

/* Says why it fails. The caller frees out, after a failure too. */
enum status batch_file_read(const char *path, struct batch_file *out);

void batch_file_free(struct batch_file *file);

/* Takes over job. */
void batch_file_add(struct batch_file *file, uint32_t line, json_t *job);

size_t batch_file_count(const struct batch_file *file);
