#include "tests/support/client.h"

#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/require.h"

enum { MAX_ARGS = 64 };

static void become_client(const struct daemon *daemon, const struct client_setup *setup,
                          const char *const *argv)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    REQUIRE(chdir(daemon->directory) == 0 && freopen("client.in", "r", stdin) &&
                freopen("client.out", "w", stdout) &&
                freopen(setup->error_path ? setup->error_path : "client.err", "w", stderr),
            "cannot redirect the client");
    REQUIRE(daemon->url[0], "without a URL the client would try the default one");
    setenv("SNIPBENCH_URL", daemon->url, 1);
    unsetenv("SNIPBENCH_TOKEN");
    for (const char *const *line = setup->environment; line && *line; line++)
        putenv((char *)*line);
    execv(argv[0], (char *const *)argv);
    abort();
}

pid_t client_start(const struct daemon *daemon, const struct client_setup *setup,
                   const char *const *args)
{
    static const struct client_setup plain;
    char program[PATH_MAX], path[DAEMON_PATH_SIZE];
    const char *argv[MAX_ARGS] = {program};

    if (!setup)
        setup = &plain;
    REQUIRE(realpath(setup->program ? setup->program : BUILD_DIR "/snipbench", program),
            "the client is not built");
    for (size_t count = 1; *args; args++) {
        REQUIRE(count < MAX_ARGS - 1, "too many arguments");
        argv[count++] = *args;
    }
    daemon_write_file(daemon, "client.in", setup->input ? setup->input : "", path);
    fflush(NULL);
    const pid_t pid = fork();
    REQUIRE(pid >= 0, "cannot fork");
    if (pid == 0)
        become_client(daemon, setup, argv);
    return pid;
}

const struct client_output *client_finish(const struct daemon *daemon, pid_t pid)
{
    static struct client_output output;
    int status = 0;

    REQUIRE(waitpid(pid, &status, 0) == pid, "cannot wait for the client");
    free(output.out);
    free(output.err);
    json_decref(output.lines);
    output = (struct client_output){WEXITSTATUS(status), daemon_read_file(daemon, "client.out"),
                                    daemon_read_file(daemon, "client.err"), json_array()};
    REQUIRE(WIFEXITED(status) && !strstr(output.err, "Sanitizer") &&
                !strstr(output.err, "runtime error"),
            "the client crashed:\n%s", output.err);
    for (const char *line = output.out, *end; (end = strchr(line, '\n')); line = end + 1)
        json_array_append_new(output.lines, json_loadb(line, (size_t)(end - line), 0, NULL));
    return &output;
}

const struct client_output *client_expect(const struct daemon *daemon, int status,
                                          const struct client_setup *setup, const char *const *args)
{
    const struct client_output *const output =
        client_finish(daemon, client_start(daemon, setup, args));

    REQUIRE(output->status == status, "snipbench %s: status %d, not %d:\n%.2000s%s",
            args[0] ? args[0] : "", output->status, status, output->out, output->err);
    return output;
}
