/* The choice of workers, on machines that hwloc makes up. */
#include <stdio.h>
#include <stdlib.h>

#include "daemon/pool/topology.h"
#include "proto/macros.h"
#include "tests/support/suite.h"

/* Sets of CPUs are bit masks. */
static const struct {
    const char *machine, *cpus, *isolated;
    unsigned usable, workers, daemon;
} cases[] = {
    {"core:4 pu:1", NULL, "", 0xf, 0xe, 0x1},
    {"core:4 pu:2", NULL, "", 0xff, 0x54, 0x03},
    {"core:4 pu:2", NULL, "4-7", 0x0f, 0x50, 0x0f},
    {"core:4 pu:2", NULL, "", 0xf0, 0x40, 0x30},
    {"core:1 pu:2", NULL, "", 0x3, 0x2, 0x1},
    {"core:1 pu:1", NULL, "", 0x1, 0x1, 0x1},
    {"core:4 pu:2", "1,4-5", "", 0xff, 0x32, 0xcc},
    {"core:2 pu:1", "0-1", "", 0x3, 0x3, 0x3},
    {"core:2 pu:1", "2", "", 0x3, 0, 0},
    {"core:2 pu:1", "1-", "", 0x3, 0, 0},
    {"core:2 pu:1", "1-0", "", 0x3, 0, 0},
    {"core:2 pu:1", "0,", "", 0x3, 0, 0},
    {"core:2 pu:1", "all", "", 0x3, 0, 0},
};

START_TEST(workers_and_daemon_get_their_cpus)
{
    struct topology topology;
    struct error err;
    cpu_set_t usable;
    unsigned workers = 0, daemon = 0;

    CPU_ZERO(&usable);
    for (int cpu = 0; cpu < 8; cpu++)
        if (cases[_i].usable >> cpu & 1)
            CPU_SET(cpu, &usable);
    setenv("HWLOC_SYNTHETIC", cases[_i].machine, 1);
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    ck_assert_int_eq(topology_plan(cases[_i].cpus, cases[_i].isolated, &usable, &topology, &err),
                     cases[_i].workers != 0);
    for (size_t i = 0; i < topology.worker_count; i++)
        workers |= 1U << topology.workers[i].cpu;
    for (int cpu = 0; cpu < 8; cpu++)
        daemon |= (unsigned)CPU_ISSET(cpu, &topology.daemon_cpus) << cpu;
    ck_assert_uint_eq(workers, cases[_i].workers);
    ck_assert_uint_eq(daemon, cases[_i].daemon);
    free(topology.workers);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("topology", &tests);

    tcase_add_loop_test(tests, workers_and_daemon_get_their_cpus, 0, COUNT_OF(cases));
    return suite;
}
