#include "daemon/options.h"

#include <getopt.h>
#include <ini.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/secret_file.h"
#include "daemon/typed_file.h"
#include "proto/limits.h"

#define DEFAULT_LISTEN "127.0.0.1:7780"
#define DEFAULT_DB "snipbench.db"

const char options_help[] =
    "Usage: snipbenchd [OPTION]...\n"
    "Measures x86-64 code that is posted to it, and keeps the results.\n"
    "\n"
    "  --listen ADDRESS   HOST:PORT or unix:PATH (default " DEFAULT_LISTEN "); port 0 takes\n"
    "                     a free one. An address beyond loopback needs --token-file.\n"
    "  --db PATH          the SQLite database, created if missing (default " DEFAULT_DB ")\n"
    "  --cpus LIST        CPUs that measure, such as 2-5,8 (default: one thread of each\n"
    "                     isolated core, else of every core but the first), or none\n"
    "  --token-file PATH  bearer tokens, a line each: TOKEN, or NAME read|submit|admin TOKEN.\n"
    "                     Every call then needs one. SIGHUP reads the file again.\n"
    "  --tls-cert PATH    serve HTTPS with this PEM certificate chain\n"
    "  --tls-key PATH     and this PEM key\n"
    "  --keep-days N      delete results once they are this old (default: keep them all)\n"
    "  --max-queued N     jobs that the queue holds before it refuses more\n"
    "  --max-queued-per-token N  of those, jobs of one submitter\n"
    "  --max-connections N       open connections, of which three quarters may wait\n"
    "  --max-in-flight-mib N     bodies and replies that are held in memory\n"
    "  --nats URL         join the fleet of this NATS server, such as tls://broker:4222\n"
    "  --hostname NAME    this machine's name in results and in the fleet (default: the kernel's)\n"
    "  --nats-ca PATH     the PEM certificate that signed the server's. Beyond loopback it is\n"
    "                     needed, and so are credentials: one of the next two, or in the config\n"
    "                     file nats-token, or nats-user and nats-password.\n"
    "  --nats-creds PATH  a NATS credentials file\n"
    "  --nats-cert PATH   a PEM client certificate\n"
    "  --nats-key PATH    and its PEM key\n"
    "  --config PATH      an INI file of the options above, such as \"cpus = 2-5\"\n"
    "  --help, --version\n"
    "\n"
    "Example: curl -s 'localhost:7780/v1/jobs?wait=10' -d '{\"asm\": \"imul rax, rax\"}'\n";

enum setting {
    LISTEN,
    DB,
    CPUS,
    TOKEN_FILE,
    TLS_CERT,
    TLS_KEY,
    KEEP_DAYS,
    MAX_QUEUED,
    MAX_QUEUED_PER_TOKEN,
    MAX_CONNECTIONS,
    MAX_IN_FLIGHT_MIB,
    HOSTNAME,
    NATS,
    NATS_USER,
    NATS_PASSWORD,
    NATS_TOKEN,
    NATS_CREDS,
    NATS_CA,
    NATS_CERT,
    NATS_KEY,
    CONFIG,
    SETTING_COUNT
};

static const struct option long_options[] = {
    {"listen", required_argument, NULL, LISTEN},
    {"db", required_argument, NULL, DB},
    {"cpus", required_argument, NULL, CPUS},
    {"token-file", required_argument, NULL, TOKEN_FILE},
    {"tls-cert", required_argument, NULL, TLS_CERT},
    {"tls-key", required_argument, NULL, TLS_KEY},
    {"keep-days", required_argument, NULL, KEEP_DAYS},
    {"max-queued", required_argument, NULL, MAX_QUEUED},
    {"max-queued-per-token", required_argument, NULL, MAX_QUEUED_PER_TOKEN},
    {"max-connections", required_argument, NULL, MAX_CONNECTIONS},
    {"max-in-flight-mib", required_argument, NULL, MAX_IN_FLIGHT_MIB},
    {"hostname", required_argument, NULL, HOSTNAME},
    {"nats", required_argument, NULL, NATS},
    {"nats-user", required_argument, NULL, NATS_USER},
    {"nats-password", required_argument, NULL, NATS_PASSWORD},
    {"nats-token", required_argument, NULL, NATS_TOKEN},
    {"nats-creds", required_argument, NULL, NATS_CREDS},
    {"nats-ca", required_argument, NULL, NATS_CA},
    {"nats-cert", required_argument, NULL, NATS_CERT},
    {"nats-key", required_argument, NULL, NATS_KEY},
    {"config", required_argument, NULL, CONFIG},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

static bool set_text(char **member, const char *value, struct error *err)
{
    free(*member);
    *member = strdup(value);
    return *member || error_out_of_memory(err);
}

static bool set(struct options *options, enum setting setting, const char *value, struct error *err)
{
    char **const texts[SETTING_COUNT] = {[LISTEN] = &options->listen,
                                         [DB] = &options->db,
                                         [CPUS] = &options->cpus,
                                         [TOKEN_FILE] = &options->token_file,
                                         [TLS_CERT] = &options->http.tls_cert,
                                         [TLS_KEY] = &options->http.tls_key,
                                         [HOSTNAME] = &options->pool.hostname,
                                         [NATS] = &options->fleet.url,
                                         [NATS_USER] = &options->fleet.user,
                                         [NATS_PASSWORD] = &options->fleet.password,
                                         [NATS_TOKEN] = &options->fleet.token,
                                         [NATS_CREDS] = &options->fleet.creds,
                                         [NATS_CA] = &options->fleet.ca,
                                         [NATS_CERT] = &options->fleet.cert,
                                         [NATS_KEY] = &options->fleet.key,
                                         [CONFIG] = &options->config};
    uint32_t *const numbers[SETTING_COUNT] = {
        [KEEP_DAYS] = &options->keep_days,
        [MAX_QUEUED] = &options->pool.limits.total,
        [MAX_QUEUED_PER_TOKEN] = &options->pool.limits.per_token,
        [MAX_CONNECTIONS] = &options->http.max_connections,
        [MAX_IN_FLIGHT_MIB] = &options->http.max_in_flight_mib};
    char *end = NULL;

    if (!*value)
        return error_set(err, ERROR_INVALID, "%s: the value is empty", long_options[setting].name);
    if (!numbers[setting])
        return set_text(texts[setting], value, err);

    const long number = strtol(value, &end, 10);
    *numbers[setting] = (uint32_t)number;
    return (!*end && number >= 1 && number <= INT32_MAX) ||
           error_set(err, ERROR_INVALID, "%s: give a whole number above 0, in digits alone",
                     long_options[setting].name);
}

static bool read_arguments(int argc, char **argv, struct options *options, struct error *err)
{
    optind = 0;
    for (int option = 0; (option = getopt_long(argc, argv, ":hV", long_options, NULL)) >= 0;) {
        if (option == 'h' || option == 'V')
            options->action = option == 'h' ? ACTION_HELP : ACTION_VERSION;
        else if (option >= SETTING_COUNT)
            return error_set(err, ERROR_INVALID, "%s %s; see --help", argv[optind - 1],
                             option == ':' ? "needs a value" : "is not an option");
        else if (option == NATS_PASSWORD || option == NATS_TOKEN)
            return error_set(err, ERROR_INVALID,
                             "every user can see a command line; set %s in the config file",
                             long_options[option].name);
        else if (!set(options, (enum setting)option, optarg, err))
            return false;
    }
    return optind == argc ||
           error_set(err, ERROR_INVALID, "%s is not an option; see --help", argv[optind]);
}

struct config_reader {
    struct options *options;
    struct error *err;
};

static bool set_unquoted(struct options *options, enum setting setting, const char *value,
                         struct error *err)
{
    const size_t length = strlen(value);
    char inner[PATH_MAX];

    if (*value != '"' && *value != '\'')
        return set(options, setting, value, err);
    if (length < 2 || value[length - 1] != *value)
        return error_set(err, ERROR_INVALID,
                         "%s: the quote is not closed; a # or ; after a space begins a comment",
                         long_options[setting].name);
    snprintf(inner, sizeof inner, "%.*s", (int)length - 2, value + 1);
    return set(options, setting, inner, err);
}

static int read_config_line(void *context, const char *section, const char *name, const char *value)
{
    const struct config_reader *const reader = context;
    char key[32];

    if (*section && strcasecmp(section, "snipbenchd") != 0)
        return error_set(reader->err, ERROR_INVALID,
                         "unknown section [%s]; use [snipbenchd], or none", section);
    snprintf(key, sizeof key, "%s", name);
    for (char *c = key; (c = strchr(c, '_'));)
        *c = '-';
    for (enum setting setting = LISTEN; setting < CONFIG; setting++)
        if (!strcasecmp(key, long_options[setting].name))
            return set_unquoted(reader->options, setting, value, reader->err);
    return error_set(reader->err, ERROR_INVALID,
                     "unknown setting \"%s\"; use the name of an option in --help", name);
}

static bool read_config(struct options *options, struct error *err)
{
    static char comment_marks[] = ";#";
    char *const text = typed_file_read(options->config, err);

    if (!text)
        return false;
    ini_inline_comment_prefixes = comment_marks;
    ini_allow_multiline = false; /* an indented line is a setting like any other */
    ini_stop_on_first_error = true;
    ini_max_line = PATH_MAX;
    error_set(err, ERROR_INVALID, "give a line such as \"cpus = 2-5\"");

    const int line =
        ini_parse_string(text, read_config_line, &(struct config_reader){options, err});
    free(text);
    return !line || error_set(err, err->code, "%s:%d: %s", options->config, line, err->message);
}

static bool check_file_modes(const struct options *options, struct error *err)
{
    const struct fleet_settings *const fleet = &options->fleet;

    return secret_file_refuse_writable(options->config, err) &&
           (!(fleet->password || fleet->token) ||
            secret_file_refuse_readable(options->config, err)) &&
           secret_file_refuse_readable(fleet->creds, err) &&
           secret_file_refuse_readable(fleet->key, err) &&
           secret_file_refuse_readable(options->http.tls_key, err);
}

bool options_parse(int argc, char **argv, struct options *out, struct error *err)
{
    *out = (struct options){
        .pool.limits = {LIMIT_QUEUED_JOBS, LIMIT_QUEUED_JOBS_PER_TOKEN},
        .http = {.max_connections = LIMIT_CONNECTIONS, .max_in_flight_mib = LIMIT_IN_FLIGHT_MIB}};
    if (!set(out, LISTEN, DEFAULT_LISTEN, err) || !set(out, DB, DEFAULT_DB, err) ||
        !read_arguments(argc, argv, out, err))
        return false;
    if (out->config && !(read_config(out, err) && read_arguments(argc, argv, out, err)))
        return false;
    out->pool.in_fleet = out->fleet.url != NULL;
    if (out->pool.hostname && !target_is_name(out->pool.hostname))
        return error_set(err, ERROR_INVALID, "hostname: give one line of at most %d bytes",
                         LIMIT_MACHINE_NAME_BYTES);
    if (out->fleet.url && !settings_check(&out->fleet, (char[BROKER_HOST_SIZE]){0}, err))
        return false;
    if (!out->http.tls_cert != !out->http.tls_key)
        return error_set(err, ERROR_INVALID, "give both tls-cert and tls-key, or neither");
    return check_file_modes(out, err);
}

void options_free(struct options *options)
{
    free(options->listen);
    free(options->db);
    free(options->cpus);
    free(options->token_file);
    free(options->http.tls_cert);
    free(options->http.tls_key);
    free(options->config);
    free(options->pool.hostname);
    settings_free(&options->fleet);
}
