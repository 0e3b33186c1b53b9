/* The client's exit statuses, which docs/client.md promises to scripts. */
#pragma once

enum status {
    STATUS_OK = 0,
    STATUS_FAILED = 1,      /* a job failed or was cancelled; a comparison did not pass */
    STATUS_REFUSED = 2,     /* bad arguments or input, or the daemon refused the request */
    STATUS_UNAVAILABLE = 3, /* no daemon answers, or it cannot serve now */
    STATUS_UNSTABLE = 4,    /* only with --require-stable */
    STATUS_PENDING = 5,     /* the job or batch has not ended */
    STATUS_INTERRUPTED = 130,
};
