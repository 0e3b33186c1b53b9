/* The test plays another daemon, of another CPU and not always honest. */
#include <stdlib.h>
#include <string.h>

#include "daemon/fleet/report.h"
#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/peer.h"
#include "tests/support/suite.h"

#define ON_OLD "{\"hex\": \"90\", \"on\": {\"host\": \"old\"}}"

static struct peer peer;
static struct http *http;

static void start(void)
{
    peer_start(&peer);
    http = peer.lab1.http;
}

static void stop(void)
{
    peer_stop(&peer);
}

static struct ticket next_order(void)
{
    struct ticket ticket;

    json_decref(peer_next(peer.orders[false], &ticket));
    return ticket;
}

static json_t *honest_report(double cycles)
{
    struct result result = {.stable = true, .details = json_pack("{si}", "nanoseconds", 1)};
    struct measurement *const measurement = result_add_measurement(&result, "cycles");

    measurement->per_snippet = cycles;
    measurement->sample_count = 1;
    measurement->samples = calloc(1, sizeof(float));
    json_t *const report = report_write(&result, &(struct error){0});
    result_free(&result);
    return report;
}

static void answer(const struct ticket *ticket, double cycles)
{
    peer_answer(&peer, ticket, peer_bundle(ticket, honest_report(cycles)));
}

START_TEST(the_first_answer_is_stored_with_its_host_and_a_second_is_dropped)
{
    const struct id id = api_submit(http, "/v1/jobs", ON_OLD);
    const struct ticket ticket = next_order();

    answer(&ticket, 7);
    answer(&ticket, 8);
    const json_t *const job = http_get(http, "/v1/jobs/%s?wait=30", id.text)->json;
    ck_assert_double_eq(json_number_at(job, "result.measurements.0.per_snippet"), 7);
    ck_assert_str_eq(json_text_at(job, "result.host.cpu_model"), "Old CPU");
    json_decref(http_run_job(http, "{\"hex\": \"90\"}"));
    ck_assert_uint_eq(json_array_size(json_at(http_get(http, "/v1/results")->json, "items")), 2);
}
END_TEST

START_TEST(each_answer_of_a_message_stands_or_falls_alone)
{
    struct id ids[3];
    struct ticket tickets[3];
    json_t *others[2];

    for (size_t i = 0; i < 3; i++) {
        ids[i] = api_submit(http, "/v1/jobs", ON_OLD);
        tickets[i] = next_order();
    }
    json_t *const bundle = peer_bundle(&tickets[0], honest_report(5));
    json_object_update_recursive(bundle, others[0] = peer_bundle(&tickets[1], json_object()));
    json_object_update_recursive(bundle, others[1] = peer_bundle(&tickets[2], honest_report(7)));
    peer_answer(&peer, tickets, bundle);
    json_decref(others[0]);
    json_decref(others[1]);
    const struct ticket again = next_order();
    ck_assert_str_eq(again.ref.submission, ids[1].text);
    answer(&again, 6);
    for (size_t i = 0; i < 3; i++)
        ck_assert_double_eq(json_number_at(http_get(http, "/v1/jobs/%s?wait=30", ids[i].text)->json,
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

    ck_assert_int_eq(natsConnection_SubscribeSync(&answers, peer.wire, SUBJECT_RESULTS ">"),
                     NATS_OK);
    for (int32_t i = 0; i < ORDERS; i++) {
        struct ticket ticket = {.owner = PEER_ID, .ref = id_ref(batch.submission, i)};

        ticket.owner[0] = (char)('0' + i % 2);
        peer_say(&peer, protocol_subject(protocol_orders("host:lab1", true).text, &ticket).text,
                 "{\"job\": {\"hex\": \"0f0b\"}}");
    }
    while (json_object_size(seen) < ORDERS) {
        struct ticket ticket;
        json_t *const bundle = peer_next(answers, &ticket), *each = NULL;
        const struct subject first = protocol_subject(SUBJECT_RESULTS, &ticket);
        const char *subject = NULL;

        json_object_foreach (json_object_get(bundle, "answers"), subject, each) {
            ck_assert_mem_eq(subject, first.text, strlen(SUBJECT_RESULTS PEER_ID));
            ck_assert_str_eq(json_text_at(each, "work.error.code"), "illegal_instruction");
            json_object_set(seen, subject, each);
        }
        /* What has waited for a second on a busy machine comes back unstarted. */
        if (json_object_get(bundle, "returned"))
            json_object_set(seen, first.text, bundle);
        json_decref(bundle);
    }
    natsSubscription_Destroy(answers);
    json_decref(seen);
}
END_TEST

START_TEST(odd_details_do_not_keep_results_from_being_compared)
{
    const struct id id =
        api_submit(http, "/v1/jobs",
                   "{\"hex\": \"90\", \"on\": {\"host\": \"old\"}, \"labels\": {\"v\": \"a\"}}");
    const struct ticket ticket = next_order();
    json_t *const report = honest_report(1);

    json_object_update_new(json_at(report, "values.details"),
                           json_pack("{s{} s[s]}", "returned", "buffers", "x"));
    peer_answer(&peer, &ticket, peer_bundle(&ticket, report));
    api_await_state(http, id.text, "done");
    ck_assert_int_eq(http_get(http, "/v1/compare?label=v&base=b&head=a")->status, 200);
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
    {"work.values", "code", "{\"hex\": 1}"},
    {"work.values", "code", "{\"hex\": \"9\"}"},
    {"work.values", "start", "[]"},
    {"work.values", "measurements", "[[\"cycles\", \"\", 1, 1, 1, 1, 1000, \"00000000\"]]"},
    {"work.values", "measurements", "[[\"cycles\", \"\", \"1\", 1, 1, 1, 1, null]]"},
};

START_TEST(a_malformed_answer_is_never_stored_and_ends_the_job_in_time)
{
    for (size_t i = 0; i < sizeof lies / sizeof *lies; i++) {
        const struct id id = api_submit(http, "/v1/jobs", ON_OLD);

        for (uint32_t tries = 0; tries < 3;) {
            const struct ticket ticket = next_order();
            json_t *const report = honest_report(1), *const bundle = peer_bundle(&ticket, report);
            json_t *const parts =
                json_pack("{sO sO}", "host", json_at(bundle, "host"), "work", report);

            json_object_set_new(json_at(parts, lies[i][0]), lies[i][1],
                                json_loads(lies[i][2], JSON_DECODE_ANY, NULL));
            peer_answer(&peer, &ticket, bundle);
            json_decref(parts);
            tries += ticket.attempt == tries && !strcmp(ticket.ref.submission, id.text);
        }
        const json_t *const job = http_get(http, "/v1/jobs/%s?wait=30", id.text)->json;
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

    peer_say(&peer, SUBJECT_CANCEL "x", "");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        json_t *const reply = peer_order(&peer, cases[i][0]);
        char *const text = json_dumps(reply, JSON_COMPACT);

        ck_assert_contains(text, cases[i][1]);
        free(text);
        json_decref(reply);
    }
}
END_TEST

START_TEST(a_malformed_announcement_is_dropped)
{
    peer_say(&peer, SUBJECT_HOSTS "here.1123456789abcdef0123456789abcdef", "{\"hostname\": \"x\"}");
    peer_say(&peer, SUBJECT_HOSTS "here.1123456789abcdef0123456789abcdef", "");
    peer_announce(&peer, "1123456789abcdef0123456789abcdef",
                  peer_announcement("two\nlines", "Old CPU"));
    peer_announce(&peer, "not-an-id", peer_announcement("x", "Old CPU"));
    peer_announce(&peer, "2123456789abcdef0123456789abcdef",
                  peer_announcement("older", "Older CPU"));
    lab_await_host(http, "older", true);
    ck_assert_uint_eq(json_array_size(json_at(http_get(http, "/v1/hosts")->json, "items")), 3);
    api_expect_problem(http_post(http, "/v1/jobs", "{\"hex\": \"90\", \"on\": {\"cpu\": \"old\"}}"),
                       400, "several CPU models");
    lab_await_host(http, "older", false);
}
END_TEST

START_TEST(a_sweep_has_the_forms_of_each_target)
{
    const struct id id =
        api_submit(http, "/v1/sweeps",
                   "{\"mnemonics\": [\"popcnt\", \"vphaddbd\"], \"on\": {\"each\": \"cpu\"}}");
    const char *const of_old = "SELECT count(*) FROM queue WHERE target = 'cpu:Old CPU'";

    ck_assert_int_eq(api_query_integer(&peer.lab1, of_old), 2);
    ck_assert_contains(http_get(http, "/v1/sweeps/%s", id.text)->body, "Old CPU lacks POPCNT");
    lab_await_done(http, id.text, 6);
    const json_t *const queue = http_get(http, "/v1/jobs?state=queued")->json;
    ck_assert_str_eq(json_text_at(queue, "items.0.job.on.cpu"), "Old CPU");
    ck_assert_contains(json_text_at(queue, "items.0.job.instruction"), "vphaddbd");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("fleet_wire", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_set_timeout(tests, 60);
    tcase_add_test(tests, the_first_answer_is_stored_with_its_host_and_a_second_is_dropped);
    tcase_add_test(tests, each_answer_of_a_message_stands_or_falls_alone);
    tcase_add_test(tests, each_daemon_gets_the_answers_to_its_own_orders);
    tcase_add_test(tests, odd_details_do_not_keep_results_from_being_compared);
    tcase_add_test(tests, a_malformed_answer_is_never_stored_and_ends_the_job_in_time);
    tcase_add_test(tests, an_order_is_checked_as_a_request_is);
    tcase_add_test(tests, a_malformed_announcement_is_dropped);
    tcase_add_test(tests, a_sweep_has_the_forms_of_each_target);
    return suite;
}
