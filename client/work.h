/* Waiting for and cancelling what the daemon has accepted. The outcome is api's last reply. */
#pragma once

#include <stdint.h>

#include "client/api.h"

#define WORK_JOBS "/v1/jobs"
#define WORK_BATCHES "/v1/batches"
#define WORK_COMPARISONS "/v1/comparisons"
#define WORK_FOREVER UINT32_MAX

/* Whether the reply is a job or batch that is queued or running. */
bool work_is_pending(const json_t *reply);

/* Sends the method to the job with this id or, failing that, the batch or the comparison; *path
 * says which. */
enum status work_find(struct api *api, const char *method, const char *id, const char **path);

/* Asks again about the last reply's job or batch until it has ended or the time is up. */
enum status work_wait(struct api *api, const char *path, uint32_t seconds);

/* Waits for the end of the last reply's work, and cancels it on an interrupt. */
enum status work_follow(struct api *api, const char *path);

/* Cancels after an interrupt and says so. Returns STATUS_INTERRUPTED unless that fails. */
enum status work_abandon(struct api *api, const char *path, const char *id);

/* Prints the id of the last reply, or with json all of it, for --no-wait. */
enum status work_print_id(const struct api *api, bool json);
