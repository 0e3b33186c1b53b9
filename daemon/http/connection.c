#include "daemon/http/connection.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "daemon/store/clock.h"

/* The library's record of a header, a cookie or a query parameter, rounded up. */
enum { RECORD_BYTES = 64 };

enum { DRAIN_SECONDS = 30, DRAIN_SILENCE_MS = 2000 };

int connection_fd(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

bool connection_hung_up(struct MHD_Connection *connection)
{
    return poll(&(struct pollfd){.fd = connection_fd(connection), .events = POLLRDHUP}, 1, 0) > 0;
}

size_t connection_head_bytes(struct MHD_Connection *connection)
{
    const char *const cookies =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_COOKIE);
    const int records = MHD_get_connection_values(
        connection, MHD_HEADER_KIND | MHD_COOKIE_KIND | MHD_GET_ARGUMENT_KIND, NULL, NULL);

    /* Cookies are copied to be split. */
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
               ->header_size +
           (cookies ? strlen(cookies) : 0) + (size_t)records * RECORD_BYTES;
}

void connection_drain(struct MHD_Connection *connection)
{
    const int64_t until_us = clock_now_us(CLOCK_MONOTONIC) + DRAIN_SECONDS * US_PER_SECOND;
    struct pollfd client = {.fd = connection_fd(connection), .events = POLLIN};
    char dropped[32 << 10];

    if (shutdown(client.fd, SHUT_WR) != 0)
        return;
    while (clock_now_us(CLOCK_MONOTONIC) < until_us && poll(&client, 1, DRAIN_SILENCE_MS) > 0 &&
           recv(client.fd, dropped, sizeof dropped, 0) > 0)
        continue;
}

/* SO_LINGER would not do: the library shuts the socket down in good order before it closes it. */
void connection_reset(struct MHD_Connection *connection)
{
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};

    (void)connect(connection_fd(connection), &nowhere, sizeof nowhere);
}
