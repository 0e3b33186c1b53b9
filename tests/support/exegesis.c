#include "tests/support/exegesis.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/macros.h"
#include "tests/support/figure.h"
#include "tests/support/require.h"

static double time_once(const char *mode, const char *first, const char *second)
{
    const char *const named = getenv("EXEGESIS");
    const char *const program = named ? named : "llvm-exegesis-19";
    const char *const arguments[] = {program, mode,   "--use-dummy-perf-counters",
                                     first,   second, NULL};
    posix_spawn_file_actions_t actions;
    int status = 0;
    pid_t pid;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    const double start = figure_now_seconds();
    REQUIRE(posix_spawnp(&pid, program, &actions, NULL, (char *const *)arguments, environ) == 0,
            "cannot run %s; `make setup-bench` installs it", program);
    REQUIRE(waitpid(pid, &status, 0) == pid && status == 0, "%s failed", program);
    const double seconds = figure_now_seconds() - start;
    posix_spawn_file_actions_destroy(&actions);
    return seconds;
}

double exegesis_single_seconds(void)
{
    static const char snippet[] = "# LLVM-EXEGESIS-DEFREG RAX 3\nimulq %rax, %rax\n";
    char option[] = "--snippets-file=/tmp/snipbench-XXXXXX";
    char *const path = strchr(option, '=') + 1;
    const int fd = mkstemp(path);
    double seconds[21];

    REQUIRE(fd >= 0 && write(fd, snippet, strlen(snippet)) > 0, "cannot write %s", path);
    close(fd);
    for (size_t i = 0; i < COUNT_OF(seconds); i++)
        seconds[i] = time_once("--mode=latency", option, NULL);
    unlink(path);
    return figure_median(seconds, COUNT_OF(seconds));
}

enum { OPCODES_A_ROUND = 10, MOST_ROUNDS = 31 };

static double time_rounds(int rounds)
{
    static const char opcodes[] =
        "ADD64rr,IMUL64rr,SHL64ri,XOR32rr,MOV64rr,ADDPSrr,MULSDrr,PADDDrr,BSWAP64r,CMP64rr,";
    char option[MOST_ROUNDS * sizeof opcodes + 16];
    char *end = stpcpy(option, "--opcode-name=");

    for (int round = 0; round < rounds; round++)
        end = stpcpy(end, opcodes);
    end[-1] = '\0';
    return time_once("--mode=inverse_throughput", "--repetition-mode=loop", option);
}

double exegesis_bulk_seconds(void)
{
    double seconds[3];

    for (size_t i = 0; i < COUNT_OF(seconds); i++)
        seconds[i] =
            (time_rounds(MOST_ROUNDS) - time_rounds(1)) / ((MOST_ROUNDS - 1) * OPCODES_A_ROUND);
    return figure_median(seconds, COUNT_OF(seconds));
}
