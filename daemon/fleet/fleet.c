/* The fleet's life, and the thread that keeps the connection and announces the daemon. */
#include "daemon/fleet/internal.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-id128.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/measure/isa.h"
#include "daemon/store/clock.h"
#include "daemon/store/text.h"

enum {
    TICK_US = 100000,
    RETRY_US = 500000,
    BEAT_US = 2000000,
    ENSURE_US = 5000000,
    /* At the start: for the first connection, and then for the others to answer. */
    FIRST_TRY_US = 1000000,
    ANSWERS_US = 2 * TICK_US,
    REFUSAL_INTERVAL_US = 1000000,
};

void fleet_refuse(struct fleet *fleet, const char *what, const struct error *why)
{
    const int64_t now_us = clock_now_us(CLOCK_MONOTONIC);

    if (now_us < fleet->refused_us + REFUSAL_INTERVAL_US)
        return;
    fleet->refused_us = now_us;
    LOG_FAILURE("NATS: dropped %s: %s", what, why->message);
}

/* Subjects are VERB.ID. "join" and "here" hold an announcement, and "join" and "who" ask for those
 * of others; "beat" and "gone" are empty. */
static void say(struct fleet *fleet, const char *verb, const char *id, const json_t *body)
{
    char *const text = json_dumps(body, TEXT_EXACT);
    char subject[SUBJECT_SIZE];

    snprintf(subject, sizeof subject, SUBJECT_HOSTS "%s.%s", verb, id);
    link_publish(fleet->link, subject, text ? text : "");
    free(text);
}

static void hear(void *context, natsMsg *message)
{
    struct fleet *const fleet = context;
    char verb[8], id[HASH_TEXT_SIZE + 1];
    struct error err;

    if (sscanf(natsMsg_GetSubject(message), SUBJECT_HOSTS "%7[a-z].%33s", verb, id) != 2)
        return;
    if (!strcmp(id, fleet->id)) {
        if (!strcmp(verb, "who"))
            fleet->asked = true;
    } else if (!strcmp(verb, "beat")) {
        if (!directory_note_alive(fleet->directory, id, true) && protocol_is_daemon_id(id))
            say(fleet, "who", id, NULL);
    } else if (!strcmp(verb, "gone")) {
        directory_note_alive(fleet->directory, id, false);
    } else if (!strcmp(verb, "join") || !strcmp(verb, "here")) {
        json_t *const announcement =
            json_loadb(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message), 0, NULL);

        if (!directory_note(fleet->directory, id, announcement, &err))
            fleet_refuse(fleet, "an announcement", &err);
        else if (!strcmp(verb, "join"))
            fleet->asked = true;
        json_decref(announcement);
    }
}

static bool ensure(struct fleet *fleet, struct error *err)
{
    return link_ensure_streams(fleet->link, err) && collector_ensure(fleet, err) &&
           (!fleet->intake || intake_ensure(fleet->intake, err));
}

static bool join(struct fleet *fleet, struct error *err)
{
    if (!link_open(fleet->link, err) || !ensure(fleet, err))
        return false;
    link_begin_session(fleet->link);
    if (!link_subscribe(fleet->link, SUBJECT_HOSTS "*.*", hear, fleet, err) ||
        !collector_subscribe(fleet, err) ||
        (fleet->intake && !intake_subscribe(fleet->intake, err)))
        return false;
    pool_make_news(fleet->pool);
    say(fleet, "join", fleet->id, fleet->self);
    return true;
}

static void note_trouble(struct fleet *fleet, const struct error *trouble)
{
    pthread_mutex_lock(&fleet->lock);
    const bool changed = strcmp(fleet->trouble.message, trouble->message) != 0;
    fleet->trouble = *trouble;
    pthread_mutex_unlock(&fleet->lock);
    if (changed && trouble->code)
        LOG_FAILURE("NATS at %s: %s; trying again", fleet->url, trouble->message);
    else if (changed)
        LOG("joined the fleet at %s as %s", fleet->url, fleet_text(fleet->self, "hostname"));
    if (changed)
        sem_post(&fleet->first_try);
}

static bool await(sem_t *event, int64_t patience_us)
{
    const struct timespec due = clock_timespec(clock_now_us(CLOCK_MONOTONIC) + patience_us);

    return sem_clockwait(event, CLOCK_MONOTONIC, &due) == 0;
}

/* True if the daemon stops; false if the connection has failed. */
static bool serve(struct fleet *fleet, struct error *err)
{
    int64_t beaten_us = clock_now_us(CLOCK_MONOTONIC), ensured_us = beaten_us;

    do {
        const int64_t now_us = clock_now_us(CLOCK_MONOTONIC);

        if (!link_check(fleet->link, err))
            return false;
        if (atomic_exchange(&fleet->asked, false))
            say(fleet, "here", fleet->id, fleet->self);
        if (now_us >= beaten_us + BEAT_US) {
            beaten_us = now_us;
            say(fleet, "beat", fleet->id, NULL);
        }
        if (fleet->intake)
            intake_tend(fleet->intake);
        if (now_us >= ensured_us + ENSURE_US) {
            ensured_us = now_us;
            if (!ensure(fleet, err))
                return false;
        }
    } while (!await(&fleet->stop, TICK_US));
    return true;
}

static void *keep(void *context)
{
    struct fleet *const fleet = context;
    struct error err;

    do {
        if (join(fleet, &err)) {
            note_trouble(fleet, &(struct error){0});
            if (serve(fleet, &err))
                break;
        }
        link_close(fleet->link);
        note_trouble(fleet, &err);
    } while (!await(&fleet->stop, RETRY_US));
    return NULL;
}

/* The same after a restart, so that results find their way, and another for each database. */
static bool make_id(struct fleet *fleet)
{
    sd_id128_t machine = SD_ID128_NULL;
    char *text = NULL;

    sd_id128_get_machine(&machine);
    const int size = asprintf(&text, SD_ID128_FORMAT_STR " %s %s", SD_ID128_FORMAT_VAL(machine),
                              fleet_text(fleet->self, "hostname"), store_path(fleet->store));
    if (size < 0)
        return false;
    hex_hash(text, (size_t)size, fleet->id);
    free(text);
    return true;
}

static bool start_threads(struct fleet *fleet, const struct fleet_settings *settings,
                          struct error *err)
{
    fleet->url = settings->url;
    error_set(&fleet->trouble, ERROR_BUSY, "it has not answered yet");
    fleet->link = link_create(settings, fleet_text(fleet->self, "hostname"), err);
    if (!fleet->link || !(fleet->lender = lender_start(fleet, err)) ||
        (fleet_count_cpus(fleet->self) && !(fleet->intake = intake_create(fleet, err))))
        return false;
    errno = pthread_create(&fleet->keeper, NULL, keep, fleet);
    if (errno)
        return error_system(err, "start a thread");
    fleet->has_keeper = true;
    pthread_setname_np(fleet->keeper, "fleet");
    return true;
}

static bool start_keeper(struct fleet *fleet, const struct fleet_settings *settings,
                         struct error *err)
{
    const int policy = sched_getscheduler(0);
    struct sched_param priority = {0};

    /* Our threads and those of libnats inherit this policy. They then preempt neither each other
     * for every message, nor a lane that is about to feed a worker. */
    sched_getparam(0, &priority);
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    const bool ok = start_threads(fleet, settings, err);
    sched_setscheduler(0, policy, &priority);
    /* Else the first job could be refused for a machine that exists. */
    if (ok && await(&fleet->first_try, FIRST_TRY_US) && link_session(fleet->link))
        usleep(ANSWERS_US);
    return ok;
}

struct fleet *fleet_start(const struct fleet_settings *settings, struct store *store,
                          struct pool *pool, struct error *err)
{
    struct fleet *const fleet = malloc(sizeof *fleet);

    error_out_of_memory(err); /* unless a step says otherwise */
    if (!fleet)
        return NULL;
    *fleet = (struct fleet){.store = store,
                            .pool = pool,
                            .self = pool_introduce(pool),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .host_ids = json_array()};
    sem_init(&fleet->stop, 0, 0);
    sem_init(&fleet->first_try, 0, 0);
    if (!json_object_set_new(fleet->self, "extensions", isa_list_extensions()) && make_id(fleet))
        fleet->directory =
            directory_create(settings->url ? store : NULL, fleet->id, fleet->self, err);
    if (fleet->directory && (!settings->url || start_keeper(fleet, settings, err)))
        return fleet;
    fleet_stop(fleet);
    return NULL;
}

void fleet_leave(struct fleet *fleet)
{
    if (fleet)
        intake_close(fleet->intake);
}

void fleet_stop(struct fleet *fleet)
{
    if (!fleet)
        return;
    lender_stop(fleet->lender);
    if (fleet->has_keeper) {
        sem_post(&fleet->stop);
        pthread_join(fleet->keeper, NULL);
        intake_stop(fleet->intake);
        say(fleet, "gone", fleet->id, NULL);
    }
    link_destroy(fleet->link);
    intake_destroy(fleet->intake);
    lender_destroy(fleet->lender);
    directory_destroy(fleet->directory);
    json_decref(fleet->host_ids);
    json_decref(fleet->self);
    free(fleet);
}

json_t *fleet_describe(struct fleet *fleet)
{
    pthread_mutex_lock(&fleet->lock);
    const struct error trouble = fleet->trouble;
    pthread_mutex_unlock(&fleet->lock);
    return json_pack("{so so}", "items", directory_list(fleet->directory), "broker",
                     fleet->url
                         ? json_pack("{ss sb ss*}", "url", fleet->url, "connected", !trouble.code,
                                     "detail", trouble.code ? trouble.message : NULL)
                         : json_null());
}

bool fleet_forget(struct fleet *fleet, const char *hostname, struct error *err)
{
    return directory_forget(fleet->directory, hostname, err);
}

struct fleet_health fleet_health(struct fleet *fleet)
{
    json_t *const machines = directory_list(fleet->directory);
    struct fleet_health health = {.joined = fleet->link != NULL,
                                  .connected = fleet->link && link_session(fleet->link),
                                  .machines = json_array_size(machines)};

    for (size_t i = 0; i < health.machines; i++)
        health.alive += json_is_true(json_object_get(json_array_get(machines, i), "alive"));
    json_decref(machines);
    return health;
}
