/* Requests sent byte by byte, for clients that stall or hang up. Any failure aborts. */
#pragma once

#include "tests/support/daemon.h"

/* Connects to a daemon on 127.0.0.1, and sends this text. The caller closes the socket. */
int wire_open(const struct daemon *daemon, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void wire_send(int fd, const char *data, size_t size);

/* Waits for the status of the reply; 0 if the daemon hung up instead. */
int wire_status(int fd);

/* The value of a line of /metrics such as "snipbench_http_waiters"; -1 if there is none. */
double wire_metric(struct http *http, const char *name);

void wire_await_metric(struct http *http, const char *name, double value);
