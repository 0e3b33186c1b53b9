/* The test plays another daemon, of another CPU and not always honest; and a broker that wants
 * credentials. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/fleet/link.h"
#include "daemon/fleet/report.h"
#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/lab.h"
#include "tests/support/suite.h"

#define OWN_ID "0123456789abcdef0123456789abcdef"
#define SECRET "correct-horse"
#define ON_OLD "{\"hex\": \"90\", \"on\": {\"host\": \"old\"}}"

enum { PATIENCE_MS = 30000 };

static struct broker broker;
static struct daemon server;
static natsConnection *wire;
static natsSubscription *orders;

static void say(const char *subject, const char *text)
{
    ck_assert_int_eq(natsConnection_PublishString(wire, subject, text), NATS_OK);
    ck_assert_int_eq(natsConnection_Flush(wire), NATS_OK);
}

static void announce(const char *id, const char *name, const char *model)
{
    char subject[SUBJECT_SIZE], text[400];

    snprintf(subject, sizeof subject, SUBJECT_HOSTS "here.%s", id);
    snprintf(text, sizeof text,
             "{\"hostname\": \"%s\", \"cpu_model\": \"%s\", \"clock\": \"pmu\", \"cpus\": [1], "
             "\"extensions\": [\"SSE3\", \"3DNow!\", \"XOP\"], \"version\": \"0.1.0\"}",
             name, model);
    say(subject, text);
}

static void start(void)
{
    char subject[SUBJECT_SIZE + 1];

    broker_start(&broker);
    lab_join(&server, &broker, "lab1", api_one_cpu());
    daemon_await_log(&server, "joined the fleet");
    ck_assert_int_eq(natsConnection_ConnectTo(&wire, broker.url), NATS_OK);
    snprintf(subject, sizeof subject, "%s>", protocol_orders("host:old", false).text);
    ck_assert_int_eq(natsConnection_SubscribeSync(&orders, wire, subject), NATS_OK);
    announce(OWN_ID, "old", "Old CPU");
    lab_await_host(server.http, "old", true);
}

static void stop(void)
{
    natsSubscription_Destroy(orders);
    natsConnection_Destroy(wire);
    nats_CloseAndWait(0);
    daemon_stop(&server);
    broker_stop(&broker);
}

static struct ticket next_order(void)
{
    natsMsg *message = NULL;
    struct ticket ticket;

    ck_assert_int_eq(natsSubscription_NextMsg(&message, orders, PATIENCE_MS), NATS_OK);
    ck_assert(protocol_read_ticket(natsMsg_GetSubject(message), &ticket));
    natsMsg_Destroy(message);
    return ticket;
}

static json_t *honest_answer(double cycles)
{
    struct result result = {.stable = true, .details = json_pack("{si}", "nanoseconds", 1)};
    struct measurement *const measurement = result_add_measurement(&result, "cycles");

    measurement->per_snippet = cycles;
    measurement->sample_count = 1;
    measurement->samples = calloc(1, sizeof(float));
    json_t *const answer =
        json_pack("{s{ss ss sn} so}", "host", "hostname", "old", "cpu_model", "Old CPU",
                  "core_type", "report", report_write(&result, &(struct error){0}));
    result_free(&result);
    return answer;
}

/* Takes over json. */
static void answer(const struct ticket *ticket, json_t *json)
{
    char *const text = json_dumps(json, 0);

    say(protocol_subject(SUBJECT_RESULTS, ticket).text, text);
    free(text);
    json_decref(json);
}

START_TEST(the_first_answer_is_stored_with_its_host_and_a_second_is_dropped)
{
    const struct id id = api_submit(server.http, "/v1/jobs", ON_OLD);
    const struct ticket ticket = next_order();

    answer(&ticket, honest_answer(7));
    answer(&ticket, honest_answer(8));
    const json_t *const job = http_get(server.http, "/v1/jobs/%s?wait=30", id.text)->json;
    ck_assert_double_eq(json_number_at(job, "result.measurements.0.per_snippet"), 7);
    ck_assert_str_eq(json_text_at(job, "result.host.cpu_model"), "Old CPU");
    json_decref(http_run_job(server.http, "{\"hex\": \"90\"}"));
    ck_assert_uint_eq(json_array_size(json_at(http_get(server.http, "/v1/results")->json, "items")),
                      2);
}
END_TEST

/* Where, and what to put there. */
static const char *const lies[][3] = {
    {"host", "hostname", "\"lab1\""},
    {"host", "cpu_model", "7"},
    {"host", "kernel", "[[1]]"},
    {"report", "code_hash", "\"\\\",\""},
    {"report", "error", "{\"code\": \"timeout\", \"detail\": \"\"}"},
    {"report.values", "clock", "2"},
    {"report.values", "validation", "[1]"},
    {"report.values", "details", "{\"a\\\"b\": 1}"},
    {"report.values", "details", "{\"stable\": true}"},
    {"report.values", "details", "{\"a\": [[[[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]]]]}"},
    {"report.values", "start", "[]"},
    {"report.values", "measurements", "[[\"cycles\", \"\", 1, 1, 1, 1, 1000, \"00000000\"]]"},
    {"report.values", "measurements", "[[\"cycles\", \"\", \"1\", 1, 1, 1, 1, null]]"},
};

START_TEST(a_malformed_answer_is_never_stored_and_ends_the_job_in_time)
{
    for (size_t i = 0; i < sizeof lies / sizeof *lies; i++) {
        const struct id id = api_submit(server.http, "/v1/jobs", ON_OLD);

        for (uint32_t tries = 0; tries < 3;) {
            const struct ticket ticket = next_order();
            json_t *const json = honest_answer(1);

            json_object_set_new(json_at(json, lies[i][0]), lies[i][1],
                                json_loads(lies[i][2], JSON_DECODE_ANY, NULL));
            answer(&ticket, json);
            tries += ticket.attempt == tries && !strcmp(ticket.ref.submission, id.text);
        }
        const json_t *const job = http_get(server.http, "/v1/jobs/%s?wait=30", id.text)->json;
        ck_assert_str_eq(json_text_at(job, "error.code"), "internal");
    }
}
END_TEST

START_TEST(an_order_is_checked_as_a_request_is)
{
    static const char *const cases[][2] = {
        {"{\"job\": {\"hex\": \"90\", \"timeout_ms\": 999999999}}", "timeout_ms: "},
        {"{\"job\": {\"hex\": \"90\", \"shell\": \"id\"}}", "unknown field"},
        {"{\"job\": {\"hex\": \"90\", \"cpu\": 1000}}", "not a worker"},
        {"{\"job\": {\"hex\": \"b8390000000f05\"}}", "forbidden_syscall"},
        {"{\"job\": 7}", "a job is a JSON object"},
        {"[]", "a job is a JSON object"},
        {"{\"pair\": {\"keys\": [1]}}", "\"findings\":null"},
        {"{\"job\": ", RETURNED_LOST},
        {"{\"parts\": 4000000000, \"hash\": \"\"}", RETURNED_LOST},
    };
    natsSubscription *answers = NULL;
    natsMsg *message = NULL;

    ck_assert_int_eq(natsConnection_SubscribeSync(&answers, wire, SUBJECT_RESULTS OWN_ID ".>"),
                     NATS_OK);
    say(SUBJECT_CANCEL "x", "");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const struct ticket ticket = {.owner = OWN_ID, .ref = id_create(POSITION_SINGLE)};

        say(protocol_subject(protocol_orders("host:lab1", false).text, &ticket).text, cases[i][0]);
        ck_assert_int_eq(natsSubscription_NextMsg(&message, answers, PATIENCE_MS), NATS_OK);
        ck_assert_contains(natsMsg_GetData(message), cases[i][1]);
        natsMsg_Destroy(message);
    }
    natsSubscription_Destroy(answers);
}
END_TEST

START_TEST(a_malformed_announcement_is_dropped)
{
    say(SUBJECT_HOSTS "here.1123456789abcdef0123456789abcdef", "{\"hostname\": \"x\"}");
    say(SUBJECT_HOSTS "here.1123456789abcdef0123456789abcdef", "");
    announce("1123456789abcdef0123456789abcdef", "two\\nlines", "Old CPU");
    announce("not-an-id", "x", "Old CPU");
    announce("2123456789abcdef0123456789abcdef", "older", "Older CPU");
    lab_await_host(server.http, "older", true);
    ck_assert_uint_eq(json_array_size(json_at(http_get(server.http, "/v1/hosts")->json, "items")),
                      3);
    api_expect_problem(
        http_post(server.http, "/v1/jobs", "{\"hex\": \"90\", \"on\": {\"cpu\": \"old\"}}"), 400,
        "several CPU models");
    lab_await_host(server.http, "older", false);
}
END_TEST

START_TEST(a_sweep_has_the_forms_of_each_target)
{
    const struct id id =
        api_submit(server.http, "/v1/sweeps",
                   "{\"mnemonics\": [\"popcnt\", \"vphaddbd\"], \"on\": {\"each\": \"cpu\"}}");
    const char *const of_old = "SELECT count(*) FROM queue WHERE target = 'cpu:Old CPU'";

    ck_assert_int_eq(api_query_integer(&server, of_old), 2);
    ck_assert_contains(http_get(server.http, "/v1/sweeps/%s", id.text)->body,
                       "Old CPU lacks POPCNT");
    lab_await_done(server.http, id.text, 6);
    const json_t *const queue = http_get(server.http, "/v1/jobs?state=queued")->json;
    ck_assert_str_eq(json_text_at(queue, "items.0.job.on.cpu"), "Old CPU");
    ck_assert_contains(json_text_at(queue, "items.0.job.instruction"), "vphaddbd");
}
END_TEST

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

    daemon_prepare(&server);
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
    daemon_discard(&server);
}
END_TEST

static void make_certificate(const char *name, char cert[DAEMON_PATH_SIZE],
                             char key[DAEMON_PATH_SIZE])
{
    daemon_write_file(&server, name, "", cert);
    daemon_write_file(&server, "key.pem", "", key);
    client_expect(&server, 0, &(struct client_setup){.program = "/usr/bin/openssl"},
                  ARGS("req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=lab",
                       "-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", cert));
}

static void expect_login(const char *host, const char *ca, const char *password, const char *logged)
{
    char text[600], path[DAEMON_PATH_SIZE];

    snprintf(text, sizeof text,
             "nats = tls://%s:%d\nnats-ca = %s\nnats-user = lab\nnats-password = %s\n", host,
             broker.port, ca, password);
    daemon_write_file(&server, "conf", text, path);
    daemon_launch(&server, ARGS("--config", path, "--cpus", api_one_cpu()));
    daemon_await_log(&server, logged);
    ck_assert_ptr_null(strstr(http_get(server.http, "/v1/hosts")->body, password));
    if (strstr(logged, "joined"))
        ck_assert_int_eq(http_post(server.http, "/v1/jobs?wait=50&gate=true",
                                   "{\"hex\": \"90\", \"on\": {\"each\": \"cpu\"}}")
                             ->status,
                         200);
    daemon_signal(&server, SIGTERM);
    char *const log = daemon_log(&server);
    ck_assert_ptr_null(strstr(log, password));
    free(log);
}

START_TEST(a_daemon_joins_with_tls_and_a_password_and_not_otherwise)
{
    char stranger[DAEMON_PATH_SIZE], cert[DAEMON_PATH_SIZE], key[DAEMON_PATH_SIZE], config[600];

    daemon_prepare(&server);
    snprintf(server.url, sizeof server.url, "unix:absent");
    make_certificate("stranger.pem", stranger, key);
    make_certificate("cert.pem", cert, key);
    snprintf(config, sizeof config,
             "tls {cert_file: \"%s\", key_file: \"%s\"}\n"
             "authorization {user: lab, password: \"" SECRET "\"}\n",
             cert, key);
    broker_prepare(&broker);
    broker_launch(&broker, config);
    expect_login("localhost", cert, SECRET, "joined the fleet");
    expect_login("localhost", cert, "wrong-horse", "Authorization Violation");
    expect_login("localhost", stranger, SECRET, "cannot connect: SSL");
    expect_login("127.0.0.1", cert, SECRET, "cannot connect: SSL");
    broker_kill(&broker);
    broker_launch(&broker, NULL);
    expect_login("localhost", cert, SECRET, "cannot connect: Secure");
    daemon_discard(&server);
    broker_stop(&broker);
}
END_TEST

Suite *test_suite(void)
{
    TCase *access = NULL;
    Suite *const suite = suite_with_case("fleet_wire", &access);
    TCase *const peer = tcase_create("peer");

    tcase_add_test(access, unsafe_settings_are_refused_and_no_secret_is_shown);
    tcase_add_test(access, a_daemon_joins_with_tls_and_a_password_and_not_otherwise);
    tcase_add_checked_fixture(peer, start, stop);
    tcase_set_timeout(peer, 60);
    tcase_add_test(peer, the_first_answer_is_stored_with_its_host_and_a_second_is_dropped);
    tcase_add_test(peer, a_malformed_answer_is_never_stored_and_ends_the_job_in_time);
    tcase_add_test(peer, an_order_is_checked_as_a_request_is);
    tcase_add_test(peer, a_malformed_announcement_is_dropped);
    tcase_add_test(peer, a_sweep_has_the_forms_of_each_target);
    suite_add_tcase(suite, peer);
    return suite;
}
