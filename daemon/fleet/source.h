/* A consumer of orders, and what a machine has asked it for. It does no input or output. */
#pragma once

#include "daemon/fleet/protocol.h"

/* So many orders of the largest size, for batches and for single jobs, stay below the 64 MB that
 * the server and libnats each let wait for a connection. */
enum { SOURCE_MOST_ASKED = 24 };

struct source {
    struct subject prefix;
    char consumer[SUBJECT_SIZE / 2];
    size_t asked; /* and not delivered */
    int64_t asked_until_us;
};

struct pull {
    size_t count;
    int64_t lasts_us;
};

/* The consumer of a target's batches, or of its single jobs. */
struct source source_of(const char *target, bool bulk);

/* What to ask for now, so that about this many orders are on their way; often a count of 0. */
struct pull source_plan(struct source *source, size_t wanted, int64_t now_us);

/* False if the subject is not of this source. */
bool source_note_delivery(struct source *source, const char *subject);
