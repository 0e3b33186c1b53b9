/* The events of one job: which to open, and what became of each. */
#pragma once

#include "daemon/measure/findings.h"
#include "daemon/measure/measure.h"
#include "daemon/measure/planner.h"

struct tally {
    const struct events *core;
    struct event *asked; /* by the job, whether or not they can be counted */
    size_t asked_count;
    struct plan_events opened;
};

/* The caller frees out, also on failure. */
bool tally_create(const struct events *core, const struct counter_request *request,
                  struct tally *out, struct error *err);

/* Accepts a zeroed tally. */
void tally_free(struct tally *tally);

/* Whether the samples are in counted cycles. */
bool tally_used_clock(const struct tally *tally, const struct findings *findings);

/* Adds the validation counters and a measurement for each asked event. False when out of memory. */
bool tally_report(const struct tally *tally, const struct plan *plan,
                  const struct findings *findings, struct result *out);
