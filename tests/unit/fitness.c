/* The doctor's checks, on machines that the test writes as files. The workers are CPUs 2 and 3. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/measure/event_probe.h"
#include "daemon/pool/fitness.h"
#include "proto/macros.h"
#include "tests/support/client.h"
#include "tests/support/suite.h"

#define CPU "sys/devices/system/cpu/"
#define GUEST "proc/cpuinfo=processor\t: 0\nflags\t\t: fpu hypervisor sse"
#define PARANOID "proc/sys/kernel/perf_event_paranoid="
#define BYPASS "proc/self/status=Name:\tsnipbenchd\nSpeculation_Store_Bypass:\t"
#define SIBLINGS "/topology/thread_siblings_list="
#define GOVERNOR "/cpufreq/scaling_governor="

/* PATH=TEXT. */
static const char *const tuned[] = {
    "proc/cpuinfo=processor\t: 0\nflags\t\t: fpu sse",
    PARANOID "2",
    BYPASS "thread vulnerable",
    CPU "isolated=2-3",
    CPU "intel_pstate/no_turbo=1",
    CPU "cpu0" GOVERNOR "powersave",
    CPU "cpu2" GOVERNOR "performance",
    CPU "cpu3" GOVERNOR "performance",
    CPU "cpu2" SIBLINGS "2",
    CPU "cpu3" SIBLINGS "3",
};

/* How a machine differs from the tuned one; a PATH alone is removed. */
static const struct {
    const char *check, *state, *detail, *cure;
    const char *files[3];
    struct trials trials;
    struct noise noise; /* of CPU 3 */
    int daemon_cpu;
} cases[] = {
    {"perf_access",
     "warn",
     "is 3",
     "perf_event_paranoid=2",
     {PARANOID "3"},
     .trials.perf_errno = EACCES},
    {"perf_access", "warn", "filter", "SystemCallFilter=", .trials.perf_errno = EPERM},
    {"perf_access", "ok", "may open", .files = {PARANOID "3"}},
    {"perf_access", "warn", "allowed now", "restart", .trials.perf_denied_at_start = true},
    {"pmu",
     "warn",
     "TSC: denied",
     "perf_event_paranoid=2",
     {PARANOID "3"},
     .trials = {EACCES, true, .pmu_unavailable = "denied"}},
    {"pmu", "warn", "only the host", NULL, {GUEST}, .trials.pmu_unavailable = EVENT_PROBE_NO_PMU},
    {"pmu", "warn", "dmesg", .trials.pmu_unavailable = EVENT_PROBE_NO_PMU},
    {"governor", "warn", "schedutil changes the frequency of CPU 3 ", "echo performance",
     .files = {CPU "cpu3" GOVERNOR "schedutil"}},
    {"governor", "unknown", "firmware", .files = {CPU "cpu2/cpufreq/scaling_governor"}},
    {"governor", "unknown", "guest", .files = {GUEST, CPU "cpu2/cpufreq/scaling_governor"}},
    {"turbo", "warn", "on", "echo 1 | sudo tee /" CPU "intel_pstate/no_turbo",
     .files = {CPU "intel_pstate/no_turbo=0"}},
    {"turbo", "warn", "on", "echo 0 | sudo tee /" CPU "cpufreq/boost",
     .files = {CPU "intel_pstate/no_turbo", CPU "cpufreq/boost=1"}},
    {"turbo", "ok", "off", .files = {CPU "intel_pstate/no_turbo", CPU "cpufreq/boost=0"}},
    {"turbo", "unknown", "guest", .files = {GUEST, CPU "intel_pstate/no_turbo"}},
    {"smt", "warn", "CPU 3 ", "smt/control", .files = {CPU "cpu3" SIBLINGS "3,7"}},
    {"smt", "ok", "to itself", .files = {CPU "cpu3" SIBLINGS "3,7", CPU "isolated=2-3,7"}},
    {"smt", "warn", "CPU 2-3 ", "smt/control",
     .files = {CPU "cpu2" SIBLINGS "2-3", CPU "cpu3" SIBLINGS "2-3"}},
    {"smt", "unknown", "guest", .files = {GUEST}},
    {"smt", "warn", "CPU 2 ", "smt/control", .files = {GUEST, CPU "cpu2" SIBLINGS "2,6"}},
    {"isolation", "warn", "CPU 2-3", "isolcpus=2-3\"", .files = {CPU "isolated="}},
    {"isolation", "warn", "CPU 3", "isolcpus=2-3,9\"", .files = {CPU "isolated=2,9"}},
    {"isolation", "warn", "own threads run on CPU 3", "systemctl restart", .daemon_cpu = 3},
    {"isolation", "ok", "guest cannot see", .files = {GUEST}},
    {"store_bypass", "warn", "globally", "disable=prctl", .files = {BYPASS "globally mitigated"}},
    {"store_bypass", "warn", "force", "disable=prctl", .files = {BYPASS "thread force mitigated"}},
    {"store_bypass", "ok", "not disabled", .files = {BYPASS "not vulnerable"}},
    {"store_bypass", "unknown", "not tell", .files = {BYPASS "unknown"}},
    {"assembler", "fail", "no Landlock", "lsm=landlock",
     .trials.assembler = {ERROR_UNSUPPORTED, "no Landlock"}},
    {"assembler", "fail", "no as", "binutils", .trials.assembler = {ERROR_UNSUPPORTED, "no as"}},
    {"assembler", "fail", "can read", "stop", .trials.assembler_reads_files = true},
    {"noise", "warn", "CPU 3 is noisy: runs differ by up to 5.00%", "AllowedCPUs=0",
     .noise = {20, 20, .spread = 0.05}},
    {"noise", "warn", "30 of 40", "AllowedCPUs=0", .noise = {20, .stable_runs = 10}},
    {"noise", "warn", "120 times", "AllowedCPUs=0", .noise = {20, 20, .switches_per_second = 120}},
    {"noise", "unknown", "CPU 3 could not be", "doctor", .noise.measured_us = 1},
};

static struct daemon scratch;

static void put(const char *file)
{
    const char *const text = strchr(file, '=');
    char path[256];

    snprintf(path, sizeof path, "%s/%.*s", scratch.directory, (int)strcspn(file, "="), file);
    for (char *slash = path + strlen(scratch.directory); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *const out = text ? fopen(path, "we") : NULL;
    ck_assert(text ? out && fprintf(out, "%s\n", text + 1) > 0 && !fclose(out) : !remove(path));
}

static void build_tuned_machine(void)
{
    daemon_prepare(&scratch);
    snprintf(scratch.url, sizeof scratch.url, "unix:%s/none", scratch.directory);
    for (size_t i = 0; i < COUNT_OF(tuned); i++)
        put(tuned[i]);
}

static void discard(void)
{
    daemon_discard(&scratch);
}

static json_t *examine(struct trials trials, struct noise noise, int daemon_cpu)
{
    static const struct noise quiet = {20, 20, .spread = 0.001, .switches_per_second = 5};
    struct worker_cpu workers[] = {{.cpu = 2}, {.cpu = 3}};
    struct noise noises[] = {quiet, noise.runs || noise.measured_us ? noise : quiet};
    struct topology topology = {.workers = workers, .worker_count = COUNT_OF(workers)};

    CPU_SET(daemon_cpu, &topology.daemon_cpus);
    trials.noise = noises;
    return fitness_check(scratch.directory, &topology, &trials);
}

START_TEST(a_tuned_machine_needs_no_cure)
{
    json_t *const checks = examine((struct trials){0}, (struct noise){0}, 0);

    ck_assert_uint_eq(json_array_size(checks), 9);
    for (size_t i = 0; i < json_array_size(checks); i++) {
        ck_assert_str_eq(json_text_at(json_array_get(checks, i), "state"), "ok");
        ck_assert(json_is_null(json_at(json_array_get(checks, i), "cure")));
    }
    json_decref(checks);
}

START_TEST(each_flaw_gets_its_state_and_cure)
{
    const json_t *check = NULL;

    for (size_t i = 0; i < COUNT_OF(cases[_i].files) && cases[_i].files[i]; i++)
        put(cases[_i].files[i]);
    json_t *const checks = examine(cases[_i].trials, cases[_i].noise, cases[_i].daemon_cpu);
    for (size_t i = 0; !check || strcmp(json_text_at(check, "name"), cases[_i].check) != 0; i++)
        ck_assert_ptr_nonnull(check = json_array_get(checks, i));

    ck_assert_str_eq(json_text_at(check, "state"), cases[_i].state);
    ck_assert_contains(json_text_at(check, "detail"), cases[_i].detail);
    ck_assert_int_eq(json_is_null(json_at(check, "cure")), !cases[_i].cure);
    if (cases[_i].cure) {
        ck_assert_contains(json_text_at(check, "cure"), cases[_i].cure);
        /* Parsed, and not run. */
        client_expect(&scratch, 0, &(struct client_setup){.program = "/bin/sh"},
                      ARGS("-n", "-c", json_text_at(check, "cure")));
    }
    json_decref(checks);
}

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("fitness", &tests);

    tcase_add_checked_fixture(tests, build_tuned_machine, discard);
    tcase_add_test(tests, a_tuned_machine_needs_no_cure);
    tcase_add_loop_test(tests, each_flaw_gets_its_state_and_cure, 0, COUNT_OF(cases));
    return suite;
}
