/* Objects that tests compile, and jobs that call them. Any failure aborts. */
#pragma once

#include "proto/hex.h"
#include "tests/support/daemon.h"

/* A file in a daemon's scratch directory. */
struct object {
    char path[DAEMON_PATH_SIZE];
};

/* Runs a shell command, in which $out names the file to make. */
struct object objects_make(const struct daemon *daemon, const char *command_format, ...)
    __attribute__((format(printf, 2, 3)));

/* compiler has its flags; source is a file of tests/kernels. */
struct object objects_compile(const struct daemon *daemon, const char *compiler,
                              const char *source);

/* The caller frees the bytes. */
struct bytes objects_read(const struct object *object);

/* args are in short, with spaces between them: "buffer:64:read int:7". symbol may be NULL. The
 * caller owns the job. */
json_t *objects_job(const struct object *object, const char *symbol, const char *args);
