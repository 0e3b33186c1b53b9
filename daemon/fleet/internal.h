/* Shared by the files of the fleet. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "daemon/fleet/directory.h"
#include "daemon/fleet/fleet.h"
#include "daemon/fleet/link.h"
#include "daemon/pool/remote.h"

struct fleet {
    struct store *store;
    struct pool *pool;
    char id[HASH_TEXT_SIZE];
    json_t *self; /* its announcement */
    struct directory *directory;

    /* The rest is unused by a daemon that is in no fleet. */
    const char *url;
    struct link *link;
    struct lender *lender;
    struct intake *intake; /* NULL without workers */
    pthread_t keeper;
    bool has_keeper;
    sem_t stop, first_try;
    atomic_bool asked; /* to announce itself */
    _Atomic int64_t refused_us;

    pthread_mutex_t lock;
    struct error trouble; /* ERROR_NONE while it is connected */
    json_t *host_ids;     /* [description, id] pairs, of those that have answered */
};

/* Logs that a message was dropped, unless another was just now. */
void fleet_refuse(struct fleet *fleet, const char *what, const struct error *why);

static inline size_t fleet_count_cpus(const json_t *machine)
{
    return json_array_size(json_object_get(machine, "cpus"));
}

static inline const char *fleet_text(const json_t *machine, const char *key)
{
    return json_string_value(json_object_get(machine, key));
}

/* ---- The lender sends this daemon's jobs out until they are answered. */

struct lender *lender_start(struct fleet *fleet, struct error *err);

#define LOSS_SILENT "its machine stopped answering"

/* For an order that came back without a result. loss says why, unless it just did not start. */
void lender_take_back(struct lender *lender, const struct ticket *ticket, const char *loss);

/* The job's request, which the caller then owns; NULL unless the lender has kept it. */
json_t *lender_take_request(struct lender *lender, const struct ticket *ticket);

void lender_note_held(struct lender *lender, const struct ticket *ticket);
void lender_note_answered(struct lender *lender, const struct ticket *ticket, int64_t used_us);

/* Stopping comes before the link's end, and destroying after it. These accept NULL. */
void lender_stop(struct lender *lender);
void lender_destroy(struct lender *lender);

/* ---- The collector stores what comes back. */

/* For the keeper's thread: once for each connection, and then now and then. */
bool collector_subscribe(struct fleet *fleet, struct error *err);
bool collector_ensure(struct fleet *fleet, struct error *err);

/* ---- The intake runs other daemons' jobs here. */

struct intake *intake_create(struct fleet *fleet, struct error *err);

/* As the collector's; intake_tend is called ten times a second. */
bool intake_subscribe(struct intake *intake, struct error *err);
bool intake_ensure(struct intake *intake, struct error *err);
void intake_tend(struct intake *intake);

/* Takes no more. Accepts NULL, as do the next. */
void intake_close(struct intake *intake);

/* Once the pool has stopped: gives back what did not run. */
void intake_stop(struct intake *intake);
void intake_destroy(struct intake *intake);
