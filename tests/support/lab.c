#include "tests/support/lab.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/require.h"

#define SERVER "/usr/sbin/nats-server"
#define LISTENING "Listening for client connections on 127.0.0.1:"

enum { POLL_US = 10000, POLLS = 12000 };

void broker_prepare(struct broker *broker)
{
    *broker = (struct broker){.port = -1};
    daemon_prepare(&broker->process);
}

void broker_launch(struct broker *broker, const char *config)
{
    struct daemon *const process = &broker->process;
    char config_path[DAEMON_PATH_SIZE], log_path[DAEMON_PATH_SIZE], port[16];

    daemon_write_file(process, "nats.conf", config ? config : "", config_path);
    daemon_write_file(process, "log", "", log_path);
    snprintf(port, sizeof port, "%d", broker->port);
    process->pid = fork();
    REQUIRE(process->pid >= 0, "cannot fork");
    if (process->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (process->before_exec)
            process->before_exec();
        execl(SERVER, SERVER, "--config", config_path, "--addr", "127.0.0.1", "--port", port,
              "--jetstream", "--store_dir", process->directory, "--log", log_path, NULL);
        perror(SERVER);
        _exit(127);
    }
    daemon_await_log(process, "Server is ready");

    char *const log = daemon_log(process);
    broker->port = (int)strtol(strstr(log, LISTENING) + strlen(LISTENING), NULL, 10);
    snprintf(broker->url, sizeof broker->url, "nats://127.0.0.1:%d", broker->port);
    free(log);
}

void broker_start(struct broker *broker)
{
    broker_prepare(broker);
    broker_launch(broker, NULL);
}

void broker_kill(struct broker *broker)
{
    const pid_t pid = broker->process.pid;

    REQUIRE(pid > 0 && kill(pid, SIGKILL) == 0 && waitpid(pid, NULL, 0) == pid, "no broker runs");
    broker->process.pid = 0;
}

void broker_stop(struct broker *broker)
{
    if (broker->process.pid)
        broker_kill(broker);
    daemon_discard(&broker->process);
}

void lab_launch(struct daemon *daemon, const struct broker *broker, const char *hostname,
                const char *cpus)
{
    daemon_launch(daemon, ARGS("--nats", broker->url, "--hostname", hostname, "--cpus", cpus));
}

void lab_join(struct daemon *daemon, const struct broker *broker, const char *hostname,
              const char *cpus)
{
    daemon_prepare(daemon);
    lab_launch(daemon, broker, hostname, cpus);
}

const json_t *lab_await_host(struct http *http, const char *hostname, bool alive)
{
    for (int polls = 0;; polls++) {
        const struct http_reply *const reply = http_get(http, "/v1/hosts");
        const json_t *host = NULL;
        size_t index = 0;

        json_array_foreach (json_at(reply->json, "items"), index, host)
            if (!strcmp(json_text_at(host, "hostname"), hostname) &&
                json_is_true(json_at(host, "alive")) == alive)
                return host;
        REQUIRE(polls < POLLS, "%s is not %s: %s", hostname, alive ? "alive" : "down", reply->body);
        usleep(POLL_US);
    }
}

void lab_await_done(struct http *http, const char *batch, double count)
{
    for (int polls = 0;; polls++) {
        const struct http_reply *const reply = http_get(http, "/v1/batches/%s", batch);

        if (json_number_at(reply->json, "done") >= count)
            return;
        REQUIRE(polls < POLLS && json_number_at(reply->json, "failed") == 0,
                "the batch does not get on: %s", reply->body);
        usleep(POLL_US);
    }
}
