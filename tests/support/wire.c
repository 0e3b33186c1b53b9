#include "tests/support/wire.h"

#include <arpa/inet.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/require.h"

enum { POLL_US = 5000, MOST_POLLS = 6000 };

void wire_send(int fd, const char *data, size_t size)
{
    REQUIRE(send(fd, data, size, MSG_NOSIGNAL) == (ssize_t)size, "cannot send to the daemon");
}

int wire_open(const struct daemon *daemon, const char *format, ...)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)strtol(strrchr(daemon->url, ':') + 1, NULL, 10)),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    va_list args;

    REQUIRE(fd >= 0 && connect(fd, (const struct sockaddr *)&address, sizeof address) == 0,
            "cannot connect to %s", daemon->url);
    va_start(args, format);
    vdprintf(fd, format, args);
    va_end(args);
    return fd;
}

int wire_status(int fd)
{
    char line[sizeof "HTTP/1.1 200"] = "";

    recv(fd, line, sizeof line - 1, MSG_WAITALL);
    return (int)strtol(line + strlen("HTTP/1.1 "), NULL, 10);
}

double wire_metric(struct http *http, const char *name)
{
    char start[256];

    snprintf(start, sizeof start, "\n%s ", name);
    const char *const line = strstr(http_get(http, "/metrics")->body, start);
    return line ? strtod(line + strlen(start), NULL) : -1;
}

void wire_await_metric(struct http *http, const char *name, double value)
{
    for (int polls = 0; wire_metric(http, name) != value; polls++) {
        REQUIRE(polls < MOST_POLLS, "%s is %g, not %g", name, wire_metric(http, name), value);
        usleep(POLL_US);
    }
}
