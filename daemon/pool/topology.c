#include "daemon/pool/topology.h"

#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct planner {
    hwloc_topology_t machine;
    hwloc_bitmap_t usable, candidates, workers, scratch;
};

static const char *core_type(const struct planner *planner, int cpu)
{
    struct hwloc_info_s *infos = NULL;
    unsigned count = 0;

    hwloc_bitmap_only(planner->scratch, (unsigned)cpu);
    const int kind = hwloc_cpukinds_get_by_cpuset(planner->machine, planner->scratch, 0);
    if (kind >= 0)
        hwloc_cpukinds_get_info(planner->machine, (unsigned)kind, NULL, NULL, &count, &infos, 0);
    for (unsigned i = 0; i < count; i++)
        if (!strcmp(infos[i].name, "CoreType"))
            return infos[i].value;
    return "";
}

/* Kinds also differ by top frequency alone, so cores are compared by type and not by kind. */
static const char *strongest_type(const struct planner *planner)
{
    for (int kind = hwloc_cpukinds_get_nr(planner->machine, 0) - 1; kind >= 0; kind--) {
        hwloc_cpukinds_get_info(planner->machine, (unsigned)kind, planner->scratch, NULL, NULL,
                                NULL, 0);
        hwloc_bitmap_and(planner->scratch, planner->scratch, planner->candidates);
        if (!hwloc_bitmap_iszero(planner->scratch))
            return core_type(planner, hwloc_bitmap_first(planner->scratch));
    }
    return "";
}

/* The CPU and its sibling threads. */
static hwloc_const_cpuset_t core_of(const struct planner *planner, int cpu)
{
    hwloc_obj_t thread = hwloc_get_pu_obj_by_os_index(planner->machine, (unsigned)cpu);
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(planner->machine, HWLOC_OBJ_CORE, thread);

    return (core ? core : thread)->cpuset;
}

static void choose_workers(const struct planner *planner, const char *isolated_list)
{
    hwloc_bitmap_t candidates = planner->candidates;

    hwloc_bitmap_list_sscanf(candidates, isolated_list);
    hwloc_bitmap_and(candidates, candidates, hwloc_topology_get_topology_cpuset(planner->machine));
    if (hwloc_bitmap_iszero(candidates))
        hwloc_bitmap_andnot(candidates, planner->usable,
                            core_of(planner, hwloc_bitmap_first(planner->usable)));
    if (hwloc_bitmap_iszero(candidates))
        hwloc_bitmap_only(candidates, (unsigned)hwloc_bitmap_last(planner->usable));

    const char *const type = strongest_type(planner);
    for (int cpu = hwloc_bitmap_first(candidates); cpu >= 0;
         cpu = hwloc_bitmap_next(candidates, cpu))
        if (!strcmp(core_type(planner, cpu), type) &&
            !hwloc_bitmap_intersects(planner->workers, core_of(planner, cpu)))
            hwloc_bitmap_set(planner->workers, (unsigned)cpu);
}

/* hwloc's own parser takes "1-" for all CPUs from 1 on, and "010" for 8. */
bool topology_parse_list(const char *text, cpu_set_t *out)
{
    CPU_ZERO(out);
    for (char *end = NULL;; text = end + 1) {
        const unsigned long first = strtoul(text, &end, 10);
        unsigned long last = first;
        if (end != text && *end == '-') {
            text = end + 1;
            last = strtoul(text, &end, 10);
        }
        if (end == text || last < first || last >= CPU_SETSIZE || (*end && *end != ','))
            return false;
        for (size_t cpu = first; cpu <= last; cpu++)
            CPU_SET(cpu, out);
        if (!*end)
            return true;
    }
}

void topology_print_list(const cpu_set_t *cpus, char *out, size_t size)
{
    hwloc_bitmap_t bitmap = hwloc_bitmap_alloc();

    out[0] = '\0';
    if (!bitmap)
        return;
    hwloc_cpuset_from_glibc_sched_affinity(NULL, bitmap, cpus, sizeof *cpus);
    hwloc_bitmap_list_snprintf(out, size, bitmap);
    hwloc_bitmap_free(bitmap);
}

static bool take_workers(const struct planner *planner, const char *cpu_list, struct error *err)
{
    const hwloc_const_cpuset_t present = hwloc_topology_get_topology_cpuset(planner->machine);
    char present_list[200];
    cpu_set_t listed;

    const bool parsed = topology_parse_list(cpu_list, &listed);
    hwloc_cpuset_from_glibc_sched_affinity(planner->machine, planner->workers, &listed,
                                           sizeof listed);
    if (parsed && hwloc_bitmap_isincluded(planner->workers, present))
        return true;
    hwloc_bitmap_list_snprintf(present_list, sizeof present_list, present);
    return error_set(err, ERROR_INVALID,
                     "cpus: cannot use \"%s\"; give a list such as 2-5,8 out of CPUs %s, or none",
                     cpu_list, present_list);
}

/* Whole cores if any is left, else sibling threads, else it shares with the workers. */
static void place_daemon(const struct planner *planner, cpu_set_t *out)
{
    hwloc_bitmap_t left = planner->scratch;

    hwloc_bitmap_copy(left, planner->usable);
    for (int cpu = hwloc_bitmap_first(planner->workers); cpu >= 0;
         cpu = hwloc_bitmap_next(planner->workers, cpu))
        hwloc_bitmap_andnot(left, left, core_of(planner, cpu));
    if (hwloc_bitmap_iszero(left))
        hwloc_bitmap_andnot(left, planner->usable, planner->workers);
    hwloc_cpuset_to_glibc_sched_affinity(
        planner->machine, hwloc_bitmap_iszero(left) ? planner->usable : left, out, sizeof *out);
}

static bool plan(const struct planner *planner, const char *cpu_list, const char *isolated_list,
                 struct topology *out, struct error *err)
{
    if (hwloc_bitmap_iszero(planner->usable))
        return error_set(err, ERROR_INTERNAL, "the daemon may run on none of the machine's CPUs");
    if (!cpu_list)
        choose_workers(planner, isolated_list);
    else if (strcasecmp(cpu_list, "none") != 0 && !take_workers(planner, cpu_list, err))
        return false;
    out->workers = calloc((size_t)hwloc_bitmap_weight(planner->workers) + 1, sizeof *out->workers);
    if (!out->workers)
        return error_out_of_memory(err);
    for (int cpu = hwloc_bitmap_first(planner->workers); cpu >= 0;
         cpu = hwloc_bitmap_next(planner->workers, cpu)) {
        struct worker_cpu *const worker = &out->workers[out->worker_count++];
        worker->cpu = cpu;
        snprintf(worker->core_type, sizeof worker->core_type, "%s", core_type(planner, cpu));
    }
    place_daemon(planner, &out->daemon_cpus);
    return true;
}

bool topology_plan(const char *cpu_list, const char *isolated_list, const cpu_set_t *usable,
                   struct topology *out, struct error *err)
{
    struct planner planner = {.usable = hwloc_bitmap_alloc(),
                              .candidates = hwloc_bitmap_alloc(),
                              .workers = hwloc_bitmap_alloc(),
                              .scratch = hwloc_bitmap_alloc()};
    bool ok = false;

    *out = (struct topology){0};
    if (!planner.usable || !planner.candidates || !planner.workers || !planner.scratch ||
        hwloc_topology_init(&planner.machine) != 0 || hwloc_topology_load(planner.machine) != 0) {
        error_system(err, "read the CPU topology");
    } else {
        hwloc_cpuset_from_glibc_sched_affinity(planner.machine, planner.usable, usable,
                                               sizeof *usable);
        hwloc_bitmap_and(planner.usable, planner.usable,
                         hwloc_topology_get_topology_cpuset(planner.machine));
        ok = plan(&planner, cpu_list, isolated_list, out, err);
    }
    if (planner.machine)
        hwloc_topology_destroy(planner.machine);
    hwloc_bitmap_free(planner.usable);
    hwloc_bitmap_free(planner.candidates);
    hwloc_bitmap_free(planner.workers);
    hwloc_bitmap_free(planner.scratch);
    return ok;
}

bool topology_claim(const char *cpu_list, struct topology *out, struct error *err)
{
    FILE *const file = fopen("/sys/devices/system/cpu/isolated", "re");
    char isolated[1024] = "";
    cpu_set_t usable;

    if (file) {
        if (fscanf(file, "%1023s", isolated) != 1)
            isolated[0] = '\0';
        fclose(file);
    }
    /* Plugins find graphics and PCI devices, and load large libraries to do so. */
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    if (sched_getaffinity(0, sizeof usable, &usable) != 0)
        return error_system(err, "read the daemon's CPUs");
    return topology_plan(cpu_list, isolated, &usable, out, err) &&
           (sched_setaffinity(0, sizeof out->daemon_cpus, &out->daemon_cpus) == 0 ||
            error_system(err, "move the daemon off the worker cores"));
}
