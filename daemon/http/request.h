/* One request, and reading its parts. It lives on its connection's thread. */
#pragma once

#include <microhttpd.h>

#include "daemon/fleet/placement.h"
#include "daemon/http/traffic.h"

enum { REQUEST_ID_SIZE = LIMIT_MACHINE_NAME_BYTES + 1 };

struct request {
    struct MHD_Connection *connection;
    struct store *store;
    struct pool *pool;
    struct fleet *fleet;
    struct traffic *traffic;
    struct reply_counts *reply_counts;
    struct origin origin; /* goes to the pool with any work that the request makes */
    const char *owner;    /* whose work it may cancel and delete; NULL for anyone's */
    int64_t started_us;
    size_t held_bytes; /* of traffic */
    bool waits;        /* it is one of traffic's waiters */
    bool body_unread;  /* it was refused before its body */
    bool lacks_chunks; /* HTTP/1.0, where only the connection's end marks that of a stream */
    const struct route *route;
    char id[REQUEST_ID_SIZE]; /* from the path */
    json_t *query;            /* the route's own parameters, as strings */
    json_t *fields;           /* job fields from the query; NULL unless the body is an upload */
    char *body;
    size_t body_size, body_capacity;
    struct error refusal; /* found while the body arrived */

    /* Set by the functions of reply.h. */
    struct MHD_Response *response;
    unsigned status;
    json_t *replied; /* kept only for an Idempotency-Key */
};

/* How a caller wants to wait for a job or a batch. */
struct wait_terms {
    struct patience patience;
    bool gate;          /* the status says whether it passed */
    bool gate_if_ended; /* as for a job that is posted and waited for, so that curl --fail stops a
                           build */
};

/* NULL if absent. */
const char *request_header(const struct request *request, const char *name);
const char *request_parameter(const struct request *request, const char *name);

/* Whether the body has this Content-Type, which may be NULL. */
bool request_has_type(const struct request *request, const char *type);

/* Fills query and fields. Refuses a parameter that the route lacks, or that comes twice. */
bool request_read_query(struct request *request, struct error *err);

/* These leave out alone if the parameter is absent. */
bool request_integer(const struct request *request, const char *name, int64_t min, int64_t max,
                     int64_t *out, struct error *err);
bool request_boolean(const struct request *request, const char *name, bool *out, struct error *err);
bool request_time(const struct request *request, const char *name, int64_t *out_us,
                  struct error *err);
bool request_tolerance(const struct request *request, double *out, struct error *err);

struct word_list {
    const char **items; /* the words lie in the same allocation */
    size_t count;
};

/* Splits at commas and spaces. The caller frees out->items, also on failure. */
bool request_words(const struct request *request, const char *name, struct word_list *out,
                   struct error *err);

/* Refuses a value that is not among choices, which ends with NULL. out is NULL if it is absent. */
bool request_choice(const struct request *request, const char *name, const char *const *choices,
                    const char **out, struct error *err);

/* Counts the request as a waiter until it is answered. ERROR_BUSY if there are too many. */
bool request_begin_waiting(struct request *request, struct error *err);

/* From ?wait=, Prefer: wait= and ?gate=. Begins waiting if they ask for it. */
bool request_wait_terms(struct request *request, struct wait_terms *out, struct error *err);

/* Waits that long, unless the client hangs up. */
struct patience request_patience(struct MHD_Connection *connection, double seconds);

/* ERROR_FORBIDDEN, for work that is not the owner's. Always returns false. */
bool request_refuse_foreign(const struct request *request, struct error *err);

/* Cancels a job or a batch, and waits until that is on disk. */
bool request_cancel(const struct request *request, const struct job_ref *ref, struct error *err);

/* Time that the daemon spends working or waiting must not count as the client's silence. */
void request_expect_client(struct MHD_Connection *connection, bool expect);

/* The body without a byte-order mark. */
const char *request_text(const struct request *request, size_t *size);

void request_drop_body(struct request *request);
