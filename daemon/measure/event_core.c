#include "daemon/measure/event_core.h"

#include <cpuid.h>
#include <hwloc.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"

enum { LEAF_CORE_TYPE = 0x1a, CORE_TYPE_ATOM = 0x20, LINE_SIZE = 1024 };

struct cpu_identity event_core_identity(void)
{
    struct cpu_identity identity = {0};
    uint32_t eax, ebx, ecx, edx;

    __cpuid(0, eax, ebx, ecx, edx);
    if (ebx == signature_INTEL_ebx)
        identity.vendor = VENDOR_INTEL;
    if (ebx == signature_AMD_ebx)
        identity.vendor = VENDOR_AMD;
    __cpuid(1, eax, ebx, ecx, edx);
    identity.family = (eax >> 8 & 0xf) + (eax >> 20 & 0xff);
    identity.model = (eax >> 4 & 0xf) | (eax >> 12 & 0xf0);
    identity.stepping = eax & 0xf;
    identity.efficiency_core =
        __get_cpuid_count(LEAF_CORE_TYPE, 0, &eax, &ebx, &ecx, &edx) && eax >> 24 == CORE_TYPE_ATOM;
    return identity;
}

static bool read_attribute(const char *devices, const char *pmu, const char *name,
                           char line[LINE_SIZE])
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s/%s", devices, pmu, name);
    FILE *const file = fopen(path, "re");
    if (!file)
        return false;
    const bool ok = fgets(line, LINE_SIZE, file) != NULL;
    fclose(file);
    if (ok)
        line[strcspn(line, "\n")] = '\0';
    return ok;
}

static bool list_has(const char *list, int32_t cpu)
{
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    const bool has = cpus && hwloc_bitmap_list_sscanf(cpus, list) == 0 &&
                     hwloc_bitmap_isset(cpus, (unsigned)cpu);

    hwloc_bitmap_free(cpus);
    return has;
}

struct event_core event_core_describe(const char *devices, int32_t cpu,
                                      struct cpu_identity identity)
{
    static const struct {
        const char *name;
        bool hybrid, efficiency;
    } pmus[] = {
        {"cpu_core", true, false},
        {"cpu_atom", true, true},
        {"cpu_lowpower", true, true},
        {"cpu", false, false},
    };
    struct event_core core = {0};
    char line[LINE_SIZE];

    for (size_t i = 0; i < COUNT_OF(pmus) && !core.pmu_name; i++) {
        if (pmus[i].hybrid &&
            !(read_attribute(devices, pmus[i].name, "cpus", line) && list_has(line, cpu)))
            continue;
        if (!read_attribute(devices, pmus[i].name, "type", line))
            continue;
        core.pmu_name = pmus[i].name;
        core.pmu_type = (uint32_t)strtoul(line, NULL, 10);
        core.hybrid = pmus[i].hybrid;
        core.unknown_model = read_attribute(devices, core.pmu_name, "caps/pmu_name", line) &&
                             strstr(line, "generic_arch");
        if (core.hybrid)
            identity.efficiency_core = pmus[i].efficiency;
    }
    core.family = event_family_of(&identity);
    return core;
}
