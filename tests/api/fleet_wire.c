/* The test plays another daemon, of another CPU and not always honest. */
#include <stdlib.h>
#include <string.h>

#include "daemon/fleet/link.h"
#include "daemon/fleet/report.h"
#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/lab.h"
#include "tests/support/suite.h"

#define OWN_ID "0123456789abcdef0123456789abcdef"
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
                  "core_type", "work", report_write(&result, &(struct error){0}));
    result_free(&result);
    return answer;
}

/* Sends one message, with the host of the first. Takes over the answers. */
static void answer_all(const struct ticket *tickets, json_t *const *answers, size_t count)
{
    json_t *const bundle = json_pack("{sO s{}}", "host", json_at(answers[0], "host"), "answers");

    for (size_t i = 0; i < count; i++)
        json_object_set_new(json_at(bundle, "answers"),
                            protocol_subject(SUBJECT_RESULTS, &tickets[i]).text, answers[i]);
    char *const text = json_dumps(bundle, 0);
    say(protocol_subject(SUBJECT_RESULTS, tickets).text, text);
    free(text);
    json_decref(bundle);
}

static void answer(const struct ticket *ticket, json_t *json)
{
    answer_all(ticket, &json, 1);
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

START_TEST(each_answer_of_a_message_stands_or_falls_alone)
{
    struct id ids[3];
    struct ticket tickets[3];

    for (size_t i = 0; i < 3; i++) {
        ids[i] = api_submit(server.http, "/v1/jobs", ON_OLD);
        tickets[i] = next_order();
    }
    answer_all(tickets, (json_t *[]){honest_answer(5), json_object(), honest_answer(7)}, 3);
    const struct ticket again = next_order();
    ck_assert_str_eq(again.ref.submission, ids[1].text);
    answer(&again, honest_answer(6));
    for (size_t i = 0; i < 3; i++)
        ck_assert_double_eq(
            json_number_at(http_get(server.http, "/v1/jobs/%s?wait=30", ids[i].text)->json,
                           "result.measurements.0.per_snippet"),
            5 + i);
}
END_TEST

START_TEST(each_daemon_gets_the_answers_to_its_own_orders)
{
    enum { ORDERS = 200 };
    const struct job_ref batch = id_create(0);
    json_t *const seen = json_object();
    natsSubscription *answers = NULL;
    natsMsg *message = NULL;

    ck_assert_int_eq(natsConnection_SubscribeSync(&answers, wire, SUBJECT_RESULTS ">"), NATS_OK);
    for (int32_t i = 0; i < ORDERS; i++) {
        struct ticket ticket = {.owner = OWN_ID, .ref = id_ref(batch.submission, i)};

        ticket.owner[0] = (char)('0' + i % 2);
        say(protocol_subject(protocol_orders("host:lab1", true).text, &ticket).text,
            "{\"job\": {\"hex\": \"0f0b\"}}");
    }
    while (json_object_size(seen) < ORDERS) {
        ck_assert_int_eq(natsSubscription_NextMsg(&message, answers, PATIENCE_MS), NATS_OK);
        json_t *const bundle = json_loads(natsMsg_GetData(message), 0, NULL), *each = NULL;
        const char *subject = NULL;

        json_object_foreach (json_object_get(bundle, "answers"), subject, each) {
            ck_assert_mem_eq(subject, natsMsg_GetSubject(message), strlen(SUBJECT_RESULTS OWN_ID));
            ck_assert_str_eq(json_text_at(each, "work.error.code"), "illegal_instruction");
            json_object_set(seen, subject, each);
        }
        /* What has waited for a second on a busy machine comes back unstarted. */
        if (json_object_get(bundle, "returned"))
            json_object_set(seen, natsMsg_GetSubject(message), bundle);
        json_decref(bundle);
        natsMsg_Destroy(message);
    }
    natsSubscription_Destroy(answers);
    json_decref(seen);
}
END_TEST

/* Where, and what to put there. */
static const char *const lies[][3] = {
    {"host", "hostname", "\"lab1\""},
    {"host", "cpu_model", "7"},
    {"host", "kernel", "[[1]]"},
    {"work", "code_hash", "\"\\\",\""},
    {"work", "error", "{\"code\": \"timeout\", \"detail\": \"\"}"},
    {"work.values", "clock", "2"},
    {"work.values", "validation", "[1]"},
    {"work.values", "details", "{\"a\\\"b\": 1}"},
    {"work.values", "details", "{\"stable\": true}"},
    {"work.values", "details", "{\"a\": [[[[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]]]]}"},
    {"work.values", "start", "[]"},
    {"work.values", "measurements", "[[\"cycles\", \"\", 1, 1, 1, 1, 1000, \"00000000\"]]"},
    {"work.values", "measurements", "[[\"cycles\", \"\", \"1\", 1, 1, 1, 1, null]]"},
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
        {"{\"pair\": {\"keys\": [1]}}", "\"work\":null"},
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

Suite *test_suite(void)
{
    TCase *peer = NULL;
    Suite *const suite = suite_with_case("fleet_wire", &peer);

    tcase_add_checked_fixture(peer, start, stop);
    tcase_set_timeout(peer, 60);
    tcase_add_test(peer, the_first_answer_is_stored_with_its_host_and_a_second_is_dropped);
    tcase_add_test(peer, each_answer_of_a_message_stands_or_falls_alone);
    tcase_add_test(peer, each_daemon_gets_the_answers_to_its_own_orders);
    tcase_add_test(peer, a_malformed_answer_is_never_stored_and_ends_the_job_in_time);
    tcase_add_test(peer, an_order_is_checked_as_a_request_is);
    tcase_add_test(peer, a_malformed_announcement_is_dropped);
    tcase_add_test(peer, a_sweep_has_the_forms_of_each_target);
    return suite;
}
