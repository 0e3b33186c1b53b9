#include "daemon/measure/events.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/measure/event_names.h"
#include "daemon/measure/event_probe.h"
#include "proto/macros.h"

enum { CACHE_CAPACITY = 2048 };

/* Names that jobs have used: opening an event interrupts the core that it is for. */
struct cache {
    pthread_mutex_t lock;
    void *tree; /* of struct event, by key */
    size_t count;
};

struct events {
    int32_t cpu;
    struct event_core core;
    struct event cycles; /* if it is unavailable, so is every hardware event */
    struct event validation[VALIDATION_HARDWARE_COUNT];
    struct event uops[EVENTS_MAX_UOPS];
    size_t uops_count;
    uint32_t group_limit;
    bool generic_only; /* the CPU's own events open, but count nothing */
    /* While any event is open, the kernel need not set up the PMU again for each job. */
    int held_fd;
    struct cache *cache;
};

static void set_reason(struct event *event, const char *reason)
{
    snprintf(event->unavailable, sizeof event->unavailable, "%s", reason);
}

/* Opens the event to see whether it can be counted. Returns the errno of a refusal, or 0. */
static int try_open(const struct events *events, struct event *event)
{
    const int fd = event_probe_open(&event->attr, events->cpu);
    const int error = fd < 0 ? errno : 0;

    if (fd < 0)
        event_probe_explain(error, event_probe_paranoia(), event->unavailable);
    else
        close(fd);
    return error;
}

/* As try_open, but the reasons that hold for the whole core come first. */
static int check(const struct events *events, struct event *event)
{
    const uint32_t type = event->attr.type;
    const bool generic = type == PERF_TYPE_HARDWARE || type == PERF_TYPE_SOFTWARE;

    if (type != PERF_TYPE_SOFTWARE && events->cycles.unavailable[0])
        set_reason(event, events->cycles.unavailable);
    else if (!generic && events->generic_only)
        set_reason(event, "the hypervisor counts only the basic events; give the guest a full PMU");
    return event->unavailable[0] ? 0 : try_open(events, event);
}

static struct event make_event(const struct events *events, const char *key, enum perf_type_id type,
                               uint64_t config)
{
    struct event event = {.attr = event_attr(&events->core, type, config)};

    snprintf(event.key, sizeof event.key, "%s", key);
    return event;
}

static void probe_cycles(struct events *events)
{
    struct event *const cycles = &events->cycles;

    *cycles = make_event(events, "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
    const int error = try_open(events, cycles);
    if (error && (!events->core.pmu_name || error == ENOENT))
        set_reason(cycles, EVENT_PROBE_NO_PMU);
    else if (!error && !event_probe_advances(&cycles->attr, events->cpu))
        set_reason(cycles, EVENT_PROBE_NO_PMU " that counts: cycles open, but do not advance");
    else if (!error)
        events->held_fd = event_probe_open(&cycles->attr, events->cpu);
}

static void check_advance(const struct events *events, struct event *event)
{
    if (!event->unavailable[0] && !event_probe_advances(&event->attr, events->cpu))
        set_reason(event, "the event opens, but does not advance");
}

static void probe_group_limit(struct events *events)
{
    /* Many of Intel's events count only on the first four counters. A kernel that does not know the
     * model does not know which, but hands the counters out in order. */
    enum { UNIVERSAL_COUNTERS = 4 };
    const struct perf_event_attr branches =
        event_attr(&events->core, PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS);

    events->group_limit =
        events->cycles.unavailable[0]
            ? EVENTS_MAX_GROUP
            : event_probe_group_limit(&events->cycles.attr, &branches, events->cpu);
    if (events->core.unknown_model)
        events->group_limit = MIN_OF(events->group_limit, UNIVERSAL_COUNTERS);
}

static void probe_uops(struct events *events)
{
    if (!events->core.family)
        return;
    for (const struct table_event *row = events->core.family->uops; row->name; row++) {
        struct event *const event = &events->uops[events->uops_count++];

        *event = make_event(events, row->key, PERF_TYPE_RAW, row->code);
        if (event == events->uops && !events->cycles.unavailable[0])
            events->generic_only = !event_probe_advances(&event->attr, events->cpu);
        check(events, event);
    }
    check_advance(events, &events->uops[1]); /* in every table, one that any loop advances */
}

static struct event validation_event(const struct events *events, enum validation_counter counter)
{
#define MISSES(cache, operation)                                                                   \
    (PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 |                       \
     PERF_COUNT_HW_CACHE_RESULT_MISS << 16)
    static const struct {
        enum perf_type_id type;
        uint64_t config;
    } generic[VALIDATION_HARDWARE_COUNT] = {
        [VALIDATION_INSTRUCTIONS] = {PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
        [VALIDATION_L1D_LOAD_MISSES] = {PERF_TYPE_HW_CACHE, MISSES(L1D, READ)},
        [VALIDATION_L1D_STORE_MISSES] = {PERF_TYPE_HW_CACHE, MISSES(L1D, WRITE)},
        [VALIDATION_L1I_LOAD_MISSES] = {PERF_TYPE_HW_CACHE, MISSES(L1I, READ)},
        [VALIDATION_DTLB_LOAD_MISSES] = {PERF_TYPE_HW_CACHE, MISSES(DTLB, READ)},
        [VALIDATION_DTLB_STORE_MISSES] = {PERF_TYPE_HW_CACHE, MISSES(DTLB, WRITE)},
        [VALIDATION_ITLB_LOAD_MISSES] = {PERF_TYPE_HW_CACHE, MISSES(ITLB, READ)},
        [VALIDATION_BRANCH_MISSES] = {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
    };
    const char *const key = result_validation_name(counter);

    if (!events->core.family || generic[counter].type == PERF_TYPE_HARDWARE)
        return make_event(events, key, generic[counter].type, generic[counter].config);

    const struct table_event *const row = &events->core.family->validation[counter];
    struct event event = make_event(events, key, PERF_TYPE_RAW, row->code);
    if (!row->name)
        set_reason(&event, "this CPU has no event for it");
    return event;
}

/* Runs on the core itself, since CPUID and counting tell only of the core they run on. */
static void *probe_core(void *argument)
{
    struct events *const events = argument;

    events->core = event_core_describe(EVENT_CORE_DEVICES, events->cpu, event_core_identity());
    probe_cycles(events);
    probe_group_limit(events);
    probe_uops(events);
    for (enum validation_counter i = 0; i < VALIDATION_HARDWARE_COUNT; i++) {
        events->validation[i] = validation_event(events, i);
        check(events, &events->validation[i]);
    }
    check_advance(events, &events->validation[VALIDATION_INSTRUCTIONS]);
    return NULL;
}

/* Returns an errno, or 0. */
static int probe_in_pinned_thread(struct events *events)
{
    pthread_attr_t attributes;
    pthread_t thread;
    cpu_set_t core;

    CPU_ZERO(&core);
    CPU_SET((size_t)events->cpu, &core);
    pthread_attr_init(&attributes);
    int error = pthread_attr_setaffinity_np(&attributes, sizeof core, &core);
    if (!error)
        error = pthread_create(&thread, &attributes, probe_core, events);
    if (!error)
        error = pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

struct events *events_create(int32_t cpu, struct error *err)
{
    struct events *const events = malloc(sizeof *events);
    struct cache *const cache = malloc(sizeof *cache);

    if (!events || !cache) {
        free(events);
        free(cache);
        error_out_of_memory(err);
        return NULL;
    }
    *cache = (struct cache){.lock = PTHREAD_MUTEX_INITIALIZER};
    *events = (struct events){.cpu = cpu, .held_fd = -1, .cache = cache};

    const int error = probe_in_pinned_thread(events);
    if (error) {
        error_set(err, ERROR_INTERNAL, "cannot run on CPU %d: %s", cpu, strerror(error));
        events_destroy(events);
        return NULL;
    }
    return events;
}

void events_destroy(struct events *events)
{
    if (!events)
        return;
    if (events->held_fd >= 0)
        close(events->held_fd);
    tdestroy(events->cache->tree, free);
    free(events->cache);
    free(events);
}

const struct event *events_cycles(const struct events *events)
{
    return &events->cycles;
}

uint32_t events_group_limit(const struct events *events)
{
    return events->group_limit;
}

const struct event *events_validation(const struct events *events, enum validation_counter counter)
{
    return &events->validation[counter];
}

static bool resolve_afresh(const struct events *events, const char *name, struct event *out,
                           struct error *err)
{
    if (!event_names_encode(&events->core, name, out, err))
        return false;
    errno = check(events, out);
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) /* says nothing of the event */
        return error_system(err, "open a counter");
    return true;
}

/* An event begins with its key, so a name compares as one. */
static int compare_keys(const void *a, const void *b)
{
    _Static_assert(offsetof(struct event, key) == 0, "the key comes first");
    return strcmp(a, b);
}

static bool cache_find(struct cache *cache, const char *name, struct event *out)
{
    pthread_mutex_lock(&cache->lock);
    struct event *const *const found = tfind(name, &cache->tree, compare_keys);
    if (found)
        *out = **found;
    pthread_mutex_unlock(&cache->lock);
    return found != NULL;
}

static void cache_add(struct cache *cache, const struct event *event)
{
    struct event *const copy = malloc(sizeof *copy);

    if (!copy)
        return;
    *copy = *event;
    pthread_mutex_lock(&cache->lock);
    if (cache->count++ == CACHE_CAPACITY) {
        tdestroy(cache->tree, free);
        cache->tree = NULL;
        cache->count = 1;
    }
    struct event *const *const stored = tsearch(copy, &cache->tree, compare_keys);
    if (!stored || *stored != copy)
        free(copy);
    pthread_mutex_unlock(&cache->lock);
}

bool events_resolve(const struct events *events, const char *name, struct event *out,
                    struct error *err)
{
    if (cache_find(events->cache, name, out))
        return true;
    if (!resolve_afresh(events, name, out, err))
        return false;
    cache_add(events->cache, out);
    return true;
}

/* What to add to a reason that is too often repeated to carry its cure. */
static const char *cure_for(const char *reason)
{
    return strncmp(reason, EVENT_PROBE_NO_PMU, strlen(EVENT_PROBE_NO_PMU)) == 0
               ? "; use bare metal, or a virtual machine whose host passes the PMU through"
               : "";
}

bool events_uops(const struct events *events, struct event out[EVENTS_MAX_UOPS], size_t *count,
                 struct error *err)
{
    const char *const reason = (events->uops_count ? events->uops : &events->cycles)->unavailable;

    if (reason[0])
        return error_set(err, ERROR_UNSUPPORTED, "mode uops needs hardware counters, but %s%s",
                         reason, cure_for(reason));
    if (!events->uops_count)
        return error_set(
            err, ERROR_UNSUPPORTED,
            "mode uops has no table of events for this CPU; name them in \"counters\"");
    memcpy(out, events->uops, events->uops_count * sizeof *out);
    *count = events->uops_count;
    return true;
}

static json_t *list_items(const struct events *events)
{
    json_t *const names = event_names_list(&events->core);
    json_t *const items = names ? json_array() : NULL;
    json_t *description;
    const char *name;

    json_object_foreach (names, name, description) {
        struct event event;
        struct error refusal;

        if (resolve_afresh(events, name, &event, &refusal) && !event.unavailable[0])
            json_array_append_new(
                items, json_pack("{ss sO ss}", "name", name, "description", description, "kind",
                                 event.attr.type == PERF_TYPE_SOFTWARE ? "software" : "hardware"));
    }
    json_decref(names);
    return items;
}

json_t *events_list(const struct events *events)
{
    const char *const reason = events->cycles.unavailable;
    const char *const pmu = events->core.family ? events->core.family->name : "generic";
    json_t *const uops = json_array();

    for (size_t i = 0; i < events->uops_count; i++)
        if (!events->uops[i].unavailable[0])
            json_array_append_new(uops, json_string(events->uops[i].key));
    return json_pack("{ss? so? so so}", "pmu", reason[0] ? NULL : pmu, "reason",
                     reason[0] ? json_sprintf("%s%s", reason, cure_for(reason)) : NULL, "items",
                     list_items(events), "uops", uops);
}
