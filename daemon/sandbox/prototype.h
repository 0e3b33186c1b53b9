/* A process of a program that has been loaded and linked, but has not entered its main. A fork of
 * it costs less than half of what starting the program does, and is confined alike.
 *
 * For one thread, with which the prototype and its copies die. */
#pragma once

#include "daemon/sandbox/spawn.h"

/* Start with the first two, and zeroes. */
struct prototype {
    const struct spawner *spawner;
    const char *const *argv;
    bool running;
    int pidfd, orders, messages;
};

/* As spawner_start; descriptors[0] is a socket, whose other end is input. Starts the prototype if
 * it is not running. */
int prototype_copy(struct prototype *prototype, const int descriptors[SPAWN_DESCRIPTORS], int input,
                   struct error *err);

/* Leaves its copies alone. */
void prototype_stop(struct prototype *prototype);
