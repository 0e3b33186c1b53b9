/* The listening socket. */
#pragma once

#include "proto/error.h"

enum { LISTENER_URL_SIZE = 128 };

struct listener {
    int fd;
    bool activated;              /* systemd made it, and keeps it while the daemon restarts */
    bool public;                 /* other machines may reach it */
    char url[LISTENER_URL_SIZE]; /* as bound: "http://127.0.0.1:7780" or "unix:PATH" */
};

/* address is HOST:PORT, [IPV6]:PORT or unix:PATH; a socket that systemd has passed takes its place.
 * Unless may_be_public, refuses one that other machines could reach. On failure fills err and
 * leaves fd at -1. */
bool listener_open(const char *address, bool may_be_public, struct listener *out,
                   struct error *err);

/* Also removes the file of a Unix socket that it made. Accepts an fd of -1. */
void listener_close(struct listener *listener);

/* Makes the URL an https one. Refuses a Unix socket. */
bool listener_use_tls(struct listener *listener, struct error *err);
