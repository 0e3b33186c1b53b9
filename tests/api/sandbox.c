/* What a snippet that knows our source still cannot do. */
#include <elf.h>
#include <glob.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/measure/report.h"
#include "proto/macros.h"
#include "tests/support/measuring.h"
#include "tests/support/suite.h"

/* The instruction hides in an immediate, where only seccomp can stop it. */
#define HIDDEN(bytes) "lea r11, [rip + 1f + 1]\\njmp r11\\n1: .byte 0xb8, " bytes ", 0x90, 0x90\\n"

/* Leaves in r15 the address of the harness's "syscall; ret". */
#define FIND_STUB                                                                                  \
    "movabs r15, 0x6b6b40000000\\n1: inc r15\\nmov r14d, [r15]\\nand r14d, 0xffffff\\n"            \
    "cmp r14d, 0xc3050f\\njne 1b\\n"

START_TEST(a_hidden_system_call_is_not_made)
{
    char path[DAEMON_PATH_SIZE], fill[2 * DAEMON_PATH_SIZE + 1] = "";

    daemon_write_file(&measuring_daemon, "victim", "", path);
    for (size_t i = 0; i <= strlen(path); i++)
        snprintf(fill + 2 * i, 3, "%02x", path[i]);
    const json_t *job = measuring_failed(
        "forbidden_syscall", "system call",
        "{'asm': '" HIDDEN(
            "0x0f, 0x05") "', 'registers': {'rax': %d, 'rdi': '0x30000'}, "
                          "'memory': [{'address': '0x30000', 'size': 4096, 'fill': '%s'}]}",
        _i ? SYS_unlink | 0x40000000 : SYS_unlink, fill);
    ck_assert_str_eq(json_text_at(job, "error.instruction"), "syscall");
    ck_assert_int_eq(access(path, F_OK), 0);
}
END_TEST

START_TEST(the_other_ways_into_the_kernel_are_closed)
{
    measuring_failed("forbidden_syscall", "system call",
                     "{'asm': '" HIDDEN("0xcd, 0x80") "', 'registers': {'rax': 20}}");
    /* A call that the harness may make, but not from the harness. */
    measuring_failed("forbidden_syscall", "system call",
                     "{'asm': '" HIDDEN("0x0f, 0x05") "', 'registers': {'rax': %d, 'rdi': 1}}",
                     SYS_getrusage);
    /* The vsyscall page, which some kernels do not have. */
    const json_t *job =
        measuring_run("{'asm': 'xor edi, edi\\nmov rax, 0xffffffffff600400\\ncall rax'}");
    ck_assert_str_eq(json_text_at(job, "state"), "failed");
}
END_TEST

static const json_t *call_stub(int number, uint64_t a, uint64_t b, uint64_t c, uint64_t d)
{
    /* A trap shows that the call came back. */
    return measuring_run("{'asm': '" FIND_STUB "call r15\\nint3', 'registers': {'rax': %d, "
                         "'rdi': '%#" PRIx64 "', 'rsi': '%#" PRIx64 "', 'rdx': '%#" PRIx64 "', "
                         "'r10': '%#" PRIx64 "', 'r8': -1, 'r9': 0}}",
                         number, a, b, c, d);
}

static void check_stub(const char *code, int number, uint64_t a, uint64_t b, uint64_t c, uint64_t d)
{
    const char *const found = json_text_at(call_stub(number, a, b, c, d), "error.code");

    ck_assert_msg(strcmp(found, code) == 0, "system call %d ended as %s", number, found);
}

START_TEST(the_stub_kills_for_any_call_but_its_own)
{
    enum {
        SYS_URETPROBE = 335,
        SYS_UPROBE = 336
    }; /* seccomp never sees them; they do nothing here */

    check_stub("trap", SYS_getrusage, RUSAGE_THREAD, 0, 0, 0);
    for (int number = 0; number < 480; number++)
        if (number != SYS_rt_sigreturn && number != SYS_URETPROBE && number != SYS_UPROBE)
            check_stub(number == SYS_read ? "trap" : "forbidden_syscall", number, (uint64_t)-100, 0,
                       0, 0);
}
END_TEST

/* The runner's own stub, which may make more calls, has the last page of the program's code. */
static uint64_t runner_stub_page(void)
{
    FILE *const file = fopen(BUILD_DIR "/runner/runner", "re");
    struct {
        Elf64_Ehdr file;
        Elf64_Phdr code;
    } headers;
    uint8_t page[PAGE_BYTES];

    ck_assert(file && fread(&headers, sizeof headers, 1, file) == 1);
    const uint64_t offset = headers.code.p_filesz - PAGE_BYTES;
    ck_assert(fseek(file, (long)(headers.code.p_offset + offset), SEEK_SET) == 0 &&
              fread(page, sizeof page, 1, file) == 1 &&
              memmem(page, sizeof page, "\x0f\x05\xc3", 3));
    fclose(file);
    return headers.code.p_vaddr + offset;
}

START_TEST(the_runners_stub_is_gone_and_cannot_come_back)
{
    const uint64_t page = runner_stub_page();

    measuring_done("{'asm': 'movabs rax, %#" PRIx64 "\\nmov al, [rax]'}", page - 1);
    measuring_failed("memory_fault", "", "{'asm': 'movabs rax, %#" PRIx64 "\\nmov al, [rax]'}",
                     page);
    check_stub("forbidden_syscall", SYS_mmap, page, PAGE_BYTES, PROT_READ | PROT_WRITE,
               CONFINE_MMAP_FLAGS);
}
END_TEST

START_TEST(the_stub_maps_only_fresh_pages_of_data)
{
    enum { WRITABLE = PROT_READ | PROT_WRITE };

    check_stub("trap", SYS_mmap, 0x30000, PAGE_BYTES, WRITABLE, CONFINE_MMAP_FLAGS);
    check_stub("forbidden_syscall", SYS_mmap, 0x30000, 1 << 30, WRITABLE, CONFINE_MMAP_FLAGS);
    check_stub("forbidden_syscall", SYS_mmap, 0x30000, (1ULL << 32) + PAGE_BYTES, WRITABLE,
               CONFINE_MMAP_FLAGS);
    check_stub("forbidden_syscall", SYS_mmap, 0x30000, PAGE_BYTES, WRITABLE | PROT_EXEC,
               CONFINE_MMAP_FLAGS);
    check_stub("forbidden_syscall", SYS_mmap, 0x30000, PAGE_BYTES, WRITABLE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED);
    check_stub("forbidden_syscall", SYS_mmap, 0x30000, PAGE_BYTES, WRITABLE,
               CONFINE_MMAP_FLAGS & ~MAP_ANONYMOUS);
    check_stub("forbidden_syscall", SYS_mprotect, SANDBOX_IMAGE_ADDRESS, PAGE_BYTES, WRITABLE, 0);
}
END_TEST

START_TEST(the_stubs_memory_is_capped)
{
    /* Maps page after page until the kernel refuses; ud2 if that takes 256 MiB. */
    measuring_failed("trap", "int3",
                     "{'asm': '" FIND_STUB "2: mov eax, %d\\ncall r15\\ntest rax, rax\\njs 3f\\n"
                     "add rdi, 4096\\ndec ebx\\njnz 2b\\nud2\\n3: int3', 'timeout_ms': 50000, "
                     "'registers': {'rbx': 65536, 'rdi': '0x100000000', 'rsi': 4096, 'rdx': 3, "
                     "'r10': %d, 'r8': -1, 'r9': 0}}",
                     SYS_mmap, CONFINE_MMAP_FLAGS);
}
END_TEST

/* Looks for the secret from start on until memory ends; a trap means that it is there. The job has
 * only its complement, so that it does not find itself. */
static const char *search_for_secret(uint64_t start, const char *memory)
{
    return json_text_at(
        measuring_run(
            "{'asm': '1: mov rax, [rdi]\\ninc rdi\\nnot rax\\ncmp rax, rbx\\njne 1b\\nint3', "
            "'registers': {'rdi': '%#" PRIx64 "', 'rbx': '%#" PRIx64 "'}, 'memory': [%s], "
            "'timeout_ms': 20000}",
            start, ~(uint64_t)0x5ec2e75ec2e75ec2, memory),
        "error.code");
}

START_TEST(a_job_leaves_nothing_for_the_next)
{
    const char *const secret = "{'address': '0x30000', 'size': 4096, 'fill': 'c25ee7c25ee7c25e'}";
    const uint64_t places[] = {SANDBOX_IMAGE_ADDRESS, runner_stub_page() + PAGE_BYTES,
                               SANDBOX_SHARED_ADDRESS, DEFAULT_CODE_ADDRESS, 0x30000};

    ck_assert_str_eq(search_for_secret(SANDBOX_SHARED_ADDRESS, secret), "trap");
    measuring_done(
        "{'asm': 'movabs rax, 0x5ec2e75ec2e75ec2\\nmov [0x30000], rax\\npush rax\\npop rax', "
        "'registers': {'rbx': '0x5ec2e75ec2e75ec2'}, 'memory': [%s]}",
        secret);
    for (size_t i = 0; i < COUNT_OF(places); i++)
        ck_assert_str_eq(search_for_secret(places[i], ""), "memory_fault");
}
END_TEST

START_TEST(a_forged_report_harms_no_one_else)
{
    /* Fills the report with one byte, claims to have finished, and exits. */
    for (int byte = 0; byte < 256; byte += 51) {
        const json_t *job = measuring_run(
            "{'asm': '" FIND_STUB "movabs rbx, %#llx\\nmov edi, [rbx + %zu]\\nadd rdi, rbx\\n"
            "mov rbx, rdi\\nmov ecx, 4096\\nmov al, %d\\nrep stosb\\nmov dword ptr [rbx], %d\\n"
            "mov eax, %d\\nxor edi, edi\\ncall r15'}",
            SANDBOX_SHARED_ADDRESS, offsetof(struct plan, report), byte, STAGE_FINISHED,
            SYS_exit_group);
        ck_assert_str_eq(json_text_at(job, "error.code"), "forbidden_syscall");
    }
    ck_assert_between(measuring_cycles(measuring_done("{'hex': '0fafc0'}")), 2, 4.5);
}
END_TEST

static size_t read_proc(pid_t pid, const char *name, char *text, size_t size)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    FILE *file = fopen(path, "re");
    const size_t length = file ? fread(text, 1, size - 1, file) : 0;
    text[length] = '\0';
    if (file)
        fclose(file);
    return length;
}

static long status_number(pid_t pid, const char *field)
{
    char status[4096];

    read_proc(pid, "status", status, sizeof status);
    const char *found = strstr(status, field);
    return found ? strtol(found + strlen(field), NULL, 10) : -1;
}

/* The cap comes with the last step of confinement. */
static bool is_capped(pid_t pid)
{
    static const char field[] = "Max address space";
    char limits[4096];

    read_proc(pid, "limits", limits, sizeof limits);
    const char *const found = strstr(limits, field);
    return found && strtoull(found + strlen(field), NULL, 10) > 0;
}

/* Waits for a confined process whose grandparent is the daemon. */
static pid_t find_confined_child(pid_t except)
{
    pid_t found = 0;

    while (!found) {
        glob_t processes;
        ck_assert_int_eq(glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &processes), 0);
        for (size_t i = 0; i < processes.gl_pathc; i++) {
            const pid_t pid = (pid_t)strtol(processes.gl_pathv[i] + strlen("/proc/"), NULL, 10);
            const pid_t parent = (pid_t)status_number(pid, "PPid:");
            char name[32];

            read_proc(pid, "comm", name, sizeof name);
            if (pid != except && strcmp(name, "snipbench-run\n") == 0 &&
                status_number(parent, "PPid:") == measuring_daemon.pid && is_capped(pid))
                found = pid;
        }
        globfree(&processes);
    }
    return found;
}

static char *start_endless_job(void)
{
    const char *const job = "{\"hex\": \"ebfe\", \"timeout_ms\": 50000}";

    return strdup(json_text_at(http_post(measuring_daemon.http, "/v1/jobs", job)->json, "id"));
}

START_TEST(the_child_has_nothing_of_the_daemon)
{
    char *id = start_endless_job(), text[8192], pattern[64];
    const pid_t child = find_confined_child(0);
    glob_t descriptors;

    ck_assert_int_eq(status_number(child, "NoNewPrivs:"), 1);
    ck_assert_int_eq(status_number(child, "Seccomp:"), 2);
    ck_assert_uint_eq(read_proc(child, "environ", text, sizeof text), 0);
    ck_assert_uint_gt(read_proc(child, "maps", text, sizeof text), 0);
    for (const char *line = strtok(text, "\n"); line; line = strtok(NULL, "\n")) {
        const uint64_t start = strtoull(line, NULL, 16);
        ck_assert_msg((start >= SANDBOX_IMAGE_ADDRESS && start < SANDBOX_END_ADDRESS) ||
                          strstr(line, "[v") || strstr(line, "[stack]"),
                      "the child has %s", line);
    }
    snprintf(pattern, sizeof pattern, "/proc/%d/fd/*", child);
    glob(pattern, 0, NULL, &descriptors);
    for (size_t i = 0; i < descriptors.gl_pathc; i++) {
        memset(text, 0, sizeof text);
        ck_assert(readlink(descriptors.gl_pathv[i], text, sizeof text - 1) > 0);
        ck_assert_str_eq(text, "anon_inode:[perf_event]");
    }
    globfree(&descriptors);
    http_delete(measuring_daemon.http, "/v1/jobs/%s", id);
    free(id);
}
END_TEST

START_TEST(a_runner_that_dies_is_replaced_and_its_job_is_not_retried_for_ever)
{
    char *const ids[] = {start_endless_job(), start_endless_job()};
    pid_t child = 0;

    /* Three for each: a job that only waits for the runner is not to blame. */
    for (size_t round = 0; round < 3 * COUNT_OF(ids); round++) {
        child = find_confined_child(child);
        kill((pid_t)status_number(child, "PPid:"), SIGKILL);
    }
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        const json_t *job = http_get(measuring_daemon.http, "/v1/jobs/%s?wait=30", ids[i])->json;
        ck_assert_str_eq(json_text_at(job, "error.code"), "internal");
        ck_assert_str_eq(json_text_at(job, "error.detail"),
                         "the runner died 3 times while it ran this job");
        free(ids[i]);
    }
    ck_assert_between(measuring_cycles(measuring_done("{'hex': '0fafc0'}")), 2, 4.5);

    /* The child died with its runner: it is gone, or a zombie, which has no memory. */
    while (status_number(child, "VmSize:") >= 0)
        usleep(1000);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_case("sandbox", &tests);

    measuring_add_fixture(tests);
    tcase_add_loop_test(tests, a_hidden_system_call_is_not_made, 0, 2);
    tcase_add_test(tests, the_other_ways_into_the_kernel_are_closed);
    tcase_add_test(tests, the_stub_kills_for_any_call_but_its_own);
    tcase_add_test(tests, the_stub_maps_only_fresh_pages_of_data);
    tcase_add_test(tests, the_stubs_memory_is_capped);
    tcase_add_test(tests, the_runners_stub_is_gone_and_cannot_come_back);
    tcase_add_test(tests, a_job_leaves_nothing_for_the_next);
    tcase_add_test(tests, a_forged_report_harms_no_one_else);
    tcase_add_test(tests, a_runner_that_dies_is_replaced_and_its_job_is_not_retried_for_ever);
    if (geteuid() == 0)
        tcase_add_test(tests, the_child_has_nothing_of_the_daemon);
    else
        suite_report_skipped("the_child_has_nothing_of_the_daemon",
                             "only root can look into a child");
    return suite;
}
