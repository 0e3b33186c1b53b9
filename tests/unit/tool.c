/* The confinement of external programs, tried with cat and as on scratch files. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/code/assembled.h"
#include "daemon/sandbox/spawn_rules.h"
#include "daemon/sandbox/tool.h"
#include "proto/macros.h"
#include "tests/support/daemon.h"
#include "tests/support/suite.h"

#define CAT "/bin/cat"
#define AS "/usr/bin/as"

static const struct spawn_limits limits = {256 << 20, 4 << 20, 50, 1};
static const char endless[] = ".rept 9999\n.rept 9999\n.rept 9999\n.endr\n.endr\n.endr\n";
static struct error err;

static struct tool *create(const char *const *argv, uint32_t wall_ms, uint32_t ahead)
{
    struct tool *const tool =
        tool_create(&(struct tool_spec){argv, .limits = limits, wall_ms, ahead}, &err);

    ck_assert_msg(tool, "%s", err.message);
    return tool;
}

static struct tool_result run_once(const char *const *argv, uint32_t wall_ms, const char *input)
{
    struct tool *const tool = create(argv, wall_ms, 0);
    struct tool_result result;

    ck_assert_msg(tool_run(tool, input, strlen(input), &result, &err), "%s", err.message);
    tool_destroy(tool);
    return result;
}

/* Lasts until the next call; empty if the file is. */
static const char *read_proc(pid_t pid, const char *name)
{
    static char text[8192];

    snprintf(text, sizeof text, "/proc/%d/%s", pid, name);
    const int file = open(text, O_RDONLY);
    const ssize_t size = read(file, text, sizeof text - 1);

    ck_assert_msg(size >= 0 && !close(file), "%s", name);
    text[size] = '\0';
    return text;
}

/* Waits for a child of parent that runs program, by its place from 0. A prototype is the first. */
static pid_t find_child(pid_t parent, const char *program, int place)
{
    char name[320];

    for (;; usleep(1000)) {
        snprintf(name, sizeof name, "/proc/%d/task", parent);
        DIR *const tasks = opendir(name);
        pid_t child = 0;

        for (const struct dirent *task; !child && (task = readdir(tasks));) {
            snprintf(name, sizeof name, "task/%s/children", task->d_name);
            char *list = task->d_name[0] == '.' ? "" : (char *)read_proc(parent, name);

            for (int i = 0; i <= place; i++)
                child = (pid_t)strtol(list, &list, 10);
        }
        closedir(tasks);
        if (child && !strcmp(read_proc(child, "cmdline"), program))
            return child;
    }
}

START_TEST(a_waiting_tool_has_nothing_of_ours)
{
    const int inheritable = fcntl(STDERR_FILENO, F_DUPFD, 100);
    const char *const *const argv = ARGS(CAT);
    struct tool *const tool = create(argv, 30000, 1);
    const pid_t pid = find_child(getpid(), CAT, 1);
    char path[64];

    while (!strstr(read_proc(pid, "status"), "Seccomp:\t2"))
        usleep(1000);

    ck_assert_str_eq(read_proc(pid, "environ"), "LD_PRELOAD=/proc/self/fd/0");
    const char *const status = read_proc(pid, "status");

    ck_assert(strstr(status, "NoNewPrivs:\t1"));
    ck_assert(strstr(status, "CapPrm:\t0000000000000000"));
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, inheritable);
    ck_assert(access(path, F_OK) && errno == ENOENT);
    tool_destroy(tool);
    ck_assert(wait(NULL) < 0 && errno == ECHILD);
}
END_TEST

/* Files in memory are on no path, so only a process's own Landlock domain guards them. */
START_TEST(a_copy_cannot_open_the_files_of_its_kin)
{
    struct daemon scratch;
    char link[DAEMON_PATH_SIZE], target[64];
    struct tool_result result;

    daemon_prepare(&scratch);
    daemon_write_file(&scratch, "link", "", link);
    const char *const *const argv = ARGS(CAT, "-", link);
    struct tool *const tool = create(argv, 30000, 2);
    const pid_t owner = find_child(getpid(), CAT, _i); /* the prototype, itself, the next copy */

    snprintf(target, sizeof target, "/proc/%d/fd/%d", owner, _i ? 3 : 1);
    ck_assert(!unlink(link) && !symlink(target, link));
    ck_assert(tool_run(tool, "", 0, &result, &err));
    ck_assert_int_eq(result.end, _i == 1 ? TOOL_SUCCEEDED : TOOL_FAILED);
    ck_assert(_i == 1 || strstr((char *)result.messages.data, "Permission denied"));
    tool_result_free(&result);
    tool_destroy(tool);
    daemon_discard(&scratch);
}
END_TEST

START_TEST(only_libraries_can_be_read_and_nothing_written)
{
    struct daemon scratch;
    char secret[DAEMON_PATH_SIZE], environment[64];

    daemon_prepare(&scratch);
    daemon_write_file(&scratch, "secret", "swordfish", secret);
    snprintf(environment, sizeof environment, "/proc/%d/environ", getpid());
    const char *const *const denied[] = {ARGS(CAT, secret), ARGS(CAT, environment),
                                         ARGS(AS, "-o", secret)};

    for (size_t i = 0; i < COUNT_OF(denied); i++) {
        struct tool_result result = run_once(denied[i], 30000, "nop\n");

        ck_assert_int_eq(result.end, TOOL_FAILED);
        ck_assert_msg(strstr((char *)result.messages.data, "Permission denied"), "%s",
                      result.messages.data);
        tool_result_free(&result);
    }
    char *const kept = daemon_read_file(&scratch, "secret");
    struct tool_result allowed = run_once(ARGS(CAT, CAT), 30000, "");

    ck_assert_str_eq(kept, "swordfish");
    ck_assert_mem_eq(allowed.messages.data, "\177ELF", 4);
    tool_result_free(&allowed);
    free(kept);
    daemon_discard(&scratch);
}
END_TEST

/* Each would be harmless if it were let through. */
static const long denied_calls[][4] = {
    {SYS_socket, AF_INET, SOCK_STREAM},
    {SYS_fork},
    {SYS_clone, SIGCHLD},
    {SYS_clone3},
    {SYS_kill},
    {SYS_ptrace, -1},
    {SYS_process_vm_readv},
    {SYS_unlink},
    {SYS_truncate},
    {SYS_io_uring_setup},
    {SYS_openat, AT_FDCWD, 0, O_RDONLY | O_TRUNC},
    {SYS_openat, AT_FDCWD, 0, O_ACCMODE},
    {SYS_prlimit64, 0, -1, 1},
    {SYS_prctl},
    {SYS_sched_setaffinity},
};

START_TEST(the_filter_denies)
{
    const long *const call = denied_calls[_i];
    struct sock_fprog filter;
    int status;

    ck_assert(spawn_rules_calls(&filter, &err));
    if (!fork()) {
        const bool denied = !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
                            !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) &&
                            syscall(call[0], call[1], call[2], call[3], 0L, 0L, 0L) < 0 &&
                            errno == ENOSYS;

        syscall(SYS_exit_group, !denied);
    }
    ck_assert(wait(&status) > 0 && status == 0);
    free(filter.filter);
}
END_TEST

START_TEST(without_confinement_nothing_runs)
{
    static const int steps[] = {SCMP_SYS(landlock_create_ruleset), SCMP_SYS(landlock_restrict_self),
                                SCMP_SYS(seccomp)};
    const struct tool_spec spec = {ARGS(CAT), .limits = limits, 30000, 1};
    scmp_filter_ctx kernel = seccomp_init(SCMP_ACT_ALLOW);
    struct tool_result result;

    ck_assert(!seccomp_rule_add(kernel, SCMP_ACT_ERRNO(ENOSYS), steps[_i], 0) &&
              !seccomp_load(kernel));
    seccomp_release(kernel);
    struct tool *const tool = tool_create(&spec, &err);

    ck_assert(!tool || !tool_run(tool, "", 0, &result, &err));
    ck_assert_msg(strstr(err.message, _i < 2 ? "Landlock" : "seccomp"), "%s", err.message);
    tool_destroy(tool);
}
END_TEST

START_TEST(the_wall_clock_ends_a_run)
{
    struct tool_result result = run_once(ARGS(AS, "-o", TOOL_OUTPUT_PATH), 50, endless);

    ck_assert_int_eq(result.end, TOOL_OUT_OF_TIME);
    ck_assert(wait(NULL) < 0 && errno == ECHILD);
    tool_result_free(&result);
}
END_TEST

START_TEST(a_busy_tool_dies_with_its_owner)
{
    int status;

    ck_assert(!prctl(PR_SET_CHILD_SUBREAPER, 1));
    const pid_t owner = fork();

    if (!owner) {
        run_once(ARGS(AS, "-o", TOOL_OUTPUT_PATH), 50000, endless);
        _exit(EXIT_FAILURE);
    }
    const pid_t tool = find_child(owner, AS, 0);

    ck_assert(!kill(owner, SIGKILL) && waitpid(owner, NULL, 0) == owner);
    alarm(20); /* well before its own limits would end it */
    ck_assert(waitpid(tool, &status, 0) == tool && WIFSIGNALED(status));
}
END_TEST

/* Returns the tool if every input came back. */
static void *echo_many(void *tool)
{
    for (int i = 0; i < 20; i++) {
        char input[64];
        struct tool_result result;
        struct error failure;
        const int size = snprintf(input, sizeof input, "%d %d", gettid(), i);

        if (!tool_run(tool, input, size, &result, &failure))
            return NULL;
        const bool same =
            result.end == TOOL_SUCCEEDED && !strcmp((char *)result.messages.data, input);

        tool_result_free(&result);
        if (!same)
            return NULL;
    }
    return tool;
}

START_TEST(threads_share_a_tool_whose_prototype_or_spare_was_killed)
{
    const char *const *const argv = ARGS(CAT);
    struct tool *const tool = create(argv, 30000, 2);
    const pid_t spare = find_child(getpid(), CAT, _i);
    pthread_t threads[4];
    siginfo_t ended;
    void *outcome;

    find_child(getpid(), CAT, 2); /* so the first copy is in stock */
    while (!strstr(read_proc(find_child(getpid(), CAT, 0), "status"), "State:\tS"))
        usleep(1000); /* until the prototype has told of the second */
    ck_assert(!kill(spare, SIGKILL) && !waitid(P_PID, spare, &ended, WEXITED | WNOWAIT));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        ck_assert(!pthread_create(&threads[i], NULL, echo_many, tool));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        ck_assert(!pthread_join(threads[i], &outcome) && outcome);
    tool_destroy(tool);
    ck_assert(wait(NULL) < 0 && errno == ECHILD);
}
END_TEST

START_TEST(a_damaged_object_is_never_read_out_of_bounds)
{
    struct tool_result result =
        run_once(ARGS(AS, "-o", TOOL_OUTPUT_PATH), 30000, ".globl f\nf: call f\nloop f\nend = 1\n");
    unsigned seed = 4, intact = 0;

    for (int round = 0; round < 20000; round++) {
        struct bytes object;

        ck_assert(bytes_copy(&object, result.output.data,
                             result.output.size - (round % 16 ? 0 : rand_r(&seed) % 300)));
        for (int i = rand_r(&seed) % 4; i > 0; i--)
            object.data[rand_r(&seed) % object.size] = rand_r(&seed);
        const struct assembled read = assembled_read(&object, "end");

        if (read.fault == ASSEMBLED_OK) {
            ck_assert(read.code.data >= object.data &&
                      read.code.data + read.code.size <= object.data + object.size);
            intact++;
        }
        free(object.data);
    }
    ck_assert(intact > 1000 && intact < 19000);
    tool_result_free(&result);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *const suite = suite_with_case("tool", &tests);

    tcase_add_test(tests, a_waiting_tool_has_nothing_of_ours);
    tcase_add_loop_test(tests, a_copy_cannot_open_the_files_of_its_kin, 0, 3);
    tcase_add_test(tests, only_libraries_can_be_read_and_nothing_written);
    tcase_add_loop_test(tests, the_filter_denies, 0, COUNT_OF(denied_calls));
    tcase_add_loop_test(tests, without_confinement_nothing_runs, 0, 3);
    tcase_add_test(tests, the_wall_clock_ends_a_run);
    tcase_add_test(tests, a_busy_tool_dies_with_its_owner);
    tcase_add_loop_test(tests, threads_share_a_tool_whose_prototype_or_spare_was_killed, 0, 2);
    tcase_add_test(tests, a_damaged_object_is_never_read_out_of_bounds);
    return suite;
}
