#include "daemon/measure/event_names.h"

#include <ctype.h>
#include <perfmon/pfmlib_perf_event.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/measure/event_errata.h"

/* Bits of the event-select register. The kernel sets the controls itself: user mode, kernel mode,
 * interrupt and enable. */
#define SELECT_CONTROLS 0x530000ULL
#define SELECT_ANY_THREAD (1ULL << 21)

static pthread_mutex_t libpfm_lock = PTHREAD_MUTEX_INITIALIZER;

/* This is libpfm4's only switch for tables of CPUs that it did not detect, and the environment can
 * safely be changed only before there are threads. */
__attribute__((constructor)) static void allow_every_table(void)
{
    setenv("LIBPFM_ENCODE_INACTIVE", "1", 1);
}

static void enter_libpfm(void)
{
    pthread_mutex_lock(&libpfm_lock);
    pfm_initialize(); /* works once; after a failure every other call fails too */
}

struct perf_event_attr event_attr(const struct event_core *core, enum perf_type_id type,
                                  uint64_t config)
{
    struct perf_event_attr attr = {
        .size = sizeof attr, .type = type, .config = config, .exclude_kernel = 1, .exclude_hv = 1};

    if (type == PERF_TYPE_RAW)
        attr.config &= ~SELECT_CONTROLS;
    if (type == PERF_TYPE_RAW && core->hybrid)
        attr.type = core->pmu_type;
    if ((type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE) && core->hybrid)
        attr.config |= (uint64_t)core->pmu_type << PERF_PMU_TYPE_SHIFT;
    return attr;
}

struct encoding {
    int status; /* PFM_SUCCESS, or why not */
    struct perf_event_attr attr;
    int cpu;
    pfm_pmu_info_t table;
    char full_name[2 * MEASUREMENT_KEY_SIZE]; /* may lack its last modifiers */
};

/* Looks in one table, or with NULL in those that libpfm4 detected and any that the name states. */
static struct encoding encode_in(const char *table, const char *name)
{
    struct encoding found = {.table.size = sizeof found.table};
    char *full_name = NULL;
    pfm_perf_encode_arg_t arg = {.attr = &found.attr, .fstr = &full_name, .size = sizeof arg};
    pfm_event_info_t event = {.size = sizeof event};
    char qualified[2 * MEASUREMENT_KEY_SIZE];

    snprintf(qualified, sizeof qualified, "%s%s%s", table ? table : "", table ? "::" : "", name);
    found.status = pfm_get_os_event_encoding(qualified, PFM_PLM3, PFM_OS_PERF_EVENT_EXT, &arg);
    if (found.status == PFM_SUCCESS)
        found.status = pfm_get_event_info(arg.idx, PFM_OS_PERF_EVENT_EXT, &event);
    if (found.status == PFM_SUCCESS)
        found.status = pfm_get_pmu_info(event.pmu, &found.table);
    if (found.status == PFM_SUCCESS)
        snprintf(found.full_name, sizeof found.full_name, "%s", full_name);
    free(full_name);
    found.cpu = arg.cpu;
    return found;
}

static const char *own_table(const struct event_core *core)
{
    return core->family ? core->family->libpfm_table : NULL;
}

static bool describes(const pfm_pmu_info_t *table, const struct event_core *core)
{
    return table->is_present || table->type == PFM_PMU_TYPE_OS_GENERIC ||
           (own_table(core) && strcmp(table->name, own_table(core)) == 0);
}

/* The first table that has the name, the core's own before all others. */
static struct encoding encode_anywhere(const struct event_core *core, const char *name)
{
    if (strstr(name, "::"))
        return encode_in(NULL, name);

    struct encoding best = encode_in(own_table(core), name);
    if (best.status == PFM_ERR_NOTFOUND && own_table(core))
        best = encode_in(NULL, name);
    for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX && best.status != PFM_SUCCESS; id++) {
        pfm_pmu_info_t table = {.size = sizeof table};
        if (pfm_get_pmu_info(id, &table) != PFM_SUCCESS || table.type != PFM_PMU_TYPE_CORE)
            continue;
        const struct encoding other = encode_in(table.name, name);
        if (other.status == PFM_SUCCESS || best.status == PFM_ERR_NOTFOUND)
            best = other;
    }
    return best;
}

/* Why no job may count this, or NULL. */
static const char *objection(const struct encoding *found)
{
    const struct perf_event_attr *const attr = &found->attr;
    const bool of_a_thread = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_RAW ||
                             attr->type == PERF_TYPE_HW_CACHE || attr->type == PERF_TYPE_SOFTWARE;

    if (found->table.type == PFM_PMU_TYPE_UNCORE || !of_a_thread)
        return "it is no event of the job's own core; uncore events and tracepoints would show "
               "other processes";
    if (attr->type == PERF_TYPE_RAW && attr->config & SELECT_ANY_THREAD)
        return "it would count the sibling thread too; leave out the any-thread bit";
    if (!attr->exclude_kernel || attr->exclude_user || attr->exclude_host)
        return "only user mode is counted; leave out the privilege modifiers";
    if (attr->sample_period || attr->precise_ip)
        return "events are counted, never sampled; leave out period, freq and precise";
    if (found->cpu >= 0)
        return "the job's \"cpu\" field chooses the core; leave out the modifier";
    return NULL;
}

/* The others happen in kernel mode or not at all: they would open, and always read 0. */
static bool counts_in_user_mode(uint64_t software_event)
{
    return software_event == PERF_COUNT_SW_CPU_CLOCK ||
           software_event == PERF_COUNT_SW_TASK_CLOCK ||
           software_event == PERF_COUNT_SW_PAGE_FAULTS ||
           software_event == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
           software_event == PERF_COUNT_SW_PAGE_FAULTS_MAJ;
}

static bool in_any_family(const char *name)
{
    for (size_t i = 0; event_family_at(i); i++)
        if (event_family_find(event_family_at(i), name))
            return true;
    return false;
}

static bool of_another_cpu(const struct event_core *core, struct event *out)
{
    out->attr = event_attr(core, PERF_TYPE_RAW, 0);
    snprintf(out->unavailable, sizeof out->unavailable,
             "this name is known only for other CPUs; choose one from GET /v1/events, or give "
             "the raw code as rUUEE (unit mask, event)");
    return true;
}

bool event_names_encode(const struct event_core *core, const char *name, struct event *out,
                        struct error *err)
{
    *out = (struct event){0};
    /* libpfm4 would ignore all after a comma. */
    if (strlen(name) >= sizeof out->key || strchr(name, ','))
        return error_set(err, ERROR_UNSUPPORTED,
                         "counter \"%.80s\" is not one event's name; give each as an item of its "
                         "own",
                         name);
    snprintf(out->key, sizeof out->key, "%s", name);

    const struct table_event *const own =
        core->family ? event_family_find(core->family, name) : NULL;
    if (own) {
        out->attr = event_attr(core, PERF_TYPE_RAW, own->code);
        return true;
    }

    enter_libpfm();
    const struct encoding found = encode_anywhere(core, name);
    pthread_mutex_unlock(&libpfm_lock);
    if (found.status != PFM_SUCCESS && in_any_family(name))
        return of_another_cpu(core, out);
    if (found.status != PFM_SUCCESS)
        return error_set(err, ERROR_UNSUPPORTED,
                         "counter \"%s\" is unknown (%s); GET /v1/events lists the names, and a "
                         "raw code is written as r00c1",
                         name, pfm_strerror(found.status));
    if (objection(&found))
        return error_set(err, ERROR_UNSUPPORTED, "counter \"%s\" is refused: %s", name,
                         objection(&found));
    if (!describes(&found.table, core))
        return of_another_cpu(core, out);

    out->attr = event_attr(core, found.attr.type, found.attr.config);
    out->attr.config1 = found.attr.config1;
    event_errata_apply(found.full_name, out);
    if (found.attr.type == PERF_TYPE_SOFTWARE && !counts_in_user_mode(found.attr.config))
        snprintf(out->unavailable, sizeof out->unavailable,
                 "this event never occurs in user mode, which is all that is counted; the "
                 "validation counters have the context switches");
    return true;
}

static void add_name(json_t *names, const char *name, const char *description)
{
    json_object_set_new(names, name, json_string(description ? description : ""));
}

/* perf's events under their short names, in its own lower case. */
static void add_generic_event(json_t *names, const pfm_event_info_t *event)
{
    char name[MEASUREMENT_KEY_SIZE];

    if (strncmp(event->name, "PERF_COUNT_", strlen("PERF_COUNT_")) == 0)
        return;
    snprintf(name, sizeof name, "%s", event->name);
    for (char *c = name; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    add_name(names, name, event->desc);
}

static void add_core_event(json_t *names, const pfm_event_info_t *event)
{
    bool has_masks = false;

    for (int i = 0; i < event->nattrs; i++) {
        pfm_event_attr_info_t mask = {.size = sizeof mask};
        char name[MEASUREMENT_KEY_SIZE];

        if (pfm_get_event_attr_info(event->idx, i, PFM_OS_PERF_EVENT, &mask) != PFM_SUCCESS ||
            mask.type != PFM_ATTR_UMASK)
            continue;
        snprintf(name, sizeof name, "%s:%s", event->name, mask.name);
        add_name(names, name, mask.desc);
        has_masks = true;
    }
    if (!has_masks)
        add_name(names, event->name, event->desc);
}

static void add_table(json_t *names, const pfm_pmu_info_t *table)
{
    for (int i = table->first_event; i >= 0; i = pfm_get_event_next(i)) {
        pfm_event_info_t event = {.size = sizeof event};

        if (pfm_get_event_info(i, PFM_OS_PERF_EVENT, &event) != PFM_SUCCESS)
            continue;
        if (table->pmu == PFM_PMU_PERF_EVENT)
            add_generic_event(names, &event);
        else
            add_core_event(names, &event);
    }
}

static void add_family(json_t *names, const struct event_family *family)
{
    for (enum validation_counter i = 0; i < VALIDATION_HARDWARE_COUNT; i++)
        if (family->validation[i].name)
            json_object_set_new(names, family->validation[i].name,
                                json_sprintf("validation counter %s", result_validation_name(i)));
    for (const struct table_event *event = family->uops; event->name; event++)
        json_object_set_new(names, event->name, json_sprintf("%s in mode uops", event->key));
}

json_t *event_names_list(const struct event_core *core)
{
    json_t *const names = json_object();

    if (core->family)
        add_family(names, core->family);
    enter_libpfm();
    for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t table = {.size = sizeof table};

        if (pfm_get_pmu_info(id, &table) == PFM_SUCCESS && describes(&table, core) &&
            (table.type == PFM_PMU_TYPE_CORE || id == PFM_PMU_PERF_EVENT))
            add_table(names, &table);
    }
    pthread_mutex_unlock(&libpfm_lock);
    return names;
}
