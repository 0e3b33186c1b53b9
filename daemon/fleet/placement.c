#include "daemon/fleet/placement.h"

#include <string.h>

#include "daemon/fleet/internal.h"

#define HOSTNAME "hostname"
#define MODEL "cpu_model"

void placer_free(struct placer *placer)
{
    json_decref(placer->machines);
    placer->machines = NULL;
}

static json_t *machines_of(struct placer *placer)
{
    if (!placer->machines) {
        placer->machines = directory_list(placer->fleet->directory);
        for (size_t i = json_array_size(placer->machines); i-- > 0;)
            if (!fleet_count_cpus(json_array_get(placer->machines, i)))
                json_array_remove(placer->machines, i);
    }
    return placer->machines;
}

static bool is_alive(const json_t *machine)
{
    return json_is_true(json_object_get(machine, "alive"));
}

/* Ends err's message with the machines, and says that it is about "on". */
static bool list_machines(struct placer *placer, struct error *err)
{
    const size_t room =
        sizeof err->message -
        sizeof "on: , ( , down); the machines that measure are ; GET /v1/hosts lists 250 more";
    const json_t *machine = NULL;
    size_t index = 0;

    if (!json_array_size(machines_of(placer)))
        error_set(err, ERROR_INVALID, "%s; %s", err->message,
                  placer->fleet->link
                      ? "none with workers has joined the fleet; see GET /v1/hosts"
                      : "this daemon has no workers (--cpus none) and is in no fleet (--nats)");
    json_array_foreach (machines_of(placer), index, machine) {
        const char *const name = fleet_text(machine, HOSTNAME);
        const char *const model = fleet_text(machine, MODEL);

        if (strlen(err->message) + strlen(name) + strlen(model) > room) {
            error_set(err, ERROR_INVALID, "%s; GET /v1/hosts lists %zu more", err->message,
                      json_array_size(placer->machines) - index);
            break;
        }
        error_set(err, ERROR_INVALID, "%s%s%s (%s%s)", err->message,
                  index ? ", " : "; the machines that measure are ", name, model,
                  is_alive(machine) ? "" : ", down");
    }
    return error_locate(err, "/on");
}

/* The value of key that the text means: the very same, else in any case, else, if in_part, the only
 * one that holds it. */
static const char *find_name(struct placer *placer, const char *key, const char *text, bool in_part,
                             struct error *err)
{
    const char *alike = NULL, *holder = NULL;
    const json_t *machine = NULL;
    size_t index = 0;
    bool several = false;

    json_array_foreach (machines_of(placer), index, machine) {
        const char *const name = fleet_text(machine, key);

        if (!strcmp(name, text))
            return name;
        if (!strcasecmp(name, text))
            alike = name;
        if (in_part && strcasestr(name, text)) {
            several |= holder && strcmp(holder, name) != 0;
            holder = name;
        }
    }
    if (alike || (holder && !several))
        return alike ? alike : holder;
    error_set(err, ERROR_INVALID,
              several ? "several CPU models match \"%s\"" : "no machine matches \"%s\"", text);
    list_machines(placer, err);
    return NULL;
}

static bool has_cpu(const json_t *machine, int32_t cpu)
{
    const json_t *item = NULL;
    size_t index = 0;

    json_array_foreach (json_object_get(machine, "cpus"), index, item)
        if (json_integer_value(item) == cpu)
            return true;
    return false;
}

static bool check_cpu(struct placer *placer, const char *target, int32_t cpu, struct error *err)
{
    const json_t *machine = NULL;
    size_t index = 0;

    if (!target)
        return pool_check_cpu(placer->fleet->pool, cpu, err);
    json_array_foreach (cpu == JOB_ANY_CPU ? NULL : machines_of(placer), index, machine)
        if (target_includes(target, machine) && !has_cpu(machine, cpu))
            return error_invalid(err, "/cpu",
                                 "cpu: %d is not a worker of %s; leave cpu out, or give one that "
                                 "GET /v1/hosts lists",
                                 cpu, fleet_text(machine, HOSTNAME));
    return true;
}

/* What only this daemon can mean needs no server. */
static bool add_target(struct placer *placer, const char *prefix, const char *name, int32_t cpu,
                       struct placement *out, struct error *err)
{
    const struct fleet *const fleet = placer->fleet;
    const char *target = NULL;
    char text[TARGET_SIZE];

    snprintf(text, sizeof text, "%s%s", prefix, name);
    const bool own = target_name(text, TARGET_HOST) && fleet_count_cpus(fleet->self) &&
                     target_includes(text, fleet->self);
    if (fleet->link && !own && !(target = pool_target(fleet->pool, text, err)))
        return false;
    for (size_t i = 0; i < out->count; i++)
        if (out->targets[i] == target)
            return true;
    out->targets[out->count++] = target;
    return check_cpu(placer, target, cpu, err);
}

bool placer_place(struct placer *placer, const struct job *job, struct placement *out,
                  struct error *err)
{
    const json_t *machine = NULL;
    size_t index = 0;

    out->count = 0;
    if (job->on.kind == ON_DEFAULT && fleet_count_cpus(placer->fleet->self)) {
        out->targets[out->count++] = NULL;
        return check_cpu(placer, NULL, job->cpu, err);
    }
    if (job->on.kind == ON_HOST || job->on.kind == ON_CPU) {
        const bool by_cpu = job->on.kind == ON_CPU;
        const char *const name =
            find_name(placer, by_cpu ? MODEL : HOSTNAME, job->on.name, by_cpu, err);

        return name &&
               add_target(placer, by_cpu ? TARGET_CPU : TARGET_HOST, name, job->cpu, out, err);
    }
    if (!json_array_size(machines_of(placer))) {
        error_set(err, ERROR_INVALID, "no machine can run the job");
        return list_machines(placer, err);
    }
    if (job->on.kind == ON_DEFAULT)
        return add_target(placer, TARGET_ANY, "", job->cpu, out, err);
    json_array_foreach (placer->machines, index, machine)
        if (!add_target(placer, TARGET_CPU, fleet_text(machine, MODEL), job->cpu, out, err))
            return false;
    return true;
}

bool placer_place_by_model(struct placer *placer, const struct job *job, struct placement *out,
                           struct error *err)
{
    struct job each = *job;

    if (job->on.kind != ON_DEFAULT || fleet_count_cpus(placer->fleet->self))
        return placer_place(placer, job, out, err);
    each.on.kind = ON_EACH_CPU;
    if (!placer_place(placer, &each, out, err))
        return false;
    error_set(err, ERROR_INVALID,
              "a sweep is of one CPU model; name one, or give {\"each\": \"cpu\"}");
    return out->count == 1 || list_machines(placer, err);
}

json_t *placer_wish_like(struct placer *placer, const json_t *host)
{
    const json_t *machine = NULL;
    size_t index = 0;
    bool has_model = false;

    json_array_foreach (machines_of(placer), index, machine) {
        if (!json_equal(json_object_get(machine, MODEL), json_object_get(host, MODEL)))
            continue;
        has_model = true;
        if (is_alive(machine) &&
            json_equal(json_object_get(machine, HOSTNAME), json_object_get(host, HOSTNAME)))
            return json_pack("{ss}", "host", fleet_text(machine, HOSTNAME));
    }
    return has_model ? json_pack("{ss}", "cpu", fleet_text(host, MODEL)) : NULL;
}

/* A pair of a CPU model that the fleet lacks goes anywhere, and is found not comparable there. */
bool placer_place_pairs(struct placer *placer, struct comparison *comparison, struct error *err)
{
    struct placement placement = {0};
    bool ok = true;

    for (uint32_t i = 0; ok && i < comparison->waiting; i++) {
        json_t *const wish = placer_wish_like(placer, comparison->orders[i].host);
        struct job job = {.cpu = JOB_ANY_CPU};

        ok = (!wish || target_read_wish(wish, &job.on, err)) &&
             placer_place(placer, &job, &placement, err);
        comparison->orders[i].target = ok ? placement.targets[0] : NULL;
        json_decref(wish);
    }
    return ok;
}

json_t *placer_extensions(struct placer *placer, const char *target)
{
    json_t *common = NULL;
    const json_t *machine = NULL;
    size_t index = 0;

    json_array_foreach (machines_of(placer), index, machine) {
        const json_t *name = NULL;
        size_t at = 0;

        if (!target_includes(target, machine))
            continue;
        json_t *const kept = json_object();
        json_array_foreach (json_object_get(machine, "extensions"), at, name)
            if (!common || json_object_get(common, json_string_value(name)))
                json_object_set_new(kept, json_string_value(name), json_true());
        json_decref(common);
        common = kept;
    }
    return common;
}
