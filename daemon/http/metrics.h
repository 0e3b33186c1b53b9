/* Counts of replies, for /metrics. Safe from any thread. */
#pragma once

#include "daemon/http/request.h"

/* NULL when out of memory. Freed with free. */
struct reply_counts *metrics_create(void);

void metrics_count_reply(const struct request *request);
