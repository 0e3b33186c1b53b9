/* What a comparison or a series is asked for. A refusal is ERROR_INVALID. */
#pragma once

#include "daemon/history/compare.h"
#include "daemon/http/request.h"

#define TERMS_DEFAULT_THRESHOLD 0.02

/* A fraction or a percentage. Leaves out alone if the parameter is absent. */
bool terms_read_threshold(const struct request *request, const char *name, double *out,
                          struct error *err);

/* Adds the fields of a comparison's JSON body to the request's query, so that both ways of asking
 * are read alike. */
bool terms_adopt_body(struct request *request, struct error *err);

/* The terms last as long as the request. The caller frees out either way. */
bool terms_read(const struct request *request, struct compare_terms *out, struct error *err);

/* Accepts zeroed terms. */
void terms_free(struct compare_terms *terms);
