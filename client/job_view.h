/* Jobs and batches as people read them. A value that is not stable is marked, and one that was not
 * taken is "n/a" with its reason. */
#pragma once

#include <jansson.h>

#include "client/api.h"
#include "client/options.h"

/* --verbose, --callgrind and --require-stable. */
extern const struct option_spec job_view_options[];
#define JOB_VIEW_REQUIRE_STABLE                                                                    \
    {                                                                                              \
        "require-stable", .help = "exit with status 4 if a result is not stable"                   \
    }

/* Prints the last reply, a job, as the arguments ask; returns the exit status that it earns.
 * With --callgrind, the last reply is then another. */
enum status job_view_show(const struct arguments *arguments, struct api *api);

/* The same for a batch, which is one line. */
enum status job_view_show_batch(const struct arguments *arguments, const struct api *api);

enum status job_view_batch_status(const json_t *batch);

enum { BATCH_SUMMARY_SIZE = 256 };
void job_view_batch_summary(const json_t *batch, char text[BATCH_SUMMARY_SIZE]);

/* The job's first measurement that has a value, or NULL. */
const json_t *job_view_leading(const json_t *job);

/* One line for a job; the first of a table brings the heading. */
void job_view_row(const json_t *job, bool first);

/* A result's "code"; only its beginning unless verbose. */
void job_view_print_code(const json_t *code, bool verbose);

enum { NUMBER_SIZE = 72 };

struct number_text {
    char text[NUMBER_SIZE];
};

/* A member with two decimals, and more where two would show a small value as zero; or "n/a". */
struct number_text job_view_number(const json_t *object, const char *key);

/* Its members "low" and "high", or "n/a". */
struct number_text job_view_interval(const json_t *object);
