/* A daemon and a real nats-server that wants TLS and credentials. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/lab.h"
#include "tests/support/nats_accounts.h"
#include "tests/support/suite.h"

#define SECRET "correct-horse"
#define JOINED "joined the fleet"
#define GREETING "INFO {\"tls_required\": true}\r\n"
#define REFUSED "Authorization Violation"

enum { TEXT_SIZE = 4096 };

struct identity {
    char cert[DAEMON_PATH_SIZE], key[DAEMON_PATH_SIZE];
};

static struct broker broker;
static struct daemon server;
static struct identity own; /* the broker's */
static const char *secret;

/* It signs itself. */
static struct identity make_identity(const char *name, const char *names)
{
    struct identity made;
    char key_name[32];

    snprintf(key_name, sizeof key_name, "%s.key", name);
    daemon_write_file(&server, name, "", made.cert);
    daemon_write_file(&server, key_name, "", made.key);
    client_expect(&server, 0, &(struct client_setup){.program = "/usr/bin/openssl"},
                  ARGS("req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=lab",
                       "-addext", names, "-keyout", made.key, "-out", made.cert));
    return made;
}

static void start(void)
{
    secret = "horse";
    broker_prepare(&broker);
    daemon_prepare(&server);
    snprintf(server.url, sizeof server.url, "unix:absent");
    own = make_identity("own", "subjectAltName=DNS:localhost");
}

static void stop(void)
{
    daemon_discard(&server);
    broker_stop(&broker);
}

static void launch_broker(const char *more_tls, const char *rest)
{
    char config[TEXT_SIZE];

    snprintf(config, sizeof config, "tls {cert_file: \"%s\", key_file: \"%s\"\n%s\n}\n%s\n",
             own.cert, own.key, more_tls, rest);
    broker_launch(&broker, config);
}

__attribute__((format(printf, 4, 5))) static void
expect_login(const char *logged, const char *host, const char *ca, const char *format, ...)
{
    char text[TEXT_SIZE], path[DAEMON_PATH_SIZE];
    const int used =
        snprintf(text, sizeof text, "nats = tls://%s:%d\nnats-ca = %s\n", host, broker.port, ca);
    va_list args;

    va_start(args, format);
    vsnprintf(text + used, sizeof text - (size_t)used, format, args);
    va_end(args);
    daemon_write_file(&server, "conf", text, path);
    daemon_launch(&server, ARGS("--config", path, "--cpus", api_one_cpu()));
    daemon_await_log(&server, logged);
    ck_assert_ptr_null(strstr(http_get(server.http, "/v1/hosts")->body, secret));
    if (!strcmp(logged, JOINED))
        ck_assert_int_eq(http_post(server.http, "/v1/jobs?wait=50&gate=true",
                                   "{\"hex\": \"90\", \"on\": {\"each\": \"cpu\"}}")
                             ->status,
                         200);
    daemon_signal(&server, SIGTERM);
    char *const log = daemon_log(&server);
    ck_assert_ptr_null(strstr(log, secret));
    ck_assert_msg(!strstr(log, "NATS: "), "%s", log);
    free(log);
}

/* None of these gets as far as connecting. */
START_TEST(unsafe_settings_are_refused_and_no_secret_is_shown)
{
    static const char *const cases[][2] = {
        {"nats = nats://broker.invalid", "needs TLS and credentials"},
        {"nats = 127.0.0.1.invalid\nnats-token = " SECRET, "needs TLS and credentials"},
        {"nats = tls://broker.invalid\nnats-ca = ca.pem", "needs TLS and credentials"},
        {"nats = nats://lab:" SECRET "@127.0.0.1", "may not hold credentials"},
        {"nats = nats://127.0.0.1,broker.invalid", "give one URL"},
        {"nats = tls://localhost", "set nats-ca"},
        {"nats = localhost\nnats-password = " SECRET, "both or neither"},
    };
    char path[DAEMON_PATH_SIZE];

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        daemon_write_file(&server, "conf", cases[i][0], path);
        ck_assert_int_eq(daemon_run_to_exit(&server, ARGS("--config", path)), 2);
        char *const log = daemon_log(&server);
        ck_assert_contains(log, cases[i][1]);
        ck_assert_ptr_null(strstr(log, SECRET));
        free(log);
    }
    ck_assert_int_eq(daemon_run_to_exit(&server, ARGS("--nats-password", SECRET)), 2);
    daemon_await_log(&server, "in the config file");
}
END_TEST

START_TEST(a_password_logs_in)
{
    launch_broker("", "authorization {user: lab, password: \"" SECRET "\"}");
    expect_login(JOINED, "localhost", own.cert, "nats-user = lab\nnats-password = " SECRET);
    expect_login(REFUSED, "localhost", own.cert, "nats-user = lab\nnats-password = wrong-horse");
}
END_TEST

/* As generators of passwords make them. */
START_TEST(a_token_logs_in_whatever_characters_it_has)
{
    launch_broker("", "authorization {token: 'a\"b\\n#;=%s-horse'}");
    expect_login(JOINED, "localhost", own.cert, "nats-token = a\"b\\n#;=%%s-horse");
    expect_login(REFUSED, "localhost", own.cert, "nats-token = wrong-horse");
}
END_TEST

START_TEST(a_credentials_file_logs_in)
{
    struct nats_accounts accounts = nats_accounts_create(), strangers = nats_accounts_create();
    char path[DAEMON_PATH_SIZE];

    launch_broker("", accounts.server_config);
    secret = accounts.seed;
    daemon_write_file(&server, "creds", accounts.creds, path);
    expect_login(JOINED, "localhost", own.cert, "nats-creds = %s", path);
    daemon_write_file(&server, "creds", accounts.seed, path);
    expect_login("cannot connect", "localhost", own.cert, "nats-creds = %s", path);
    secret = strangers.seed;
    daemon_write_file(&server, "creds", strangers.creds, path);
    expect_login(REFUSED, "localhost", own.cert, "nats-creds = %s", path);
    nats_accounts_free(&strangers);
    nats_accounts_free(&accounts);
}
END_TEST

START_TEST(a_client_certificate_logs_in)
{
    const struct identity known = make_identity("known", "subjectAltName=DNS:lab1");
    const struct identity stranger = make_identity("stranger", "subjectAltName=DNS:lab1");
    char tls[TEXT_SIZE / 2];

    snprintf(tls, sizeof tls, "ca_file: \"%s\", verify_and_map: true", known.cert);
    launch_broker(tls, "authorization {users: [{user: lab1}]}");
    expect_login(JOINED, "localhost", own.cert, "nats-cert = %s\nnats-key = %s", known.cert,
                 known.key);
    expect_login("cannot connect", "localhost", own.cert, "nats-cert = %s\nnats-key = %s",
                 stranger.cert, stranger.key);
    expect_login("cannot connect", "localhost", own.cert, "\n");
}
END_TEST

START_TEST(a_file_that_cannot_be_used_stops_the_start)
{
    const struct identity other = make_identity("other", "subjectAltName=DNS:lab1");
    const char *const cases[][5] = {
        {"read nats-ca", "--nats-ca", own.key, "--hostname", "x"},
        {"read nats-cert and nats-key", "--nats-cert", own.cert, "--nats-key", other.key},
        {"read nats-creds", "--nats-creds", "/dev/null/absent", "--hostname", "x"},
    };

    launch_broker("", "");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ck_assert_int_eq(daemon_run_to_exit(&server, ARGS("--cpus", "none", "--nats", broker.url,
                                                          "--nats-ca", own.cert, cases[i][1],
                                                          cases[i][2], cases[i][3], cases[i][4])),
                         1);
        daemon_await_log(&server, cases[i][0]);
    }
}
END_TEST

START_TEST(only_a_server_of_that_name_and_authority_is_believed)
{
    const struct identity stranger = make_identity("stranger", "subjectAltName=DNS:localhost");

    launch_broker("", "");
    expect_login("cannot connect: SSL", "127.0.0.1", own.cert, "nats-token = " SECRET);
    /* As if it were among the system's authorities. */
    setenv("SSL_CERT_FILE", own.cert, true);
    expect_login("cannot connect: SSL", "localhost", stranger.cert, "nats-token = " SECRET);
    broker_kill(&broker);
    broker_launch(&broker, NULL);
    expect_login("cannot connect: Secure", "localhost", own.cert, "nats-token = " SECRET);
    broker_kill(&broker);
    own = make_identity("own", "subjectAltName=IP:127.0.0.1");
    launch_broker("", "");
    expect_login(JOINED, "127.0.0.1", own.cert, "\n");
}
END_TEST

START_TEST(a_server_that_falls_silent_in_the_handshake_is_given_up)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    char url[32];

    ck_assert(!bind(listener, (struct sockaddr *)&address, sizeof address) &&
              !listen(listener, 1) &&
              !getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    snprintf(url, sizeof url, "tls://127.0.0.1:%d", ntohs(address.sin_port));
    daemon_launch(&server, ARGS("--nats", url, "--nats-ca", own.cert, "--cpus", "none"));
    /* Until the daemon has begun a handshake, which a busy machine may put off. */
    for (char first = 0; !first;) {
        const int peer = accept(listener, NULL, NULL);

        send(peer, GREETING, strlen(GREETING), MSG_NOSIGNAL);
        recv(peer, &first, 1, 0);
    }
    close(listener);
    daemon_await_log(&server, "TLS handshake");
    daemon_signal(&server, SIGTERM);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("fleet_login", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_set_timeout(tests, 60);
    tcase_add_test(tests, unsafe_settings_are_refused_and_no_secret_is_shown);
    tcase_add_test(tests, a_password_logs_in);
    tcase_add_test(tests, a_token_logs_in_whatever_characters_it_has);
    tcase_add_test(tests, a_credentials_file_logs_in);
    tcase_add_test(tests, a_client_certificate_logs_in);
    tcase_add_test(tests, a_file_that_cannot_be_used_stops_the_start);
    tcase_add_test(tests, only_a_server_of_that_name_and_authority_is_believed);
    tcase_add_test(tests, a_server_that_falls_silent_in_the_handshake_is_given_up);
    return suite;
}
