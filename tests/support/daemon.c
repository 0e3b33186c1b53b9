#include "tests/support/daemon.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/require.h"

enum { MAX_ARGS = 32, POLL_US = 2000, START_POLLS = 15000 };

static void scratch_path(const struct daemon *daemon, const char *name, char path[DAEMON_PATH_SIZE])
{
    snprintf(path, DAEMON_PATH_SIZE, "%s/%s", daemon->directory, name);
}

/* A file that is missing reads as empty. */
static char *read_text(const char *path)
{
    FILE *const file = fopen(path, "re");
    char *text = NULL;
    size_t capacity = 0;

    if (!file || getdelim(&text, &capacity, '\0', file) < 0) {
        free(text);
        text = strdup("");
    }
    if (file)
        fclose(file);
    return text;
}

char *daemon_read_file(const struct daemon *daemon, const char *name)
{
    char path[DAEMON_PATH_SIZE];

    scratch_path(daemon, name, path);
    return read_text(path);
}

char *daemon_log(const struct daemon *daemon)
{
    return daemon_read_file(daemon, "log");
}

void daemon_await_log(const struct daemon *daemon, const char *text)
{
    for (int polls = 0;; polls++) {
        char *const log = daemon_log(daemon);
        const bool found = strstr(log, text) != NULL;
        REQUIRE(found || polls < START_POLLS, "no \"%s\" in the log:\n%s", text, log);
        free(log);
        if (found)
            return;
        usleep(POLL_US);
    }
}

void daemon_write_file(const struct daemon *daemon, const char *name, const char *text,
                       char path[DAEMON_PATH_SIZE])
{
    scratch_path(daemon, name, path);
    FILE *const file = fopen(path, "we");
    REQUIRE(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

void daemon_prepare(struct daemon *daemon)
{
    *daemon = (struct daemon){.directory = "/tmp/snipbench-test-XXXXXX"};
    REQUIRE(mkdtemp(daemon->directory), "cannot make a scratch directory");
    scratch_path(daemon, "snipbench.db", daemon->database);
}

static void spawn(struct daemon *daemon, const char *const *args)
{
    const char *const program = getenv("TESTED_DAEMON") ?: BUILD_DIR "/snipbenchd";
    const char *argv[MAX_ARGS] = {program, "--listen", "127.0.0.1:0", "--db", daemon->database};
    char log_path[DAEMON_PATH_SIZE];

    for (size_t count = 5; args && *args; args++) {
        REQUIRE(count < MAX_ARGS - 1, "too many arguments");
        argv[count++] = *args;
    }
    scratch_path(daemon, "log", log_path);
    const int log = open(log_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    REQUIRE(log >= 0, "cannot create %s", log_path);
    daemon->pid = fork();
    REQUIRE(daemon->pid >= 0, "cannot fork");
    if (daemon->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(log, STDOUT_FILENO);
        dup2(log, STDERR_FILENO);
        if (daemon->before_exec)
            daemon->before_exec();
        execv(program, (char *const *)argv);
        perror(program);
        _exit(127);
    }
    close(log);
}

static bool read_url(struct daemon *daemon)
{
    char *const log = daemon_log(daemon);
    const char *const line = strstr(log, "listening on ");
    const bool found =
        line && strchr(line, '\n') && sscanf(line, "listening on %127s", daemon->url) == 1;

    free(log);
    return found;
}

void daemon_launch(struct daemon *daemon, const char *const *args)
{
    spawn(daemon, args);
    for (int polls = 0; !read_url(daemon); polls++) {
        REQUIRE(polls < START_POLLS && waitpid(daemon->pid, NULL, WNOHANG) == 0,
                "the daemon did not start:\n%s", daemon_log(daemon));
        usleep(POLL_US);
    }
    daemon->http = http_connect(daemon->url);
}

void daemon_start(struct daemon *daemon, const char *const *args)
{
    daemon_prepare(daemon);
    daemon_launch(daemon, args);
}

static int reap(struct daemon *daemon)
{
    int status = 0;

    REQUIRE(waitpid(daemon->pid, &status, 0) == daemon->pid, "cannot wait for the daemon");
    daemon->pid = 0;
    return status;
}

int daemon_run_to_exit(struct daemon *daemon, const char *const *args)
{
    spawn(daemon, args);
    const int status = reap(daemon);
    REQUIRE(WIFEXITED(status), "the daemon crashed:\n%s", daemon_log(daemon));
    return WEXITSTATUS(status);
}

void daemon_signal(struct daemon *daemon, int signal_number)
{
    REQUIRE(daemon->pid > 0 && kill(daemon->pid, signal_number) == 0, "no daemon is running");
    const int status = reap(daemon);
    REQUIRE(status == 0 || signal_number == SIGKILL, "the daemon ended with status %#x:\n%s",
            status, daemon_log(daemon));
    http_close(daemon->http);
    daemon->http = NULL;
}

void daemon_abort(struct daemon *daemon, pid_t thread)
{
    REQUIRE(prlimit(daemon->pid, RLIMIT_CORE, &(struct rlimit){0}, NULL) == 0 &&
                tgkill(daemon->pid, thread, SIGABRT) == 0 && reap(daemon) != 0,
            "cannot abort the daemon");
    http_close(daemon->http);
    daemon->http = NULL;
}

void daemon_kill_while_starting(struct daemon *daemon, const char *const *args, unsigned after_us)
{
    spawn(daemon, args);
    usleep(after_us);
    kill(daemon->pid, SIGKILL);
    REQUIRE(reap(daemon) == SIGKILL, "the daemon ended by itself:\n%s", daemon_log(daemon));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

void daemon_discard(struct daemon *daemon)
{
    /* A browser that is on its way out may still write there. */
    for (int tries = 1; nftw(daemon->directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS) != 0;
         tries++) {
        REQUIRE(tries < 200, "cannot remove %s", daemon->directory);
        usleep(100000);
    }
}

void daemon_stop(struct daemon *daemon)
{
    daemon_signal(daemon, SIGTERM);
    daemon_discard(daemon);
}

/* 0 if the process or the field is gone. */
static long status_field(long pid, const char *field)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%ld/status", pid);
    char *const status = read_text(path);
    const char *const found = strstr(status, field);
    const long value = found ? strtol(found + strlen(field), NULL, 10) : 0;
    free(status);
    return value;
}

static bool is_below(const struct daemon *daemon, long pid)
{
    do
        pid = status_field(pid, "\nPPid:");
    while (pid > 0 && pid != daemon->pid);
    return pid == daemon->pid;
}

static double sum_over_descendants(const struct daemon *daemon, double (*value_of)(long pid))
{
    glob_t processes;
    double sum = 0;

    REQUIRE(glob("/proc/[0-9]*", 0, NULL, &processes) == 0, "cannot list processes");
    for (size_t i = 0; i < processes.gl_pathc; i++) {
        const long pid = strtol(processes.gl_pathv[i] + strlen("/proc/"), NULL, 10);

        if (is_below(daemon, pid))
            sum += value_of(pid);
    }
    globfree(&processes);
    return sum;
}

static double one(long pid)
{
    (void)pid;
    return 1;
}

size_t daemon_count_descendants(const struct daemon *daemon)
{
    return (size_t)sum_over_descendants(daemon, one);
}

/* With those of its children that have ended. */
static double cpu_seconds(long pid)
{
    enum { FIRST_TIME = 12, TIMES = 4 }; /* fields after the name */
    char path[64];
    double ticks = 0;

    snprintf(path, sizeof path, "/proc/%ld/stat", pid);
    char *const stat = read_text(path);
    const char *field = strrchr(stat, ')');
    for (int i = 1; i < FIRST_TIME + TIMES && field && (field = strchr(field + 1, ' ')); i++)
        ticks += i < FIRST_TIME ? 0 : strtod(field, NULL);
    free(stat);
    return ticks / (double)sysconf(_SC_CLK_TCK);
}

double daemon_cpu_seconds(const struct daemon *daemon)
{
    return cpu_seconds(daemon->pid) + sum_over_descendants(daemon, cpu_seconds);
}

size_t daemon_peak_rss_bytes(const struct daemon *daemon)
{
    const long kilobytes = status_field(daemon->pid, "\nVmHWM:");

    REQUIRE(kilobytes > 0, "cannot read the daemon's memory use");
    return (size_t)kilobytes * 1024;
}

/* With a target_start other than "", only links whose target starts so. */
static size_t count_files(const struct daemon *daemon, const char *folder, const char *target_start)
{
    char pattern[64];
    glob_t files;

    snprintf(pattern, sizeof pattern, "/proc/%d/%s/*", daemon->pid, folder);
    REQUIRE(glob(pattern, GLOB_NOSORT, NULL, &files) == 0, "cannot list %s", pattern);
    size_t count = 0;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char target[16] = "";
        const bool is_link = readlink(files.gl_pathv[i], target, sizeof target - 1) > 0;
        count +=
            !*target_start || (is_link && !strncmp(target, target_start, strlen(target_start)));
    }
    globfree(&files);
    return count;
}

struct footprint daemon_footprint(const struct daemon *daemon)
{
    return (struct footprint){.processes = (long)daemon_count_descendants(daemon),
                              .threads = (long)count_files(daemon, "task", ""),
                              .descriptors = (long)count_files(daemon, "fd", ""),
                              .sockets = (long)count_files(daemon, "fd", "socket:"),
                              .heap_kib = status_field(daemon->pid, "\nRssAnon:"),
                              .runner_kib = status_field(daemon_runner(daemon), "\nVmSize:")};
}

pid_t daemon_runner(const struct daemon *daemon)
{
    glob_t names;
    pid_t found = 0;

    REQUIRE(glob("/proc/[0-9]*/comm", GLOB_NOSORT, NULL, &names) == 0, "cannot list processes");
    for (size_t i = 0; i < names.gl_pathc && !found; i++) {
        const long pid = strtol(names.gl_pathv[i] + strlen("/proc/"), NULL, 10);
        char *const name = read_text(names.gl_pathv[i]);
        /* A zombie has no memory. */
        if (!strcmp(name, "snipbench-run\n") && status_field(pid, "\nPPid:") == daemon->pid &&
            status_field(pid, "\nVmSize:"))
            found = (pid_t)pid;
        free(name);
    }
    globfree(&names);
    return found;
}
