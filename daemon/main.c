/* snipbenchd. It holds the database and the tokens, and never runs submitted code: each worker
 * core has a separate runner for that. Its own threads stay on the other cores. */
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "daemon/fleet/dial.h"
#include "daemon/http/server.h"
#include "daemon/log.h"
#include "daemon/notifier.h"
#include "daemon/options.h"
#include "daemon/store/deletion.h"

enum { EXIT_USAGE = 2 };

/* For jemalloc, with which a job costs the daemon an eighth less. The memory of a large body goes
 * back at once; with one arena, any thread's work reuses or returns the rest. */
const char *malloc_conf = "narenas:1,oversize_threshold:1048576,dirty_decay_ms:1000";

static void prepare_process(const sigset_t *signals)
{
    struct rlimit files;

    sigprocmask(SIG_BLOCK, signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    /* A database that reaches the file size limit is then a failed write. */
    signal(SIGXFSZ, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    json_object_seed(0);
    dial_prepare_process();
}

static void reload_tokens(const char *path, struct tokens *tokens)
{
    struct error err;

    if (!path)
        LOG("there is no token file to read again");
    else if (tokens_load(path, tokens, &err))
        LOG("read the tokens again: %zu", tokens->count);
    else
        LOG_FAILURE("keeping %zu of the old tokens: %s", tokens->count, err.message);
}

static bool serve(const struct options *options, struct error *err)
{
    struct tokens tokens = {0};
    struct topology topology = {0};
    struct listener listener = {.fd = -1};
    struct store *store = NULL;
    struct pool *pool = NULL;
    struct fleet *fleet = NULL;
    struct server *server = NULL;
    struct retention *retention = NULL;
    struct notifier *notifier = NULL;
    sigset_t signals;
    int received = 0;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    prepare_process(&signals);
    if (sodium_init() < 0)
        return error_set(err, ERROR_INTERNAL, "cannot start libsodium");

    if ((!options->token_file || tokens_load(options->token_file, &tokens, err)) &&
        topology_claim(options->cpus, &topology, err) &&
        listener_open(options->listen, tokens.count > 0, &listener, err))
        store = store_open(options->db, err);
    if (store)
        pool = pool_create(store, &topology, &options->pool, err);
    if (pool)
        fleet = fleet_start(&options->fleet, store, pool, err);
    if (fleet)
        server = server_start(&listener, &tokens, &options->http, store, pool, fleet, err);
    if (server && options->keep_days)
        retention = retention_start(store, options->keep_days, err);
    if (server && (retention || !options->keep_days) &&
        notifier_start(listener.url, server, pool, store, &notifier, err)) {
        LOG("listening on %s%s", listener.url,
            listener.activated ? " (systemd's socket, in place of the setting \"listen\")" : "");
        while (sigwait(&signals, &received) == 0 && received == SIGHUP)
            reload_tokens(options->token_file, &tokens);
        LOG("stopping");
    }

    notifier_stop(notifier);
    fleet_leave(fleet);
    if (pool)
        pool_stop(pool);
    server_stop(server);
    fleet_stop(fleet);
    retention_stop(retention);
    store_close(store);
    pool_destroy(pool);
    listener_close(&listener);
    free(topology.workers);
    tokens_free(&tokens);
    return received != 0;
}

int main(int argc, char **argv)
{
    struct options options;
    struct error err;
    int status = EXIT_SUCCESS;

    if (!options_parse(argc, argv, &options, &err))
        status = EXIT_USAGE;
    else if (options.action == ACTION_HELP)
        fputs(options_help, stdout);
    else if (options.action == ACTION_VERSION)
        puts("snipbenchd " SNIPBENCH_VERSION);
    else if (!serve(&options, &err))
        status = EXIT_FAILURE;
    if (status != EXIT_SUCCESS)
        LOG_FAILURE("%s", err.message);
    options_free(&options);
    return status;
}
