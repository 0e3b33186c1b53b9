#include "daemon/fleet/directory.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/fleet/protocol.h"
#include "daemon/log.h"
#include "daemon/store/clock.h"
#include "daemon/store/machines.h"

enum { ALIVE_US = 6000000, MOST_EXTENSIONS = 512 };

struct machine {
    char id[HASH_TEXT_SIZE];
    json_t *announcement;
    int64_t heard_us; /* 0 if not since the start */
    bool gone, self;
};

struct directory {
    struct store *store;
    pthread_mutex_t lock;
    size_t count;
    struct machine machines[LIMIT_FLEET_MACHINES];
};

static const char *name_of(const json_t *announcement)
{
    return json_string_value(json_object_get(announcement, "hostname"));
}

static bool is_alive(const struct machine *machine)
{
    return machine->self || (machine->heard_us && !machine->gone &&
                             clock_now_us(CLOCK_MONOTONIC) < machine->heard_us + ALIVE_US);
}

static bool is_well_formed(json_t *announcement)
{
    const char *hostname = NULL, *model = NULL, *version = NULL;
    json_t *clock = NULL, *cpus = NULL, *extensions = NULL, *item = NULL;
    size_t index = 0;
    bool ok = json_unpack(announcement, "{ss ss so so so ss !}", "hostname", &hostname, "cpu_model",
                          &model, "clock", &clock, "cpus", &cpus, "extensions", &extensions,
                          "version", &version) == 0 &&
              target_is_name(hostname) && target_is_name(model) && target_is_name(version) &&
              json_is_array(cpus) && json_array_size(cpus) <= CPU_SETSIZE &&
              json_is_array(extensions) && json_array_size(extensions) <= MOST_EXTENSIONS;
    const char *const clock_name = json_string_value(clock);

    json_array_foreach (cpus, index, item)
        ok = ok && json_is_integer(item) && json_integer_value(item) >= 0 &&
             json_integer_value(item) < CPU_SETSIZE;
    json_array_foreach (extensions, index, item)
        ok = ok && target_is_name(json_string_value(item));
    return ok && (clock_name ? !strcmp(clock_name, result_clock_name(CLOCK_KIND_TSC)) ||
                                   !strcmp(clock_name, result_clock_name(CLOCK_KIND_PMU))
                             : json_is_null(clock));
}

static struct machine *find(struct directory *directory, const char *id)
{
    for (size_t i = 0; i < directory->count; i++)
        if (!strcmp(directory->machines[i].id, id))
            return &directory->machines[i];
    return NULL;
}

/* NULL if there is no room. */
static struct machine *add(struct directory *directory, const char *id, json_t *announcement)
{
    if (directory->count == LIMIT_FLEET_MACHINES)
        return NULL;
    struct machine *const machine = &directory->machines[directory->count++];
    *machine = (struct machine){.announcement = json_incref(announcement)};
    snprintf(machine->id, sizeof machine->id, "%s", id);
    return machine;
}

/* Gives the number of those that stay because they are alive. */
static size_t drop_dead(struct directory *directory, const char *hostname, size_t *dropped)
{
    size_t alive = 0;

    for (size_t i = directory->count; i-- > 0;) {
        struct machine *const machine = &directory->machines[i];

        if (strcmp(name_of(machine->announcement), hostname) != 0)
            continue;
        if (is_alive(machine)) {
            alive++;
            continue;
        }
        store_set_machine(directory->store, machine->id, NULL);
        json_decref(machine->announcement);
        *machine = directory->machines[--directory->count];
        ++*dropped;
    }
    return alive;
}

struct directory *directory_create(struct store *store, const char *own_id, json_t *self,
                                   struct error *err)
{
    json_t *const stored = store ? store_read_machines(store, err) : NULL;
    const char *id = NULL;
    json_t *announcement = NULL;

    if (store && !stored)
        return NULL;
    struct directory *const directory = calloc(1, sizeof *directory);
    if (directory) {
        directory->store = store;
        pthread_mutex_init(&directory->lock, NULL);
        add(directory, own_id, self)->self = true;
        json_object_foreach (stored, id, announcement)
            if (is_well_formed(announcement) && !find(directory, id))
                add(directory, id, announcement);
    } else {
        error_out_of_memory(err);
    }
    json_decref(stored);
    return directory;
}

void directory_destroy(struct directory *directory)
{
    for (size_t i = 0; directory && i < directory->count; i++)
        json_decref(directory->machines[i].announcement);
    free(directory);
}

/* A machine that comes back with a new database takes the place of its old self. */
static struct machine *welcome(struct directory *directory, const char *id, json_t *announcement)
{
    if (drop_dead(directory, name_of(announcement), &(size_t){0}))
        LOG("several daemons are called %s, and jobs for that host go to any of them; tell them "
            "apart with --hostname",
            name_of(announcement));
    return add(directory, id, announcement);
}

bool directory_note(struct directory *directory, const char *id, json_t *announcement,
                    struct error *err)
{
    if (!protocol_is_daemon_id(id) || !is_well_formed(announcement))
        return error_set(err, ERROR_INVALID, "it is malformed");

    pthread_mutex_lock(&directory->lock);
    struct machine *const known = find(directory, id);
    struct machine *const machine = known ? known : welcome(directory, id, announcement);
    if (machine && !machine->self) {
        if (!known || !json_equal(known->announcement, announcement))
            store_set_machine(directory->store, id, announcement);
        json_decref(machine->announcement);
        machine->announcement = json_incref(announcement);
        machine->heard_us = clock_now_us(CLOCK_MONOTONIC);
        machine->gone = false;
    }
    pthread_mutex_unlock(&directory->lock);
    return machine ||
           error_set(err, ERROR_TOO_LARGE, "a fleet has at most %d machines", LIMIT_FLEET_MACHINES);
}

bool directory_note_alive(struct directory *directory, const char *id, bool alive)
{
    pthread_mutex_lock(&directory->lock);
    struct machine *const machine = find(directory, id);
    if (machine) {
        machine->heard_us = clock_now_us(CLOCK_MONOTONIC);
        machine->gone = !alive;
    }
    pthread_mutex_unlock(&directory->lock);
    return machine != NULL;
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(name_of(((const struct machine *)a)->announcement),
                      name_of(((const struct machine *)b)->announcement));
}

static json_t *describe(const struct machine *machine)
{
    const int64_t age_us = machine->self ? 0 : clock_now_us(CLOCK_MONOTONIC) - machine->heard_us;
    json_t *const json = json_copy(machine->announcement);

    if (!json_object_update_new(json, json_pack("{sb sb so?}", "alive", is_alive(machine), "self",
                                                machine->self, "last_seen",
                                                machine->self || machine->heard_us
                                                    ? json_integer(age_us / US_PER_SECOND)
                                                    : NULL)))
        return json;
    json_decref(json);
    return NULL;
}

json_t *directory_list(struct directory *directory)
{
    json_t *const list = json_array();
    bool ok = true;

    pthread_mutex_lock(&directory->lock);
    qsort(directory->machines, directory->count, sizeof *directory->machines, by_name);
    for (size_t i = 0; ok && i < directory->count; i++)
        ok = !json_array_append_new(list, describe(&directory->machines[i]));
    pthread_mutex_unlock(&directory->lock);
    if (ok)
        return list;
    json_decref(list);
    return NULL;
}

size_t directory_count_workers(struct directory *directory, const char *target)
{
    size_t workers = 0;

    pthread_mutex_lock(&directory->lock);
    for (size_t i = 0; i < directory->count; i++) {
        const struct machine *const machine = &directory->machines[i];

        if (is_alive(machine) && target_includes(target, machine->announcement))
            workers += json_array_size(json_object_get(machine->announcement, "cpus"));
    }
    pthread_mutex_unlock(&directory->lock);
    return workers;
}

bool directory_forget(struct directory *directory, const char *hostname, struct error *err)
{
    size_t dropped = 0;

    pthread_mutex_lock(&directory->lock);
    const size_t alive = drop_dead(directory, hostname, &dropped);
    pthread_mutex_unlock(&directory->lock);
    if (dropped)
        return true;
    return alive ? error_set(err, ERROR_CONFLICT, "%s is alive; stop its daemon first", hostname)
                 : error_set(err, ERROR_NOT_FOUND, "there is no host %s", hostname);
}
