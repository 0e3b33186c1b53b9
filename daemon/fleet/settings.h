/* How a daemon reaches its fleet's NATS server. */
#pragma once

#include "proto/error.h"

/* Each is NULL if it was not given. Without a url there is no fleet. */
struct fleet_settings {
    char *url;
    char *user, *password, *token;
    char *creds, *ca, *cert, *key; /* paths */
};

enum { BROKER_HOST_SIZE = 256 };

/* Refuses settings that do not fit together, or with which others could submit code. Gives the
 * URL's host, without brackets. No message holds a secret. */
bool settings_check(const struct fleet_settings *settings, char host[BROKER_HOST_SIZE],
                    struct error *err);

void settings_free(struct fleet_settings *settings);
