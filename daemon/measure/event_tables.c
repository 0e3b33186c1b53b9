/* Codes and model ranges are those of Linux's lists, in tools/perf/pmu-events/arch/x86 and
 * arch/x86/kernel/cpu/amd.c. They stand here as numbers because libpfm4 misses several of these
 * CPUs; tests compare them with its tables where it has one. */
#include "daemon/measure/event_tables.h"

#include <ctype.h>

#include "proto/macros.h"

#define VALIDATES(counter, name, code) [VALIDATION_##counter] = {NULL, name, code}

static const struct table_event skylake_validation[VALIDATION_HARDWARE_COUNT] = {
    VALIDATES(L1D_LOAD_MISSES, "MEM_LOAD_RETIRED:L1_MISS", 0x08d1),
    VALIDATES(L1D_STORE_MISSES, "L2_RQSTS:ALL_RFO", 0xe224),
    VALIDATES(L1I_LOAD_MISSES, "L2_RQSTS:ALL_CODE_RD", 0xe424),
    VALIDATES(DTLB_LOAD_MISSES, "DTLB_LOAD_MISSES:WALK_COMPLETED", 0x0e08),
    VALIDATES(DTLB_STORE_MISSES, "DTLB_STORE_MISSES:WALK_COMPLETED", 0x0e49),
    VALIDATES(ITLB_LOAD_MISSES, "ITLB_MISSES:WALK_COMPLETED", 0x0e85),
};

static const struct table_event golden_cove_validation[VALIDATION_HARDWARE_COUNT] = {
    VALIDATES(L1D_LOAD_MISSES, "MEM_LOAD_RETIRED:L1_MISS", 0x08d1),
    VALIDATES(L1D_STORE_MISSES, "L2_RQSTS:ALL_RFO", 0xe224),
    VALIDATES(L1I_LOAD_MISSES, "L2_RQSTS:ALL_CODE_RD", 0xe424),
    VALIDATES(DTLB_LOAD_MISSES, "DTLB_LOAD_MISSES:WALK_COMPLETED", 0x0e12),
    VALIDATES(DTLB_STORE_MISSES, "DTLB_STORE_MISSES:WALK_COMPLETED", 0x0e13),
    VALIDATES(ITLB_LOAD_MISSES, "ITLB_MISSES:WALK_COMPLETED", 0x0e11),
};

static const struct table_event gracemont_validation[VALIDATION_HARDWARE_COUNT] = {
    VALIDATES(L1I_LOAD_MISSES, "ICACHE:MISSES", 0x0280),
    VALIDATES(DTLB_LOAD_MISSES, "DTLB_LOAD_MISSES:WALK_COMPLETED", 0x0e08),
    VALIDATES(DTLB_STORE_MISSES, "DTLB_STORE_MISSES:WALK_COMPLETED", 0x0e49),
    VALIDATES(ITLB_LOAD_MISSES, "ITLB_MISSES:WALK_COMPLETED", 0x0e85),
};

/* Zen counts the data TLB misses of loads and stores as one event. */
#define ZEN_DATA_VALIDATION                                                                        \
    VALIDATES(L1D_LOAD_MISSES, "REQUESTS_TO_L2_GROUP1:RD_BLK_L", 0x8060),                          \
        VALIDATES(L1D_STORE_MISSES, "REQUESTS_TO_L2_GROUP1:RD_BLK_X", 0x4060),                     \
        VALIDATES(L1I_LOAD_MISSES, "REQUESTS_TO_L2_GROUP1:CACHEABLE_IC_READ", 0x1060),             \
        VALIDATES(DTLB_LOAD_MISSES,                                                                \
                  "L1_DTLB_MISS:TLB_RELOAD_4K_L2_MISS:TLB_RELOAD_2M_L2_MISS:"                      \
                  "TLB_RELOAD_1G_L2_MISS:TLB_RELOAD_COALESCED_PAGE_MISS",                          \
                  0xf045)

static const struct table_event zen2_validation[VALIDATION_HARDWARE_COUNT] = {
    ZEN_DATA_VALIDATION,
    VALIDATES(ITLB_LOAD_MISSES, "L1_ITLB_MISS_L2_ITLB_MISS:IF4K:IF2M:IF1G", 0x0785),
};

static const struct table_event zen3_validation[VALIDATION_HARDWARE_COUNT] = {
    ZEN_DATA_VALIDATION,
    VALIDATES(ITLB_LOAD_MISSES, "L1_ITLB_MISS_L2_ITLB_MISS:IF4K:IF2M:IF1G:COALESCED4K", 0x0f85),
};

static const struct table_event skylake_uops[] = {
    {"uops", "UOPS_RETIRED:RETIRE_SLOTS", 0x02c2},
    {"uops_issued", "UOPS_ISSUED:ANY", 0x010e},
    {"port_0", "UOPS_DISPATCHED_PORT:PORT_0", 0x01a1},
    {"port_1", "UOPS_DISPATCHED_PORT:PORT_1", 0x02a1},
    {"port_2", "UOPS_DISPATCHED_PORT:PORT_2", 0x04a1},
    {"port_3", "UOPS_DISPATCHED_PORT:PORT_3", 0x08a1},
    {"port_4", "UOPS_DISPATCHED_PORT:PORT_4", 0x10a1},
    {"port_5", "UOPS_DISPATCHED_PORT:PORT_5", 0x20a1},
    {"port_6", "UOPS_DISPATCHED_PORT:PORT_6", 0x40a1},
    {"port_7", "UOPS_DISPATCHED_PORT:PORT_7", 0x80a1},
    {0},
};

static const struct table_event ice_lake_uops[] = {
    {"uops", "UOPS_RETIRED:SLOTS", 0x02c2},
    {"uops_issued", "UOPS_ISSUED:ANY", 0x010e},
    {"port_0", "UOPS_DISPATCHED:PORT_0", 0x01a1},
    {"port_1", "UOPS_DISPATCHED:PORT_1", 0x02a1},
    {"port_2_3", "UOPS_DISPATCHED:PORT_2_3", 0x04a1},
    {"port_4_9", "UOPS_DISPATCHED:PORT_4_9", 0x10a1},
    {"port_5", "UOPS_DISPATCHED:PORT_5", 0x20a1},
    {"port_6", "UOPS_DISPATCHED:PORT_6", 0x40a1},
    {"port_7_8", "UOPS_DISPATCHED:PORT_7_8", 0x80a1},
    {0},
};

static const struct table_event golden_cove_uops[] = {
    {"uops", "UOPS_RETIRED:SLOTS", 0x02c2},
    {"uops_issued", "UOPS_ISSUED:ANY", 0x01ae},
    {"port_0", "UOPS_DISPATCHED:PORT_0", 0x01b2},
    {"port_1", "UOPS_DISPATCHED:PORT_1", 0x02b2},
    {"port_2_3_10", "UOPS_DISPATCHED:PORT_2_3_10", 0x04b2},
    {"port_4_9", "UOPS_DISPATCHED:PORT_4_9", 0x10b2},
    {"port_5_11", "UOPS_DISPATCHED:PORT_5_11", 0x20b2},
    {"port_6", "UOPS_DISPATCHED:PORT_6", 0x40b2},
    {"port_7_8", "UOPS_DISPATCHED:PORT_7_8", 0x80b2},
    {0},
};

static const struct table_event gracemont_uops[] = {
    {"uops", "UOPS_RETIRED:ALL", 0x00c2},
    {"uops_issued", "UOPS_ISSUED:ANY", 0x000e},
    {"uops_load", "MEM_UOPS_RETIRED:ALL_LOADS", 0x81d0},
    {"uops_store", "MEM_UOPS_RETIRED:ALL_STORES", 0x82d0},
    {0},
};

/* clang-format off */
#define ZEN_UNITS \
    {"uops_load", "LS_DISPATCH:LD_DISPATCH", 0x0129}, \
    {"uops_store", "LS_DISPATCH:STORE_DISPATCH", 0x0229}, \
    {"uops_load_store", "LS_DISPATCH:LD_ST_DISPATCH", 0x0429}, \
    {"uops_divide", "DIV_OP_COUNT", 0x00d4}

/* The lists have this event up to Zen 3. */
#define ZEN_FP_PIPES \
    {"fp_pipe_0", "FPU_PIPE_ASSIGNMENT:TOTAL0", 0x0100}, \
    {"fp_pipe_1", "FPU_PIPE_ASSIGNMENT:TOTAL1", 0x0200}, \
    {"fp_pipe_2", "FPU_PIPE_ASSIGNMENT:TOTAL2", 0x0400}, \
    {"fp_pipe_3", "FPU_PIPE_ASSIGNMENT:TOTAL3", 0x0800}
/* clang-format on */

static const struct table_event zen2_uops[] = {
    {"uops", "RETIRED_UOPS", 0x00c1},
    {"uops_issued", "UOPS_DISPATCHED_FROM_DECODER:DECODER_DISPATCHED:OPCACHE_DISPATCHED", 0x03aa},
    ZEN_UNITS,
    ZEN_FP_PIPES,
    {0},
};

/* Linux's list leaves out the event of uops_issued, which AMD's erratum 1287 concerns. */
static const struct table_event zen3_uops[] = {
    {"uops", "RETIRED_OPS", 0x00c1},
    {"uops_integer", "OPS_TYPE_DISPATCHED_FROM_DECODER:INT_DISP_IBS_MODE", 0x08ab},
    {"uops_fp", "OPS_TYPE_DISPATCHED_FROM_DECODER:FP_DISP_IBS_MODE", 0x04ab},
    ZEN_UNITS,
    ZEN_FP_PIPES,
    {0},
};

static const struct table_event zen4_uops[] = {
    {"uops", "RETIRED_OPS", 0x00c1},
    {"uops_issued", "OPS_SOURCE_DISPATCHED_FROM_DECODER:DECODER:OPCACHE:LOOP_BUFFER", 0x07aa},
    {"uops_integer", "OPS_TYPE_DISPATCHED_FROM_DECODER:INTEGER_DISPATCH", 0x08ab},
    {"uops_fp", "OPS_TYPE_DISPATCHED_FROM_DECODER:FP_DISPATCH", 0x04ab},
    ZEN_UNITS,
    {0},
};

enum family_id {
    SKYLAKE,
    SKYLAKE_SERVER,
    CASCADE_LAKE,
    ICE_LAKE,
    ICE_LAKE_SERVER,
    TIGER_LAKE,
    ROCKET_LAKE,
    SAPPHIRE_RAPIDS,
    EMERALD_RAPIDS,
    GRANITE_RAPIDS,
    ALDER_LAKE_P,
    ALDER_LAKE_E,
    ZEN2,
    ZEN3,
    ZEN4,
    ZEN5,
};

/* A family borrows libpfm4's table only from the same core: between generations a name may keep
 * its spelling and change its code. */
static const struct event_family families[] = {
    [SKYLAKE] = {"Skylake", "skl", skylake_validation, skylake_uops},
    [SKYLAKE_SERVER] = {"Skylake server", "skx", skylake_validation, skylake_uops},
    [CASCADE_LAKE] = {"Cascade Lake", "clx", skylake_validation, skylake_uops},
    [ICE_LAKE] = {"Ice Lake", "icl", skylake_validation, ice_lake_uops},
    [ICE_LAKE_SERVER] = {"Ice Lake server", "icx", skylake_validation, ice_lake_uops},
    [TIGER_LAKE] = {"Tiger Lake", "icl", skylake_validation, ice_lake_uops},
    [ROCKET_LAKE] = {"Rocket Lake", "icl", skylake_validation, ice_lake_uops},
    [SAPPHIRE_RAPIDS] = {"Sapphire Rapids", "spr", golden_cove_validation, golden_cove_uops},
    [EMERALD_RAPIDS] = {"Emerald Rapids", "spr", golden_cove_validation, golden_cove_uops},
    [GRANITE_RAPIDS] = {"Granite Rapids", NULL, golden_cove_validation, golden_cove_uops},
    [ALDER_LAKE_P] = {"Alder Lake P-core", NULL, golden_cove_validation, golden_cove_uops},
    [ALDER_LAKE_E] = {"Alder Lake E-core", NULL, gracemont_validation, gracemont_uops},
    [ZEN2] = {"Zen 2", "amd64_fam17h_zen2", zen2_validation, zen2_uops},
    [ZEN3] = {"Zen 3", "amd64_fam19h_zen3", zen3_validation, zen3_uops},
    [ZEN4] = {"Zen 4", "amd64_fam19h_zen4", zen3_validation, zen4_uops},
    [ZEN5] = {"Zen 5", NULL, zen3_validation, zen4_uops},
};

static const struct model_range {
    enum cpu_vendor vendor;
    uint32_t family, first, last;
    enum family_id id;
} models[] = {
    {VENDOR_INTEL, 6, 0x4e, 0x4e, SKYLAKE},         {VENDOR_INTEL, 6, 0x5e, 0x5e, SKYLAKE},
    {VENDOR_INTEL, 6, 0x8e, 0x8e, SKYLAKE},         {VENDOR_INTEL, 6, 0x9e, 0x9e, SKYLAKE},
    {VENDOR_INTEL, 6, 0xa5, 0xa6, SKYLAKE},         {VENDOR_INTEL, 6, 0x55, 0x55, SKYLAKE_SERVER},
    {VENDOR_INTEL, 6, 0x7d, 0x7e, ICE_LAKE},        {VENDOR_INTEL, 6, 0x6a, 0x6a, ICE_LAKE_SERVER},
    {VENDOR_INTEL, 6, 0x6c, 0x6c, ICE_LAKE_SERVER}, {VENDOR_INTEL, 6, 0x8c, 0x8d, TIGER_LAKE},
    {VENDOR_INTEL, 6, 0xa7, 0xa7, ROCKET_LAKE},     {VENDOR_INTEL, 6, 0x8f, 0x8f, SAPPHIRE_RAPIDS},
    {VENDOR_INTEL, 6, 0xcf, 0xcf, EMERALD_RAPIDS},  {VENDOR_INTEL, 6, 0xad, 0xae, GRANITE_RAPIDS},
    {VENDOR_INTEL, 6, 0x97, 0x97, ALDER_LAKE_P},    {VENDOR_INTEL, 6, 0x9a, 0x9a, ALDER_LAKE_P},
    {VENDOR_INTEL, 6, 0xb7, 0xb7, ALDER_LAKE_P},    {VENDOR_INTEL, 6, 0xba, 0xba, ALDER_LAKE_P},
    {VENDOR_INTEL, 6, 0xbf, 0xbf, ALDER_LAKE_P},    {VENDOR_INTEL, 6, 0xbe, 0xbe, ALDER_LAKE_E},
    {VENDOR_AMD, 0x17, 0x30, 0x4f, ZEN2},           {VENDOR_AMD, 0x17, 0x60, 0xaf, ZEN2},
    {VENDOR_AMD, 0x19, 0x00, 0x0f, ZEN3},           {VENDOR_AMD, 0x19, 0x20, 0x5f, ZEN3},
    {VENDOR_AMD, 0x19, 0x10, 0x1f, ZEN4},           {VENDOR_AMD, 0x19, 0x60, 0xaf, ZEN4},
    {VENDOR_AMD, 0x1a, 0x00, 0x2f, ZEN5},           {VENDOR_AMD, 0x1a, 0x40, 0x4f, ZEN5},
    {VENDOR_AMD, 0x1a, 0x60, 0x7f, ZEN5},           {VENDOR_AMD, 0x1a, 0xd0, 0xd7, ZEN5},
};

enum { FIRST_CASCADE_LAKE_STEPPING = 5 };

const struct event_family *event_family_of(const struct cpu_identity *cpu)
{
    for (const struct model_range *range = models; range < models + COUNT_OF(models); range++) {
        if (range->vendor != cpu->vendor || range->family != cpu->family ||
            cpu->model < range->first || cpu->model > range->last)
            continue;
        if (range->id == SKYLAKE_SERVER && cpu->stepping >= FIRST_CASCADE_LAKE_STEPPING)
            return &families[CASCADE_LAKE];
        if (range->id == ALDER_LAKE_P && cpu->efficiency_core)
            return &families[ALDER_LAKE_E];
        return &families[range->id];
    }
    return NULL;
}

const struct event_family *event_family_at(size_t index)
{
    return index < COUNT_OF(families) ? &families[index] : NULL;
}

static bool is_named(const struct table_event *event, const char *name)
{
    const char *own = event->name;

    if (!own)
        return false;
    for (; *own && *own == (*name == '.' ? ':' : toupper((unsigned char)*name)); own++)
        name++;
    return !*own && !*name;
}

const struct table_event *event_family_find(const struct event_family *family, const char *name)
{
    for (size_t i = 0; i < VALIDATION_HARDWARE_COUNT; i++)
        if (is_named(&family->validation[i], name))
            return &family->validation[i];
    for (const struct table_event *event = family->uops; event->name; event++)
        if (is_named(event, name))
            return event;
    return NULL;
}
