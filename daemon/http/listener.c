#include "daemon/http/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#define UNIX_PREFIX "unix:"

static const char *unix_path(const char *address)
{
    return strncmp(address, UNIX_PREFIX, strlen(UNIX_PREFIX)) ? NULL
                                                              : address + strlen(UNIX_PREFIX);
}

static bool bind_and_listen(const struct sockaddr *address, socklen_t size, struct listener *out,
                            struct error *err)
{
    const int on = 1;

    out->fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (out->fd < 0)
        return error_system(err, "make a socket");
    if (address->sa_family == AF_UNIX) {
        /* bind gives the file this mode, less the umask. Whoever may write it may run code. */
        if (fchmod(out->fd, 0660) != 0)
            return error_system(err, "set the socket's mode");
    } else {
        setsockopt(out->fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
        setsockopt(out->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    }
    if (bind(out->fd, address, size) == 0 && listen(out->fd, SOMAXCONN) == 0)
        return true;
    return error_set(err, ERROR_INVALID, "%s; give --listen another address", strerror(errno));
}

/* A daemon that was killed leaves its socket's file behind. */
static void remove_stale_socket(const struct sockaddr_un *address)
{
    struct stat status;

    if (lstat(address->sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return;
    const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return;
    if (connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 &&
        errno == ECONNREFUSED)
        unlink(address->sun_path);
    close(probe);
}

static bool open_unix(const char *path, struct listener *out, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (!*path || strlen(path) >= sizeof address.sun_path)
        return error_set(err, ERROR_INVALID, "give a path of 1 to %zu bytes",
                         sizeof address.sun_path - 1);
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    snprintf(out->url, sizeof out->url, UNIX_PREFIX "%s", address.sun_path);
    remove_stale_socket(&address);
    return bind_and_listen((const struct sockaddr *)&address, sizeof address, out, err);
}

static bool is_loopback(const struct sockaddr *address)
{
    const struct sockaddr_in *const v4 = (const void *)address;
    const struct sockaddr_in6 *const v6 = (const void *)address;

    if (address->sa_family == AF_INET)
        return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return address->sa_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

static bool name_bound_address(struct listener *listener, struct error *err)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[INET6_ADDRSTRLEN + 20], port[8];

    if (getsockname(listener->fd, (struct sockaddr *)&bound, &size) != 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return error_system(err, "read the bound address");
    listener->public = !is_loopback((const struct sockaddr *)&bound);
    snprintf(listener->url, sizeof listener->url,
             bound.ss_family == AF_INET6 ? "http://[%s]:%s" : "http://%s:%s", host, port);
    return true;
}

static bool open_tcp(const char *address, bool may_be_public, struct listener *out,
                     struct error *err)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    char host[256], port[6];
    int end = 0;

    if ((sscanf(address, "[%255[^]]]:%5[0-9]%n", host, port, &end) != 2 &&
         sscanf(address, "%255[^:]:%5[0-9]%n", host, port, &end) != 2) ||
        address[end] || strtol(port, NULL, 10) > UINT16_MAX)
        return error_set(err, ERROR_INVALID,
                         "give HOST:PORT, such as 127.0.0.1:7780 or [::1]:7780, or unix:PATH");
    const int status = getaddrinfo(host, port, &hints, &found);
    if (status != 0)
        return error_set(err, ERROR_INVALID, "%s", gai_strerror(status));

    const bool ok = may_be_public || is_loopback(found->ai_addr)
                        ? bind_and_listen(found->ai_addr, found->ai_addrlen, out, err)
                        : error_set(err, ERROR_INVALID,
                                    "anyone who can reach this address could run code here; give "
                                    "--token-file, or listen on 127.0.0.1");
    freeaddrinfo(found);
    return ok && name_bound_address(out, err);
}

static bool adopt(int count, bool may_be_public, struct listener *out, struct error *err)
{
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_storage room;
    } bound = {.room = {0}};
    socklen_t size = sizeof bound;
    const int on = 1;

    out->fd = SD_LISTEN_FDS_START;
    out->activated = true;
    if (count != 1 || sd_is_socket(out->fd, AF_UNSPEC, SOCK_STREAM, true) <= 0)
        return error_set(err, ERROR_INVALID,
                         "give the socket unit one ListenStream=, and Accept=no; an empty "
                         "ListenStream= clears those before it");
    if (getsockname(out->fd, &bound.any, &size) != 0 || fcntl(out->fd, F_SETFL, O_NONBLOCK) != 0)
        return error_system(err, "use it");
    if (bound.any.sa_family == AF_UNIX) {
        const bool abstract = !bound.local.sun_path[0];
        snprintf(out->url, sizeof out->url, UNIX_PREFIX "%s%.107s", abstract ? "@" : "",
                 bound.local.sun_path + abstract);
        return true;
    }
    setsockopt(out->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return name_bound_address(out, err) &&
           (may_be_public || !out->public ||
            error_set(err, ERROR_INVALID,
                      "anyone who can reach %s could run code here; set token-file in the config "
                      "file, or give the socket unit ListenStream=127.0.0.1:7780",
                      out->url));
}

bool listener_open(const char *address, bool may_be_public, struct listener *out, struct error *err)
{
    const char *const path = unix_path(address);
    const int passed = sd_listen_fds(true);

    *out = (struct listener){.fd = -1};
    if (passed ? adopt(passed, may_be_public, out, err)
        : path ? open_unix(path, out, err)
               : open_tcp(address, may_be_public, out, err))
        return true;
    if (out->fd >= 0)
        close(out->fd);
    out->fd = -1;
    return error_set(err, err->code, "cannot listen on %s: %s",
                     passed ? "systemd's socket" : address, err->message);
}

void listener_close(struct listener *listener)
{
    if (listener->fd < 0)
        return;
    if (!listener->activated && unix_path(listener->url))
        unlink(unix_path(listener->url));
    close(listener->fd);
    listener->fd = -1;
}

bool listener_use_tls(struct listener *listener, struct error *err)
{
    const struct listener plain = *listener;

    if (unix_path(listener->url))
        return error_set(err, ERROR_INVALID,
                         "a Unix socket needs no TLS; leave out --tls-cert and --tls-key");
    snprintf(listener->url, sizeof listener->url, "https%.100s", plain.url + strlen("http"));
    return true;
}
