#include "daemon/fleet/dial.h"

#include <jansson.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "daemon/store/clock.h"

enum { CONNECT_MS = 2000, PING_MS = 5000, PATIENCE_US = 1000 * DIAL_PATIENCE_MS };

/* libnats's last error on this thread, less the place in its source. */
bool dial_succeeded(natsStatus status, const char *action, struct error *err)
{
    natsStatus last = NATS_OK;

    if (status == NATS_OK)
        return true;
    const char *const text = nats_GetLastError(&last);
    const char *const words = text && last == status ? strstr(text, "): ") : NULL;
    return error_set(err, ERROR_BUSY, "cannot %s: %s", action,
                     words ? words + strlen("): ") : natsStatus_GetText(status));
}

static void interrupt(int signal_number)
{
    (void)signal_number;
}

void dial_prepare_process(void)
{
    /* Else libnats would believe the system's authorities beside nats-ca. */
    setenv("SSL_CERT_FILE", "/dev/null", true);
    setenv("SSL_CERT_DIR", "/dev/null", true);
    sigaction(SIGURG, &(struct sigaction){.sa_handler = interrupt}, NULL);
}

/* libnats puts these between the quotes of its JSON as they are. NULL unless it is UTF-8. */
static char *escape(const char *text)
{
    json_t *const string = json_string(text);
    char *const quoted = json_dumps(string, JSON_ENCODE_ANY);
    char *const inner = quoted ? strndup(quoted + 1, strlen(quoted) - strlen("\"\"")) : NULL;

    free(quoted);
    json_decref(string);
    return inner;
}

static bool set_login(natsOptions *options, const struct fleet_settings *settings,
                      const char *given_name, struct error *err)
{
    char *const name = escape(given_name), *const token = escape(settings->token);
    char *const user = escape(settings->user), *const password = escape(settings->password);
    bool ok = false;

    if (!token != !settings->token || !user != !settings->user || !password != !settings->password)
        error_set(err, ERROR_INVALID, "nats-user, nats-password and nats-token must be UTF-8");
    else if (settings->creds && access(settings->creds, R_OK) != 0)
        error_system(err, "read nats-creds");
    else
        ok = dial_succeeded(natsOptions_SetName(options, name)
                                ?: settings->creds ? natsOptions_SetUserCredentialsFromFiles(
                                                         options, settings->creds, NULL)
                               : user ? natsOptions_SetUserInfo(options, user, password)
                                      : natsOptions_SetToken(options, token),
                            "set up NATS", err);
    free(password);
    free(user);
    free(token);
    free(name);
    return ok;
}

static bool set_tls(natsOptions *options, const struct fleet_settings *settings, const char *host,
                    struct error *err)
{
    return dial_succeeded(natsOptions_SetSecure(options, true)
                              ?: natsOptions_SetExpectedHostname(options, host),
                          "use TLS", err) &&
           dial_succeeded(natsOptions_LoadCATrustedCertificates(options, settings->ca),
                          "read nats-ca", err) &&
           (!settings->cert || dial_succeeded(natsOptions_LoadCertificatesChain(
                                                  options, settings->cert, settings->key),
                                              "read nats-cert and nats-key", err));
}

/* The daemon reconnects by itself: a new connection may find a server that has lost everything. */
static natsStatus set_manners(natsOptions *options, const char *url, natsErrHandler note_trouble)
{
    // clang-format off
    return natsOptions_SetURL(options, url)
        ?: natsOptions_SetAllowReconnect(options, false)
        ?: natsOptions_SetIgnoreDiscoveredServers(options, true)
        ?: natsOptions_SetTimeout(options, CONNECT_MS)
        ?: natsOptions_SetPingInterval(options, PING_MS)
        ?: natsOptions_SetWriteDeadline(options, DIAL_PATIENCE_MS)
        ?: natsOptions_SetErrorHandler(options, note_trouble, NULL);
    // clang-format on
}

natsOptions *dial_options(const struct fleet_settings *settings, const char *name,
                          natsErrHandler note_trouble, struct error *err)
{
    natsOptions *options = NULL;
    char host[BROKER_HOST_SIZE];

    nats_Open(0); /* by default it spins for a lock, whose holder may need this very core */
    if (settings_check(settings, host, err) &&
        dial_succeeded(natsOptions_Create(&options)
                           ?: set_manners(options, settings->url, note_trouble),
                       "set up NATS", err) &&
        set_login(options, settings, name, err) &&
        (!settings->ca || set_tls(options, settings, host, err)))
        return options;
    natsOptions_Destroy(options);
    return NULL;
}

/* libnats has no deadline for a TLS handshake, and only a signal ends its wait. */
natsConnection *dial_connect(natsOptions *options, struct error *err)
{
    const struct timespec patience = clock_timespec(PATIENCE_US);
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG, ._sigev_un._tid = gettid()};
    natsConnection *connection = NULL;
    timer_t timer = NULL;

    if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0) {
        error_system(err, "make a timer");
        return NULL;
    }
    const int64_t due_us = clock_now_us(CLOCK_MONOTONIC) + PATIENCE_US;
    timer_settime(timer, 0, &(struct itimerspec){patience, patience}, NULL);
    const natsStatus status = natsConnection_Connect(&connection, options);
    timer_delete(timer);
    if (status == NATS_SSL_ERROR && clock_now_us(CLOCK_MONOTONIC) >= due_us)
        error_set(err, ERROR_BUSY, "cannot connect: the server fell silent in the TLS handshake");
    else
        dial_succeeded(status, "connect", err);
    return connection;
}
