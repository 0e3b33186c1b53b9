/* The event tables and names of every CPU family, checked by encoding: no PMU is needed. */
#include "daemon/measure/event_names.h"

#include <perfmon/pfmlib_perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"
#include "tests/support/suite.h"

static const struct {
    struct cpu_identity cpu;
    const char *family;
    const char *event;
    uint64_t code;
} cpus[] = {
    {{VENDOR_INTEL, 6, 0x9e, 10, false}, "Skylake", "UOPS_EXECUTED:THREAD", 0x01b1},
    {{VENDOR_INTEL, 6, 0x55, 4, false}, "Skylake server", "uops_dispatched_port.port_7", 0x80a1},
    {{VENDOR_INTEL, 6, 0x55, 7, false}, "Cascade Lake", "UOPS_ISSUED:ANY:c=1:i", 0x180010e},
    {{VENDOR_INTEL, 6, 0x7e, 5, false}, "Ice Lake", "UOPS_DISPATCHED:PORT_4_9", 0x10a1},
    {{VENDOR_INTEL, 6, 0x6a, 6, false}, "Ice Lake server", "icx::UOPS_ISSUED:ANY", 0x010e},
    {{VENDOR_INTEL, 6, 0x8c, 1, false}, "Tiger Lake", "UOPS_ISSUED.ANY", 0x010e},
    {{VENDOR_INTEL, 6, 0xa7, 1, false}, "Rocket Lake", "UOPS_RETIRED:SLOTS", 0x02c2},
    {{VENDOR_INTEL, 6, 0x8f, 8, false}, "Sapphire Rapids", "UOPS_ISSUED:ANY", 0x01ae},
    {{VENDOR_INTEL, 6, 0xcf, 2, false}, "Emerald Rapids", "UOPS_EXECUTED:THREAD", 0x01b1},
    {{VENDOR_INTEL, 6, 0xad, 1, false}, "Granite Rapids", "UOPS_DISPATCHED:PORT_5_11", 0x20b2},
    {{VENDOR_INTEL, 6, 0x97, 2, false}, "Alder Lake P-core", "UOPS_ISSUED:ANY", 0x01ae},
    {{VENDOR_INTEL, 6, 0xb7, 1, true}, "Alder Lake E-core", "UOPS_ISSUED:ANY", 0x000e},
    {{VENDOR_INTEL, 6, 0xbe, 0, false}, "Alder Lake E-core", "icache.misses", 0x0280},
    {{VENDOR_AMD, 0x17, 0x31, 0, false}, "Zen 2", "fpu_pipe_assignment.total2", 0x0400},
    {{VENDOR_AMD, 0x17, 0x71, 0, false}, "Zen 2", "RETIRED_UOPS", 0x00c1},
    {{VENDOR_AMD, 0x19, 0x01, 1, false}, "Zen 3", "RETIRED_INSTRUCTIONS", 0x00c0},
    {{VENDOR_AMD, 0x19, 0x50, 0, false}, "Zen 3", "DIV_OP_COUNT", 0x00d4},
    {{VENDOR_AMD, 0x19, 0x11, 1, false}, "Zen 4", "RETIRED_OPS", 0x00c1},
    {{VENDOR_AMD, 0x19, 0x61, 2, false}, "Zen 4", "CYCLES_NOT_IN_HALT", 0x0076},
    {{VENDOR_AMD, 0x1a, 0x02, 1, false}, "Zen 5", "LS_DISPATCH:LD_DISPATCH", 0x0129},
    {{VENDOR_AMD, 0x1a, 0x44, 0, false}, "Zen 5", "r5300c1", 0x00c1},
};

static struct event encoded(const struct event_core *core, const char *name)
{
    struct event event;
    struct error err;

    ck_assert_msg(event_names_encode(core, name, &event, &err), "%s", err.message);
    ck_assert_str_eq(event.key, name);
    ck_assert(event.attr.exclude_kernel && event.attr.exclude_hv && !event.attr.exclude_user);
    ck_assert_uint_eq(event.attr.size, sizeof event.attr);
    return event;
}

START_TEST(each_cpu_gets_its_own_codes)
{
    const struct event_core core = {.family = event_family_of(&cpus[_i].cpu)};
    const struct event event = encoded(&core, cpus[_i].event);

    ck_assert_str_eq(core.family->name, cpus[_i].family);
    ck_assert_str_eq(event.unavailable, "");
    ck_assert_uint_eq(event.attr.type, PERF_TYPE_RAW);
    ck_assert_uint_eq(event.attr.config, cpus[_i].code);
}

/* Intel's codes, where libpfm4 has others. */
static const struct {
    uint32_t model;
    const char *event;
    uint64_t config, config1;
} mended[] = {
    {0x7e, "TOPDOWN.BACKEND_BOUND_SLOTS", 0x02a4, 0},
    {0x6a, "TOPDOWN:BR_MISPREDICT_SLOTS", 0x08a4, 0},
    {0x6a, "mem_load_misc_retired.uc", 0x04d4, 0},
    {0x8f, "CPU_CLK_UNHALTED.THREAD", 0x003c, 0},
    {0x8f, "TOPDOWN:SLOTS", 0x0400, 0},
    {0x8f, "TOPDOWN:BACKEND_BOUND_SLOTS", 0x02a4, 0},
    {0x8f, "TOPDOWN:BAD_SPEC_SLOTS", 0x04a4, 0},
    {0x8f, "TOPDOWN:BR_MISPREDICT_SLOTS", 0x08a4, 0},
    {0xcf, "spr::TOPDOWN:MEMORY_BOUND_SLOTS:c=2:i", 0x028010a4, 0},
    {0x8f, "ARITH:IDIV_ACTIVE", 0x010008b0, 0},
    {0x8f, "ARITH:INT_DIVIDER_ACTIVE:c=2", 0x020008b0, 0},
    {0x8f, "INT_MISC:UNKNOWN_BRANCH_CYCLES", 0x40ad, 7},
    {0x8f, "UOPS_RETIRED:MS", 0x04c2, 8},
};

START_TEST(wrong_codes_of_libpfm_are_mended)
{
    const struct cpu_identity cpu = {VENDOR_INTEL, 6, mended[_i].model, 0, false};
    const struct event_core core = {.family = event_family_of(&cpu)};
    const struct event event = encoded(&core, mended[_i].event);

    ck_assert_str_eq(event.unavailable, "");
    ck_assert_uint_eq(event.attr.config, mended[_i].config);
    ck_assert_uint_eq(event.attr.config1, mended[_i].config1);
}

START_TEST(other_cpus_have_no_table)
{
    static const struct cpu_identity others[] = {
        {VENDOR_AMD, 0x17, 0x01, 1, false}, {VENDOR_AMD, 0x1a, 0x50, 0, false},
        {VENDOR_INTEL, 6, 0x3c, 3, false},  {VENDOR_INTEL, 6, 0xc6, 2, true},
        {VENDOR_OTHER, 6, 0x55, 0, false},
    };

    for (size_t i = 0; i < COUNT_OF(others); i++)
        ck_assert_ptr_null(event_family_of(&others[i]));
}

static void compare_with_libpfm(const char *table, const struct table_event *row)
{
    struct perf_event_attr attr = {0};
    pfm_perf_encode_arg_t arg = {.attr = &attr, .size = sizeof arg};
    char name[300];

    /* libpfm4 has this event for Zen 1 only. */
    if (row->key && strstr(row->key, "fp_pipe"))
        table = "amd64_fam17h_zen1";
    snprintf(name, sizeof name, "%s::%s", table, row->name);
    const int status = pfm_get_os_event_encoding(name, PFM_PLM3, PFM_OS_PERF_EVENT, &arg);
    ck_assert_msg(status == PFM_SUCCESS, "%s: %s", name, pfm_strerror(status));
    ck_assert_msg(attr.config == row->code, "%s is %#llx", name, attr.config);
}

START_TEST(tables_agree_with_libpfm)
{
    const struct event_family *family;

    ck_assert_int_eq(pfm_initialize(), PFM_SUCCESS);
    for (size_t i = 0; (family = event_family_at(i)); i++) {
        size_t count = 0;

        ck_assert_str_eq(family->uops[0].key, "uops");
        ck_assert_str_eq(family->uops[1].key,
                         strcmp(family->name, "Zen 3") == 0 ? "uops_integer" : "uops_issued");
        for (; family->uops[count].name; count++)
            if (family->libpfm_table)
                compare_with_libpfm(family->libpfm_table, &family->uops[count]);
        ck_assert_uint_le(count, EVENTS_MAX_UOPS);
        for (size_t v = 0; family->libpfm_table && v < VALIDATION_HARDWARE_COUNT; v++)
            if (family->validation[v].name)
                compare_with_libpfm(family->libpfm_table, &family->validation[v]);
    }
}

static struct event_core skylake(void)
{
    return (struct event_core){.family = event_family_of(&cpus[0].cpu)};
}

START_TEST(a_name_of_another_cpu_is_never_counted)
{
    const struct event_core core = skylake();

    ck_assert_ptr_nonnull(
        strstr(encoded(&core, "knl::UOPS_RETIRED:ALL").unavailable, "other CPUs"));
    ck_assert_ptr_nonnull(strstr(encoded(&core, "RETIRED_X87_OPS").unavailable, "other CPUs"));
}

START_TEST(an_event_that_needs_sampling_is_never_a_false_zero)
{
    const struct event_core core = skylake();

    ck_assert_ptr_nonnull(
        strstr(encoded(&core, "MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=4").unavailable, "sampled"));
}

static const struct {
    const char *name, *why;
} refused[] = {
    {"NO_SUCH_EVENT", "unknown"},
    {"UOPS_ISSUED:NO_SUCH_MASK", "unknown"},
    {"", "unknown"},
    {"cycles,instructions", "not one event"},
    {"cycles:k", "user mode"},
    {"cycles:u:k", "user mode"},
    {"cycles:h", "user mode"},
    {"UOPS_ISSUED:ANY:k", "user mode"},
    {"UOPS_ISSUED:ANY:t", "sibling"},
    {"r20003c", "sibling"},
    {"cycles:period=1000", "sampled"},
    {"cycles:freq=1000", "sampled"},
    {"cycles:cpu=0", "chooses the core"},
    {"amd64_fam17h_zen2::RETIRED_UOPS:k", "user mode"},
    {"skx_unc_imc0::UNC_M_CAS_COUNT:RD", "counter"},
    {"rapl::RAPL_ENERGY_PKG", "counter"},
    {"sched:sched_switch", "counter"},
};

START_TEST(refuses_what_a_job_may_not_count)
{
    const struct event_core core = skylake();
    struct event event;
    struct error err;

    ck_assert_msg(!event_names_encode(&core, refused[_i].name, &event, &err), "%s",
                  refused[_i].name);
    ck_assert_int_eq(err.code, ERROR_UNSUPPORTED);
    ck_assert_msg(strstr(err.message, refused[_i].why), "%s", err.message);
}

START_TEST(no_listed_name_reaches_beyond_the_job)
{
    const struct event_core core = skylake();
    json_t *const names = event_names_list(&core);
    json_t *description;
    const char *name;
    size_t accepted = 0;

    json_object_foreach (names, name, description) {
        struct event event;
        struct error err;

        if (!event_names_encode(&core, name, &event, &err))
            continue;
        accepted++;
        ck_assert(event.attr.exclude_kernel && event.attr.type != PERF_TYPE_TRACEPOINT);
        ck_assert(event.attr.type <= PERF_TYPE_RAW && !(event.attr.config & 1 << 21));
    }
    ck_assert_uint_gt(accepted, 300);
    ck_assert_ptr_nonnull(json_object_get(names, "L2_RQSTS:MISS"));
    json_decref(names);
}

START_TEST(hybrid_cores_get_their_own_pmu)
{
    const char *const devices = "tests/unit/hybrid-devices";
    const struct cpu_identity raptor_lake = {VENDOR_INTEL, 6, 0xb7, 1, false};
    const struct event_core big = event_core_describe(devices, 15, raptor_lake);
    const struct event_core small = event_core_describe(devices, 16, raptor_lake);

    ck_assert_str_eq(big.pmu_name, "cpu_core");
    ck_assert_uint_eq(encoded(&big, "UOPS_ISSUED:ANY").attr.config, 0x01ae);
    ck_assert_uint_eq(encoded(&big, "cycles").attr.config, 4ULL << 32);
    ck_assert_str_eq(small.family->name, "Alder Lake E-core");
    ck_assert_uint_eq(encoded(&small, "r00c2").attr.type, 10);
    ck_assert_uint_eq(encoded(&small, "instructions").attr.type, PERF_TYPE_HARDWARE);
    ck_assert_uint_eq(encoded(&small, "instructions").attr.config, 10ULL << 32 | 1);
    ck_assert_uint_eq(encoded(&small, "dTLB-load-misses").attr.config, 10ULL << 32 | 0x10003);
    ck_assert_uint_eq(encoded(&small, "page-faults").attr.config, PERF_COUNT_SW_PAGE_FAULTS);
    ck_assert_ptr_null(event_core_describe(devices, 24, raptor_lake).pmu_name);
}

START_TEST(a_kernel_that_is_older_than_the_cpu_is_noticed)
{
    const struct cpu_identity granite_rapids = {VENDOR_INTEL, 6, 0xad, 1, false};

    ck_assert(event_core_describe("tests/unit/unknown-devices", 0, granite_rapids).unknown_model);
    ck_assert(!event_core_describe("tests/unit/hybrid-devices", 0, granite_rapids).unknown_model);
}

Suite *test_suite(void)
{
    TCase *tests;
    Suite *const suite = suite_with_case("event names", &tests);

    tcase_add_loop_test(tests, each_cpu_gets_its_own_codes, 0, COUNT_OF(cpus));
    tcase_add_loop_test(tests, wrong_codes_of_libpfm_are_mended, 0, COUNT_OF(mended));
    tcase_add_test(tests, an_event_that_needs_sampling_is_never_a_false_zero);
    tcase_add_test(tests, other_cpus_have_no_table);
    tcase_add_test(tests, tables_agree_with_libpfm);
    tcase_add_test(tests, a_name_of_another_cpu_is_never_counted);
    tcase_add_loop_test(tests, refuses_what_a_job_may_not_count, 0, COUNT_OF(refused));
    tcase_add_test(tests, no_listed_name_reaches_beyond_the_job);
    tcase_add_test(tests, hybrid_cores_get_their_own_pmu);
    tcase_add_test(tests, a_kernel_that_is_older_than_the_cpu_is_noticed);
    return suite;
}
