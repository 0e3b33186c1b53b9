/* The daemon under a service manager, which this test plays. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/suite.h"

enum { FIRST_PASSED_FD = 3, PATIENCE_MS = 30000 };

static struct daemon server;
static int passed_fd, notify_fd;
static const char *passed_count;

static void prepare(void)
{
    daemon_prepare(&server);
    passed_count = "1";
}

static void discard(void)
{
    daemon_discard(&server);
}

static void pass_socket(void)
{
    char pid[16];

    dup2(passed_fd, FIRST_PASSED_FD);
    fcntl(FIRST_PASSED_FD, F_SETFD, 0);
    dup2(FIRST_PASSED_FD, FIRST_PASSED_FD + 1);
    snprintf(pid, sizeof pid, "%d", getpid());
    setenv("LISTEN_PID", pid, 1);
    setenv("LISTEN_FDS", passed_count, 1);
}

static int bind_socket(int type, const void *address, socklen_t size)
{
    const int fd = socket(((const struct sockaddr *)address)->sa_family, type | SOCK_CLOEXEC, 0);

    ck_assert_int_eq(bind(fd, address, size), 0);
    ck_assert(type != SOCK_STREAM || listen(fd, 8) == 0);
    return fd;
}

static struct sockaddr_un scratch_address(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", server.directory, name);
    return address;
}

static void activate_on_ip(int type, in_addr_t host)
{
    const struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(host)}};

    passed_fd = bind_socket(type, &address, sizeof address);
    server.before_exec = pass_socket;
}

static void expect_log(const char *part)
{
    char *const log = daemon_log(&server);

    ck_assert_contains(log, part);
    free(log);
}

static void expect_a_measurement(void)
{
    json_t *const job = http_run_job(server.http, "{\"asm\": \"nop\"}");

    ck_assert_str_eq(json_text_at(job, "state"), "done");
    json_decref(job);
}

START_TEST(a_passed_socket_outlives_the_daemon)
{
    const struct sockaddr_un address = scratch_address("socket");
    char first_url[sizeof server.url];

    if (_i) {
        passed_fd = bind_socket(SOCK_STREAM, &address, sizeof address);
        server.before_exec = pass_socket;
    } else {
        activate_on_ip(SOCK_STREAM, INADDR_LOOPBACK);
    }
    for (int start = 0; start < 2; start++) {
        daemon_launch(&server, NULL);
        if (!start)
            memcpy(first_url, server.url, sizeof first_url);
        ck_assert_str_eq(server.url, first_url);
        expect_a_measurement();
        daemon_signal(&server, SIGTERM);
    }
}

START_TEST(a_passed_public_socket_needs_tokens)
{
    char tokens[DAEMON_PATH_SIZE];

    activate_on_ip(SOCK_STREAM, INADDR_ANY);
    ck_assert_int_eq(daemon_run_to_exit(&server, NULL), 1);
    expect_log("could run code here; set token-file");
    daemon_write_file(&server, "tokens", "0123456789abcdef0123456789abcdef\n", tokens);
    daemon_launch(&server, ARGS("--token-file", tokens));
    ck_assert_contains(server.url, "0.0.0.0");
    daemon_signal(&server, SIGTERM);
}

START_TEST(anything_but_one_stream_is_refused)
{
    activate_on_ip(_i ? SOCK_STREAM : SOCK_DGRAM, INADDR_LOOPBACK);
    passed_count = _i ? "2" : "1";
    ck_assert_int_eq(daemon_run_to_exit(&server, NULL), 1);
    expect_log("one ListenStream=");
}

static void pose_as_journal(void)
{
    struct stat status;
    char stream[48];

    fstat(STDERR_FILENO, &status);
    snprintf(stream, sizeof stream, "%lu:%lu", status.st_dev, status.st_ino);
    setenv("JOURNAL_STREAM", stream, 1);
}

START_TEST(the_journal_gets_one_line_with_its_priority)
{
    setenv("JOURNAL_STREAM", "0:0", 1);
    ck_assert_int_eq(daemon_run_to_exit(&server, ARGS("a\n<0>b")), 2);
    expect_log("snipbenchd: a?<0>b is not an option");
    server.before_exec = pose_as_journal;
    ck_assert_int_eq(daemon_run_to_exit(&server, ARGS("a\n<0>b")), 2);
    expect_log("<3>a?<0>b is not an option");
}

/* Valid until the next call. */
static const char *next_message(void)
{
    static char message[512];

    ck_assert_int_eq(poll(&(struct pollfd){.fd = notify_fd, .events = POLLIN}, 1, PATIENCE_MS), 1);
    const ssize_t size = recv(notify_fd, message, sizeof message - 1, 0);
    ck_assert_int_gt(size, 0);
    message[size] = '\0';
    return message;
}

static void await_message(const char *part)
{
    while (!strstr(next_message(), part))
        continue;
}

static void launch_watched(void)
{
    const struct sockaddr_un address = scratch_address("notify");

    notify_fd = bind_socket(SOCK_DGRAM, &address, sizeof address);
    setenv("NOTIFY_SOCKET", address.sun_path, 1);
    setenv("WATCHDOG_USEC", "400000", 1);
    daemon_launch(&server, ARGS("--cpus", api_one_cpu()));
    const char *const first = next_message();
    ck_assert_contains(first, "READY=1\n");
    ck_assert_contains(first, server.url);
}

START_TEST(a_long_job_is_no_hang)
{
    launch_watched();
    api_occupy_worker(server.http);
    api_submit(server.http, "/v1/jobs", "{\"hex\": \"90\", \"timeout_ms\": 1}");
    await_message("1 running, 1 queued");
    for (int round = 0; round < 13; round++)
        ck_assert_ptr_null(strstr(next_message(), "worker"));
    await_message("WATCHDOG=1");
    daemon_signal(&server, SIGTERM);
    await_message("STOPPING=1");
}

/* One of the daemon's threads, or of their children. */
static pid_t find_task(const char *name)
{
    glob_t tasks;
    pid_t found = 0;

    ck_assert_int_eq(glob("/proc/[0-9]*/task/*/stat", 0, NULL, &tasks), 0);
    for (size_t i = 0; i < tasks.gl_pathc && !found; i++) {
        FILE *const file = fopen(tasks.gl_pathv[i], "re");
        char task[16], own_name[32], parent[16];

        if (file && fscanf(file, "%15s (%31[^)]) %*c %15s", task, own_name, parent) == 3 &&
            !strcmp(own_name, name) &&
            (strtol(tasks.gl_pathv[i] + strlen("/proc/"), NULL, 10) == server.pid ||
             strtol(parent, NULL, 10) == server.pid))
            found = (pid_t)strtol(task, NULL, 10);
        if (file)
            fclose(file);
    }
    globfree(&tasks);
    ck_assert_msg(found, "the daemon has no %s", name);
    return found;
}

static const struct {
    const char *task, *status;
    bool is_process;
} parts[] = {
    {"snipbench-run", "Waiting for a worker", true},
    {"writer", "Waiting for a write to the database", false},
    {"MHD-listen", "Waiting for the HTTP server", false},
};

START_TEST(a_hung_part_starves_the_watchdog)
{
    launch_watched();
    await_message("WATCHDOG=1");
    const pid_t task = find_task(parts[_i].task);

    if (parts[_i].is_process) {
        kill(task, SIGSTOP);
    } else {
        ck_assert_int_eq(ptrace(PTRACE_SEIZE, task, 0, 0), 0);
        ck_assert_int_eq(ptrace(PTRACE_INTERRUPT, task, 0, 0), 0);
        ck_assert_int_eq(waitpid(task, NULL, __WALL), task);
    }
    const pid_t client =
        client_start(&server, NULL, ARGS("run", "--hex", "90", "--timeout-ms", "500"));
    await_message(parts[_i].status);
    for (int round = 0; round < 3; round++)
        ck_assert_ptr_null(strstr(next_message(), "WATCHDOG"));

    ck_assert_int_eq(parts[_i].is_process ? kill(task, SIGCONT) : ptrace(PTRACE_DETACH, task, 0, 0),
                     0);
    await_message("WATCHDOG=1");
    ck_assert_contains(client_finish(&server, client)->out, "(done)");
    expect_log("is overdue");
    close(notify_fd);
    daemon_signal(&server, SIGTERM);
}

START_TEST(the_watchdog_blames_the_job_that_hangs)
{
    launch_watched();
    kill(find_task("snipbench-run"), SIGSTOP);
    const struct id stuck =
        api_submit(server.http, "/v1/jobs", "{\"hex\": \"90\", \"timeout_ms\": 1}");

    await_message("Waiting for a worker");
    close(notify_fd);
    daemon_abort(&server, server.pid);
    daemon_launch(&server, NULL);
    expect_log(stuck.text);
    daemon_signal(&server, SIGTERM);
}

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("systemd", &tests);

    tcase_add_checked_fixture(tests, prepare, discard);
    tcase_add_loop_test(tests, a_passed_socket_outlives_the_daemon, 0, 2);
    tcase_add_test(tests, a_passed_public_socket_needs_tokens);
    tcase_add_loop_test(tests, anything_but_one_stream_is_refused, 0, 2);
    tcase_add_test(tests, the_journal_gets_one_line_with_its_priority);
    tcase_add_test(tests, a_long_job_is_no_hang);
    tcase_add_loop_test(tests, a_hung_part_starves_the_watchdog, 0, COUNT_OF(parts));
    tcase_add_test(tests, the_watchdog_blames_the_job_that_hangs);
    return suite;
}
