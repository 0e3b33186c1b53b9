/* Written as raw BPF, because libseccomp cannot test the instruction pointer. */
#include "daemon/sandbox/runner/confine.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/resource.h>

#include "daemon/sandbox/runner/sys.h"
#include "proto/macros.h"

enum { MAX_CONDITIONS = 3, MAX_FILTER_LENGTH = 256 };

struct condition {
    uint32_t argument;
    uint64_t value;
};

struct call_pattern {
    uint32_t number;
    uint32_t condition_count;
    struct condition conditions[MAX_CONDITIONS];
};

struct filter {
    struct sock_filter code[MAX_FILTER_LENGTH];
    uint16_t length;
};

static int64_t filter_status;

static void emit(struct filter *filter, uint16_t code, uint32_t operand, uint32_t skip_if_false)
{
    filter->code[filter->length++] =
        (struct sock_filter){.code = code, .jf = (uint8_t)skip_if_false, .k = operand};
}

/* Unless the word at offset equals value, goes on at the instruction numbered otherwise. */
static void require_word(struct filter *filter, size_t offset, uint32_t value, uint32_t otherwise)
{
    emit(filter, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0);
    emit(filter, BPF_JMP | BPF_JEQ | BPF_K, value, otherwise - filter->length - 1);
}

static void require_quad(struct filter *filter, size_t offset, uint64_t value, uint32_t otherwise)
{
    require_word(filter, offset, (uint32_t)value, otherwise);
    require_word(filter, offset + 4, (uint32_t)(value >> 32), otherwise);
}

/* The rules up to end_stub, which takes the result, hold for calls from this stub alone. */
static uint16_t begin_stub(struct filter *filter, const char *stub_end)
{
    const uint16_t skip = filter->length + 5;

    require_quad(filter, offsetof(struct seccomp_data, instruction_pointer), (uintptr_t)stub_end,
                 skip);
    emit(filter, BPF_JMP | BPF_JA, 1, 0);
    emit(filter, BPF_JMP | BPF_JA, 0, 0);
    return skip;
}

static void end_stub(struct filter *filter, uint16_t skip)
{
    emit(filter, BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS, 0);
    filter->code[skip].k = filter->length - skip - 1U;
}

static void add_rule(struct filter *filter, const struct call_pattern *call, uint32_t action)
{
    const uint32_t next_rule = filter->length + 3U + 4 * call->condition_count;

    require_word(filter, offsetof(struct seccomp_data, nr), call->number, next_rule);
    for (uint32_t i = 0; i < call->condition_count; i++) {
        const struct condition *const condition = &call->conditions[i];
        require_quad(filter,
                     offsetof(struct seccomp_data, args) + sizeof(uint64_t) * condition->argument,
                     condition->value, next_rule);
    }
    emit(filter, BPF_RET | BPF_K, action, 0);
}

static uint64_t runner_stub_page(void)
{
    return ROUND_DOWN((uintptr_t)sys_runner_stub_end, PAGE_BYTES);
}

/* A snippet can jump to this stub, so each of its calls touches nothing but the child itself. A
 * child's only descriptors are its counters. */
static void add_harness_rules(struct filter *filter)
{
    static const struct call_pattern allowed[] = {
        {SYS_getrusage, 1, {{0, RUSAGE_THREAD}}},
        {.number = SYS_read},
        {.number = SYS_rt_sigreturn},
        {SYS_mmap, 3, {{1, PAGE_BYTES}, {2, PROT_READ | PROT_WRITE}, {3, CONFINE_MMAP_FLAGS}}},
        {SYS_munmap, 1, {{1, PAGE_BYTES}}},
        {SYS_ioctl, 1, {{1, PERF_EVENT_IOC_ENABLE}}},
        {SYS_ioctl, 1, {{1, PERF_EVENT_IOC_DISABLE}}},
        {.number = SYS_exit_group},
    };
    const uint16_t skip = begin_stub(filter, sys_harness_stub_end);

    /* Where the CPU's no-execute bit is turned off, even a page of data could stand in for it. */
    add_rule(filter, &(struct call_pattern){SYS_mmap, 1, {{0, runner_stub_page()}}},
             SECCOMP_RET_KILL_PROCESS);
    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        add_rule(filter, &allowed[i], SECCOMP_RET_ALLOW);
    end_stub(filter, skip);
}

/* What the runner does, and a child before it has run a submitted byte. */
static void add_runner_rules(struct filter *filter)
{
    static const uint32_t allowed[] = {
        SYS_ppoll,
        SYS_poll,
        SYS_read,
        SYS_write,
        SYS_close,
        SYS_recvmsg,
        SYS_clone,
        SYS_wait4,
        SYS_kill,
        SYS_clock_gettime,
        SYS_prctl,
        SYS_getppid,
        SYS_mmap,
        SYS_mprotect,
        SYS_mremap,
        SYS_arch_prctl,
        SYS_close_range,
        SYS_setrlimit,
        SYS_perf_event_open,
        SYS_ioctl,
        SYS_exit_group,
        SYS_restart_syscall,
    };
    const uint16_t skip = begin_stub(filter, sys_runner_stub_end);

    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        add_rule(filter, &(struct call_pattern){.number = allowed[i]}, SECCOMP_RET_ALLOW);
    end_stub(filter, skip);
}

void confine_install_filter(void)
{
    struct filter filter;

    filter.length = 0;
    require_word(&filter, offsetof(struct seccomp_data, arch), AUDIT_ARCH_X86_64, 3);
    emit(&filter, BPF_JMP | BPF_JA, 1, 0);
    emit(&filter, BPF_RET | BPF_K, SECCOMP_RET_TRAP, 0);
    add_harness_rules(&filter);
    add_runner_rules(&filter);
    emit(&filter, BPF_RET | BPF_K, SECCOMP_RET_TRAP, 0);

    /* Without SPEC_ALLOW some kernels turn store bypass off, which slows loads many times over. */
    const struct sock_fprog program = {.len = filter.length, .filter = filter.code};
    filter_status = SYS(seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program);
}

int64_t confine_enter(uint64_t address_space_bytes)
{
    const struct rlimit space = {address_space_bytes, address_space_bytes};
    const int64_t status = filter_status ?: SYS(setrlimit, RLIMIT_AS, &space);

    sys_stub = sys_harness_stub;
    return status < 0 ? status : SYS(munmap, runner_stub_page(), PAGE_BYTES);
}
