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

enum { MAX_CONDITIONS = 3, MAX_FILTER_LENGTH = 128 };

struct condition {
    uint32_t argument;
    uint64_t value;
};

struct allowed_call {
    uint32_t number;
    bool needs_counters;
    uint32_t condition_count;
    struct condition conditions[MAX_CONDITIONS];
};

struct filter {
    struct sock_filter code[MAX_FILTER_LENGTH];
    uint16_t length;
};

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

static void require_stub(struct filter *filter)
{
    enum { REFUSAL = 7 };

    require_word(filter, offsetof(struct seccomp_data, arch), AUDIT_ARCH_X86_64, REFUSAL);
    require_quad(filter, offsetof(struct seccomp_data, instruction_pointer),
                 (uintptr_t)sys_stub_end, REFUSAL);
    emit(filter, BPF_JMP | BPF_JA, 1, 0);
    emit(filter, BPF_RET | BPF_K, SECCOMP_RET_TRAP, 0);
}

static void allow(struct filter *filter, const struct allowed_call *call)
{
    const uint32_t next_rule = filter->length + 3U + 4 * call->condition_count;

    require_word(filter, offsetof(struct seccomp_data, nr), call->number, next_rule);
    for (uint32_t i = 0; i < call->condition_count; i++) {
        const struct condition *const condition = &call->conditions[i];
        require_quad(filter,
                     offsetof(struct seccomp_data, args) + sizeof(uint64_t) * condition->argument,
                     condition->value, next_rule);
    }
    emit(filter, BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0);
}

int64_t confine_enter(const struct confinement *rules)
{
    enum { WRITABLE = PROT_READ | PROT_WRITE };

    /* A snippet can jump to the stub, so each of these touches nothing but the child itself. */
    const struct allowed_call calls[] = {
        {SYS_getrusage, false, 1, {{0, RUSAGE_THREAD}}},
        {.number = SYS_read, .needs_counters = true},
        {.number = SYS_rt_sigreturn},
        {SYS_mmap, false, 3, {{1, PAGE_BYTES}, {2, WRITABLE}, {3, CONFINE_MMAP_FLAGS}}},
        {SYS_munmap, false, 1, {{1, PAGE_BYTES}}},
        {SYS_ioctl, true, 1, {{1, PERF_EVENT_IOC_ENABLE}}},
        {SYS_ioctl, true, 1, {{1, PERF_EVENT_IOC_DISABLE}}},
        {.number = SYS_exit_group},
    };
    struct filter filter;

    filter.length = 0;
    require_stub(&filter);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (rules->has_counters || !calls[i].needs_counters)
            allow(&filter, &calls[i]);
    emit(&filter, BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS, 0);

    const struct rlimit space = {rules->address_space_bytes, rules->address_space_bytes};
    const int64_t status = SYS(setrlimit, RLIMIT_AS, &space);
    if (status < 0)
        return status;
    /* Without SPEC_ALLOW some kernels turn store bypass off, which slows loads many times over. */
    const struct sock_fprog program = {.len = filter.length, .filter = filter.code};
    return SYS(seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program);
}
