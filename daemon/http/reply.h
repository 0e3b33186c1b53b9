/* Making a request's reply. Those that return bool fill err when out of memory. */
#pragma once

#include "daemon/http/request.h"
#include "daemon/store/text.h"

#define TYPE_JSON "application/json"
#define TYPE_NDJSON "application/x-ndjson"

/* Takes over response, which may be NULL. */
bool reply_with(struct request *request, unsigned status, const char *type,
                struct MHD_Response *response, struct error *err);

/* Takes over json, which may be NULL. */
bool reply_json(struct request *request, unsigned status, json_t *json, struct error *err);

/* Closes buffer, and sends its text. If not printed, err says why and nothing is sent. */
bool reply_buffer(struct request *request, unsigned status, const char *type,
                  struct text_buffer *buffer, bool printed, struct error *err);

/* An RFC 9457 problem. */
void reply_problem(struct request *request, unsigned status, const struct error *problem);

/* reply_problem, with the status that goes with the error's code. */
void reply_error(struct request *request, const struct error *problem);

/* Adds to the reply that was made. */
void reply_header(struct request *request, const char *name, const char *value);

/* The status for a job or batch in this state: the one place that knows what waiting and gates do
 * to it. */
unsigned reply_status_of_work(const struct wait_terms *terms, bool submitted, bool ended,
                              bool passed);

/* Location, for a job, a batch or a comparison. */
void reply_location(struct request *request, const struct job_ref *ref);
