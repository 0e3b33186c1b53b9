#include "daemon/fleet/settings.h"

#include <arpa/inet.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

/* Narrow, so that libnats cannot find another host in it than we do. */
#define URL_PATTERN "^((nats|tls)://)?([[:alnum:]._-]+|\\[[[:xdigit:]:]+])(:[0-9]{1,5})?$"

enum { GROUP_HOST = 3, GROUP_COUNT };

static bool read_host(const char *url, char host[BROKER_HOST_SIZE], struct error *err)
{
    regmatch_t groups[GROUP_COUNT];
    regex_t pattern;

    if (strchr(url, '@'))
        return error_set(err, ERROR_INVALID,
                         "nats: the URL may not hold credentials; set nats-user and "
                         "nats-password, or nats-token, in the config file");
    if (regcomp(&pattern, URL_PATTERN, REG_EXTENDED) != 0)
        return error_out_of_memory(err);
    const bool matches = regexec(&pattern, url, GROUP_COUNT, groups, 0) == 0;
    regfree(&pattern);
    if (!matches || strlen(url) >= BROKER_HOST_SIZE)
        return error_set(err, ERROR_INVALID,
                         "nats: give one URL, such as nats://127.0.0.1:4222 or tls://broker:4222");
    const regmatch_t found = groups[GROUP_HOST];
    const int bracket = url[found.rm_so] == '[';
    snprintf(host, BROKER_HOST_SIZE, "%.*s", found.rm_eo - found.rm_so - 2 * bracket,
             url + found.rm_so + bracket);
    return true;
}

static bool is_loopback(const char *host)
{
    struct in_addr address;

    return !strcasecmp(host, "localhost") || !strcmp(host, "::1") ||
           (inet_pton(AF_INET, host, &address) == 1 &&
            ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

bool settings_check(const struct fleet_settings *settings, char host[BROKER_HOST_SIZE],
                    struct error *err)
{
    const int logins = !!settings->user + !!settings->token + !!settings->creds;

    if (!read_host(settings->url, host, err))
        return false;
    if (!settings->user != !settings->password || !settings->cert != !settings->key)
        return error_set(
            err, ERROR_INVALID,
            "nats-user goes with nats-password, and nats-cert with nats-key; give both "
            "or neither");
    if (logins > 1)
        return error_set(err, ERROR_INVALID,
                         "give only one of nats-user, nats-token and nats-creds");
    if (!is_loopback(host) && (!settings->ca || !(logins || settings->cert)))
        return error_set(
            err, ERROR_INVALID,
            "nats: whoever can use the server at %s can run code here, so it needs TLS "
            "and credentials; in the config file set nats-ca, and one of nats-user, "
            "nats-token, nats-creds and nats-cert",
            host);
    return settings->ca || !(settings->cert || !strncmp(settings->url, "tls:", strlen("tls:"))) ||
           error_set(err, ERROR_INVALID,
                     "nats: for TLS, set nats-ca to the certificate that signed the server's");
}

void settings_free(struct fleet_settings *settings)
{
    free(settings->url);
    free(settings->user);
    free(settings->password);
    free(settings->token);
    free(settings->creds);
    free(settings->ca);
    free(settings->cert);
    free(settings->key);
}
