/* What libmicrohttpd 0.9.75 leaves undone on a connection. For the connection's own thread. */
#pragma once

#include <microhttpd.h>
#include <stdbool.h>
#include <stddef.h>

int connection_fd(struct MHD_Connection *connection);

bool connection_hung_up(struct MHD_Connection *connection);

/* What the request's URL and headers take of the connection's memory, in which the library must
 * later find room for the reply's. */
size_t connection_head_bytes(struct MHD_Connection *connection);

/* After a refusal, takes in the body for some seconds. Closing would reset the connection, and a
 * client that sends before it reads would see that, and not the refusal. */
void connection_drain(struct MHD_Connection *connection);

/* Ends a TCP connection so that the client sees an error, and not the end of the reply. */
void connection_reset(struct MHD_Connection *connection);
