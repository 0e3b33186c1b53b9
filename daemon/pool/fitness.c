#include "daemon/pool/fitness.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/measure/event_probe.h"
#include "daemon/pool/host.h"
#include "proto/macros.h"

#define CPU_DIRECTORY "/sys/devices/system/cpu"
#define RESTART "sudo systemctl restart snipbench"
#define BOOT_WITH(name, parameter)                                                                 \
    "echo 'GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX " parameter "\"' | "                           \
    "sudo tee /etc/default/grub.d/snipbench-" name ".cfg && sudo update-grub  # then reboot"

/* What `stable` promises. */
#define QUIET_SPREAD 0.02
#define QUIET_STABLE_SHARE 0.75
/* A process that always wants the core takes it some 50 times a second or more. */
#define QUIET_SWITCHES_PER_SECOND 25

enum { TEXT_SIZE = 1024 };

enum state { OK, WARN, FAIL, UNKNOWN };

struct machine {
    const char *root;
    const struct topology *topology;
    const struct trials *trials;
    cpu_set_t workers, isolated;
    bool guest;
};

struct finding {
    enum state state;
    char detail[TEXT_SIZE];
    char cure[TEXT_SIZE]; /* "" if no command here helps */
};

struct text {
    char at[TEXT_SIZE / 2];
};

__attribute__((format(printf, 3, 4))) static void find(struct finding *out, enum state state,
                                                       const char *format, ...)
{
    va_list arguments;

    out->state = state;
    va_start(arguments, format);
    vsnprintf(out->detail, sizeof out->detail, format, arguments);
    va_end(arguments);
}

#define CURE(out, ...) snprintf((out)->cure, sizeof(out)->cure, __VA_ARGS__)

/* A file's first line; "" if it cannot be read. */
__attribute__((format(printf, 2, 3))) static struct text read_line(const struct machine *machine,
                                                                   const char *format, ...)
{
    char path[PATH_MAX];
    const size_t used = (size_t)snprintf(path, sizeof path, "%s", machine->root);
    struct text line = {""};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path + used, sizeof path - used, format, arguments);
    va_end(arguments);
    FILE *const file = fopen(path, "re");
    if (!file)
        return line;
    line.at[fgets(line.at, sizeof line.at, file) ? strcspn(line.at, "\n") : 0] = '\0';
    fclose(file);
    return line;
}

static struct text read_field(const struct machine *machine, const char *file, const char *key,
                              const char *word)
{
    char path[PATH_MAX];
    struct text found = {""};

    snprintf(path, sizeof path, "%s%s", machine->root, file);
    json_t *const fields = host_read_fields(path, 0);
    const char *const value = json_string_value(json_object_get(fields, key));
    const char *const start = value ? strstr(value, word) : NULL;
    snprintf(found.at, sizeof found.at, "%s", start ? start : "");
    json_decref(fields);
    return found;
}

static struct text list_of(const cpu_set_t *cpus)
{
    struct text list;

    topology_print_list(cpus, list.at, sizeof list.at);
    return list;
}

static void check_perf_access(const struct machine *machine, struct finding *out)
{
    const long paranoia =
        strtol(read_line(machine, "/proc/sys/kernel/perf_event_paranoid").at, NULL, 10);
    const int error = machine->trials->perf_errno;

    if (error && paranoia > EVENT_PROBE_HIGHEST_PARANOIA) {
        find(out, WARN,
             "kernel.perf_event_paranoid is %ld, which forbids every counter; at 2, each user may "
             "count their own processes in user mode",
             paranoia);
        CURE(out, "echo kernel.perf_event_paranoid=2 | sudo tee /etc/sysctl.d/60-snipbench.conf && "
                  "sudo systemctl restart systemd-sysctl && " RESTART);
    } else if (error) {
        find(out, WARN,
             "perf_event_open fails (%s); a system call filter of the service or its container "
             "must allow it",
             strerror(error));
        CURE(out, "sudo systemctl edit snipbench  # add SystemCallFilter=perf_event_open");
    } else if (machine->trials->perf_denied_at_start) {
        find(out, WARN, "counters were forbidden when the daemon started, and are allowed now");
        CURE(out, RESTART);
    } else {
        find(out, OK, "the daemon may open counters");
    }
}

static void check_pmu(const struct machine *machine, struct finding *out)
{
    const char *const reason = machine->trials->pmu_unavailable;

    if (!reason[0]) {
        find(out, OK, "cycles come from the hardware counter");
    } else if (strncmp(reason, EVENT_PROBE_NO_PMU, strlen(EVENT_PROBE_NO_PMU)) != 0) {
        check_perf_access(machine, out); /* for its cure */
        find(out, WARN, "cycles are timed with the TSC: %s", reason);
    } else if (machine->guest) {
        find(out, WARN,
             "%s, so cycles are timed with the TSC and hardware counters are null; only the host "
             "can give this guest one (QEMU: -cpu host,pmu=on)",
             reason);
    } else {
        find(out, WARN,
             "%s, so cycles are timed with the TSC and hardware counters are null; the kernel may "
             "be older than the CPU, and `dmesg | grep 'Performance Events'` tells",
             reason);
    }
}

static void find_not_in_control(const struct machine *machine, const char *what,
                                struct finding *out)
{
    find(out, UNKNOWN,
         machine->guest ? "a guest cannot see %s; check it on the host"
                        : "the kernel does not control %s; check it in the firmware's setup",
         what);
}

static void check_governor(const struct machine *machine, struct finding *out)
{
    struct text wrong = {""};
    cpu_set_t scaling;
    bool known = true;

    CPU_ZERO(&scaling);
    for (size_t i = 0; i < machine->topology->worker_count; i++) {
        const size_t cpu = (size_t)machine->topology->workers[i].cpu;
        const struct text governor =
            read_line(machine, CPU_DIRECTORY "/cpu%zu/cpufreq/scaling_governor", cpu);

        known = known && governor.at[0];
        if (governor.at[0] && strcmp(governor.at, "performance") != 0) {
            CPU_SET(cpu, &scaling);
            wrong = governor;
        }
    }
    if (wrong.at[0]) {
        find(out, WARN, "%s changes the frequency of CPU %s with the load", wrong.at,
             list_of(&scaling).at);
        CURE(out, "echo performance | sudo tee " CPU_DIRECTORY "/cpu*/cpufreq/scaling_governor");
    } else if (known) {
        find(out, OK, "performance on every worker");
    } else {
        find_not_in_control(machine, "the frequency", out);
    }
}

static void check_turbo(const struct machine *machine, struct finding *out)
{
    static const struct {
        const char *path, *off;
    } switches[] = {{CPU_DIRECTORY "/intel_pstate/no_turbo", "1"},
                    {CPU_DIRECTORY "/cpufreq/boost", "0"}};

    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        const struct text value = read_line(machine, "%s", switches[i].path);

        if (!value.at[0])
            continue;
        if (!strcmp(value.at, switches[i].off)) {
            find(out, OK, "off");
        } else {
            find(out, WARN,
                 "on: the frequency varies with heat and load, and with it the cycles that memory "
                 "takes");
            CURE(out, "echo %s | sudo tee %s", switches[i].off, switches[i].path);
        }
        return;
    }
    find_not_in_control(machine, "turbo", out);
}

static void check_smt(const struct machine *machine, struct finding *out)
{
    cpu_set_t shared, idle;
    bool known = !machine->guest;

    CPU_ZERO(&shared);
    CPU_OR(&idle, &machine->isolated, &machine->workers);
    CPU_XOR(&idle, &idle, &machine->workers);
    for (size_t i = 0; i < machine->topology->worker_count; i++) {
        const size_t cpu = (size_t)machine->topology->workers[i].cpu;
        const struct text list =
            read_line(machine, CPU_DIRECTORY "/cpu%zu/topology/thread_siblings_list", cpu);
        cpu_set_t core, unused;

        known = topology_parse_list(list.at, &core) && known;
        CPU_AND(&unused, &core, &idle);
        if (CPU_COUNT(&core) - CPU_COUNT(&unused) > 1)
            CPU_SET(cpu, &shared);
    }
    if (CPU_COUNT(&shared)) {
        find(out, WARN, "CPU %s shares its core with a thread that runs other work",
             list_of(&shared).at);
        CURE(out, "echo off | sudo tee " CPU_DIRECTORY "/smt/control && " RESTART);
    } else if (known) {
        find(out, OK, "each worker has its core to itself");
    } else {
        find_not_in_control(machine, "who shares its cores", out);
    }
}

static void check_isolation(const struct machine *machine, struct finding *out)
{
    cpu_set_t common;

    CPU_AND(&common, &machine->workers, &machine->topology->daemon_cpus);
    if (CPU_COUNT(&common)) {
        find(out, WARN, "the daemon's own threads run on CPU %s too", list_of(&common).at);
        CURE(out,
             "sudoedit /etc/snipbench/snipbenchd.conf && " RESTART "  # leave a CPU out of cpus");
        return;
    }
    CPU_AND(&common, &machine->workers, &machine->isolated);
    CPU_XOR(&common, &common, &machine->workers);
    if (!CPU_COUNT(&common)) {
        find(out, OK, "the kernel schedules no other process on the workers%s",
             machine->guest ? "; a guest cannot see what the host schedules there" : "");
        return;
    }
    find(out, WARN, "other processes may run on CPU %s", list_of(&common).at);
    CPU_OR(&common, &machine->workers, &machine->isolated);
    CURE(out, BOOT_WITH("isolation", "isolcpus=%s"), list_of(&common).at);
}

/* The runners inherit the daemon's state. */
static void check_store_bypass(const struct machine *machine, struct finding *out)
{
    const struct text state =
        read_field(machine, "/proc/self/status", "Speculation_Store_Bypass", "");

    if (strstr(state.at, "mitigated")) {
        find(out, WARN,
             "disabled (\"%s\"): loads wait for earlier stores, and may take many times as long as "
             "in a normal process",
             state.at);
        CURE(out, BOOT_WITH("store-bypass", "spec_store_bypass_disable=prctl"));
    } else if (strstr(state.at, "vulnerable")) {
        find(out, OK, "not disabled (\"%s\"), as in a normal process%s", state.at,
             machine->guest ? "; a guest cannot see whether the host disables it" : "");
    } else {
        find(out, UNKNOWN, "the kernel does not tell");
    }
}

static void check_assembler(const struct machine *machine, struct finding *out)
{
    const struct error *const failure = &machine->trials->assembler;

    if (machine->trials->assembler_reads_files) {
        find(out, FAIL, "a job's .incbin can read this machine's files");
        CURE(out, "sudo systemctl stop snipbench.socket snipbench");
        return;
    }
    if (!failure->code) {
        find(out, OK, "it assembles, and is denied a file that it asks for");
        return;
    }
    find(out, FAIL, "every job with assembly text fails: %s", failure->message);
    if (strstr(failure->message, strerror(EPERM)))
        CURE(out, "sudo systemctl edit snipbench  # add SystemCallFilter=capset seccomp setrlimit "
                  "landlock_create_ruleset landlock_add_rule landlock_restrict_self");
    else if (strstr(failure->message, "Landlock"))
        CURE(out, BOOT_WITH("landlock", "lsm=landlock,'$(cat /sys/kernel/security/lsm)'"));
    else
        CURE(out,
             "sudo apt-get install --reinstall binutils-x86-64-linux-gnu binutils && " RESTART);
}

static void check_noise(const struct machine *machine, struct finding *out)
{
    struct noise all = {0};
    cpu_set_t noisy, unmeasured;

    CPU_ZERO(&noisy);
    CPU_ZERO(&unmeasured);
    for (size_t i = 0; i < machine->topology->worker_count; i++) {
        const size_t cpu = (size_t)machine->topology->workers[i].cpu;
        const struct noise *const noise = &machine->trials->noise[i];

        if (!noise->runs)
            CPU_SET(cpu, &unmeasured);
        else if (noise->spread > QUIET_SPREAD ||
                 noise->switches_per_second > QUIET_SWITCHES_PER_SECOND ||
                 noise->stable_runs < QUIET_STABLE_SHARE * noise->runs)
            CPU_SET(cpu, &noisy);
        all.switches_per_second = fmax(all.switches_per_second, noise->switches_per_second);
        all.runs += noise->runs;
        all.stable_runs += noise->stable_runs;
        all.spread = MAX_OF(all.spread, noise->spread);
    }
    if (CPU_COUNT(&noisy)) {
        if (all.switches_per_second > QUIET_SWITCHES_PER_SECOND)
            find(out, WARN, "CPU %s is noisy: other processes interrupt up to %.0f times a second",
                 list_of(&noisy).at, all.switches_per_second);
        else
            find(out, WARN,
                 "CPU %s is noisy: runs differ by up to %.2f%%, and %u of %u were stable%s",
                 list_of(&noisy).at, 100 * all.spread, all.stable_runs, all.runs,
                 machine->guest ? "; the cause may be on the host" : "");
        CURE(out, "sudo systemctl set-property --runtime user.slice AllowedCPUs=%s",
             list_of(&machine->topology->daemon_cpus).at);
    } else if (CPU_COUNT(&unmeasured)) {
        find(out, UNKNOWN, "CPU %s could not be measured; try again when no long job runs",
             list_of(&unmeasured).at);
        CURE(out, "snipbench doctor");
    } else {
        find(out, OK, "runs differ by at most %.2f%%, and %u of %u were stable", 100 * all.spread,
             all.stable_runs, all.runs);
    }
}

json_t *fitness_check(const char *root, const struct topology *topology,
                      const struct trials *trials)
{
    static const char *const states[] = {"ok", "warn", "fail", "unknown"};
    static const struct {
        const char *name;
        void (*run)(const struct machine *machine, struct finding *out);
    } checks[] = {
        {"perf_access", check_perf_access},
        {"pmu", check_pmu},
        {"governor", check_governor},
        {"turbo", check_turbo},
        {"smt", check_smt},
        {"isolation", check_isolation},
        {"store_bypass", check_store_bypass},
        {"assembler", check_assembler},
        {"noise", check_noise},
    };
    struct machine machine = {.root = root, .topology = topology, .trials = trials};
    json_t *const list = json_array();

    machine.guest = read_field(&machine, "/proc/cpuinfo", "flags", " hypervisor").at[0];
    topology_parse_list(read_line(&machine, CPU_DIRECTORY "/isolated").at, &machine.isolated);
    for (size_t i = 0; i < topology->worker_count; i++)
        CPU_SET((size_t)topology->workers[i].cpu, &machine.workers);
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        struct finding finding = {0};

        checks[i].run(&machine, &finding);
        if (json_array_append_new(list, json_pack("{ss ss ss ss?}", "name", checks[i].name, "state",
                                                  states[finding.state], "detail", finding.detail,
                                                  "cure", finding.cure[0] ? finding.cure : NULL))) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}
