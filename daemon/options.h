/* The daemon's settings, from its command line and its config file. */
#pragma once

#include "daemon/http/server.h"

/* Owns its strings. */
struct options {
    char *listen, *db;
    char *cpus, *token_file, *config; /* NULL if not given */
    struct pool_settings pool;
    struct fleet_settings fleet;
    struct server_settings http;
    uint32_t keep_days; /* 0 for ever */
    enum { ACTION_SERVE, ACTION_HELP, ACTION_VERSION } action;
};

extern const char options_help[];

/* The command line overrides the file. The caller frees out either way. */
bool options_parse(int argc, char **argv, struct options *out, struct error *err);

void options_free(struct options *options);
