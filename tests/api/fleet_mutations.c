/* Real messages of the fleet, damaged at random, against a real daemon. MUTATION_SEEDS in the
 * environment asks for more rounds. */
#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/peer.h"
#include "tests/support/quoted_json.h"
#include "tests/support/suite.h"

#define IMUL "'hex': '480fafc0'"

static const char *const jobs[] = {
    "{" IMUL ", 'raw_samples': true, 'harness': true}",
    "{" IMUL ", 'mode': 'count'}",
    "{'asm': 'mov rax, [rbx]', 'registers': {'rbx': '0x30000'}, 'counters': ['r00c1'],"
    " 'memory': [{'address': '0x30000', 'size': 4096, 'fill': 'a5'}]}",
    "{'instruction': 'add r64, r64'}",
    "{'asm': '.globl f; f: ret', 'symbol': 'f', 'args': [{'buffer': {'size': 64}}]}",
    "{'hex': '0f0b'}",
};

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

static size_t below(size_t limit)
{
    return (size_t)lrand48() % limit;
}

static json_t *oddity(void)
{
    json_t *const all = quoted_json(
        "[null, true, 0, 1, -1, 2147483648, 4294967296, 9223372036854775807, -9223372036854775808,"
        " 0.5, -1e308, 1e308, 5e-324, '', 'x', 'cycles', 'latency', '0x', 'ffffffff', '0000c07f',"
        " 'same', 'slower', '%s%n', '\\u00e9\\n\\\\', [], {}, [[]], [null], {'': {}}, {'hex': 1},"
        " {'parts': 1, 'hash': ''}, {'returned': 'lost'}]");
    json_t *const chosen = below(10) ? json_incref(json_array_get(all, below(json_array_size(all))))
                                     : json_sprintf("%0*d", 1 << below(14), 0);

    json_decref(all);
    return chosen;
}

/* Replaces, removes or adds a member, mostly deep down. */
// NOLINTNEXTLINE(misc-no-recursion)
static void damage(json_t *json)
{
    const size_t size = json_object_size(json) + json_array_size(json);
    const size_t index = size ? below(size) : 0, how = size ? below(6) : 0;
    void *member = json_object_iter(json);

    for (size_t i = 0; member && i < index; i++)
        member = json_object_iter_next(json, member);
    json_t *const inner = member ? json_object_iter_value(member) : json_array_get(json, index);
    if ((json_is_object(inner) || json_is_array(inner)) && below(8))
        damage(inner);
    else if (how == 0 && json_is_array(json))
        json_array_append_new(json, inner ? json_deep_copy(inner) : oddity());
    else if (how == 0)
        json_object_set_new(json, (const char *[]){"form", "parts", "raw"}[below(3)], oddity());
    else if (how == 1)
        member ? json_object_del(json, json_object_iter_key(member))
               : json_array_remove(json, index);
    else
        member ? json_object_iter_set_new(json, member, oddity())
               : json_array_set_new(json, index, oddity());
}

/* Takes over json. */
static json_t *damaged(json_t *json)
{
    json_t *const copy = json_deep_copy(json);

    do
        damage(copy);
    while (!below(3));
    json_decref(json);
    return copy;
}

/* What lab1 makes of an order, which this takes over; NULL if it hands it back. */
static json_t *work_of(json_t *order, bool cut_short)
{
    char *const text = json_dumps(order, 0);

    if (cut_short)
        text[below(strlen(text))] = '\0';
    json_t *const reply = peer_order(&peer, text);
    json_t *const answer = json_object_iter_value(json_object_iter(json_at(reply, "answers")));
    json_t *const work = json_incref(json_object_get(answer, "work"));

    ck_assert_msg(work || json_at(reply, "returned"), "%s gave %s", text, json_dumps(reply, 0));
    json_decref(reply);
    json_decref(order);
    free(text);
    return work;
}

static void assert_sound(const struct http_reply *reply)
{
    const char *const type = http_header(reply, "content-type");

    ck_assert_msg(reply->status < 500 && (reply->json || !strstr(type, "/json")), "%ld %.2000s",
                  reply->status, reply->body);
}

/* Sends the work as it is after the damaged one, which may have been refused. */
static void answer_twice(const struct ticket *ticket, json_t *work)
{
    if (below(8))
        peer_answer(&peer, ticket, peer_bundle(ticket, damaged(json_incref(work))));
    else
        peer_answer(&peer, ticket, damaged(peer_bundle(ticket, json_incref(work))));
    peer_answer(&peer, ticket, peer_bundle(ticket, json_incref(work)));
}

/* Takes over job, and gives the ticket of its order. */
static struct ticket submit_for_old(json_t *job, const char *name, const char *commit)
{
    struct ticket ticket;

    json_object_update_new(job, json_pack("{s{ss} ss s{ss}}", "on", "host", "old", "name", name,
                                          "labels", "commit", commit));
    char *const text = json_dumps(job, 0);
    const struct id id = api_submit(http, "/v1/jobs", text);
    do
        json_decref(peer_next(peer.orders[false], &ticket));
    while (strcmp(ticket.ref.submission, id.text) != 0);
    free(text);
    json_decref(job);
    return ticket;
}

static void await_job(const struct ticket *ticket)
{
    const struct http_reply *const reply =
        http_get(http, "/v1/jobs/%s?wait=30", ticket->ref.submission);

    assert_sound(reply);
    ck_assert_ptr_nonnull(json_at(reply->json, "ended_at"));
}

START_TEST(any_announcement_leaves_the_list_and_its_users_sound)
{
    char id[] = PEER_ID;

    srand48(_i);
    for (int round = 0; round < 200; round++) {
        id[0] = (char)('1' + below(9));
        peer_announce(&peer, id, damaged(peer_announcement("odd", "Odd CPU")));
        assert_sound(http_get(http, "/v1/hosts"));
        assert_sound(http_post(http, "/v1/jobs", "{\"hex\": \"90\", \"on\": {\"cpu\": \"O\"}}"));
    }
    assert_sound(
        http_post(http, "/v1/sweeps", "{\"mnemonics\": [\"bswap\"], \"on\": {\"each\": \"cpu\"}}"));
    peer_announce(&peer, PEER_ID, peer_announcement("last", "Old CPU"));
    lab_await_host(http, "last", true);
}
END_TEST

START_TEST(any_order_is_answered_or_handed_back)
{
    srand48(_i);
    for (size_t round = 0; round < 200; round++) {
        json_t *const order = json_pack("{so}", "job", quoted_json(jobs[round % COUNT_OF(jobs)]));

        json_decref(work_of(damaged(order), !below(10)));
    }
}
END_TEST

START_TEST(any_answer_is_refused_or_can_be_read_in_every_way)
{
    static const char *const readers[] = {
        "results?format=csv",      "results?format=exegesis",
        "results?format=gbench",   "results?format=bmf",
        "results?format=bmf1",     "results?format=github-action",
        "results?limit=1000",      "instructions",
        "instructions?format=csv", "series?name=0&by=commit",
        "series?name=3&by=commit", "compare?label=commit&base=a&head=b"};

    srand48(_i);
    for (size_t kind = 0; kind < COUNT_OF(jobs); kind++) {
        json_t *const work = work_of(json_pack("{so}", "job", quoted_json(jobs[kind])), false);

        for (int round = 0; round < 50; round++) {
            const struct ticket ticket = submit_for_old(
                quoted_json(jobs[kind]), (char[]){(char)('0' + kind), 0}, round % 2 ? "a" : "b");

            answer_twice(&ticket, work);
            await_job(&ticket);
        }
        json_decref(work);
    }
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        const struct http_reply *const reply = http_get(http, "/v1/%s", readers[i]);

        assert_sound(reply);
        ck_assert_msg(reply->status == 200 || !strncmp(readers[i], "series", strlen("series")),
                      "%s: %s", readers[i], reply->body);
    }
}
END_TEST

START_TEST(any_pair_is_answered_and_any_findings_end_their_comparison)
{
    json_t *const report = work_of(quoted_json("{'job': {" IMUL "}}"), false), *findings = NULL;
    json_t *const model = json_incref(json_at(lab_await_host(http, "lab1", true), "cpu_model"));

    srand48(_i);
    for (int side = 0; side < 2; side++) {
        const struct ticket ticket = submit_for_old(
            quoted_json(side ? "{'hex': '90'}" : "{" IMUL "}"), "k", side ? "a" : "b");

        peer_answer(&peer, &ticket, peer_bundle(&ticket, json_incref(report)));
        await_job(&ticket);
    }
    for (int round = 0; round < 40; round++) {
        struct ticket ticket;
        json_t *order = NULL;

        peer_announce(&peer, PEER_ID, peer_announcement("old", "Old CPU"));
        lab_await_host(http, "old", true);
        const struct id id = api_submit(
            http, "/v1/comparisons", "{\"label\": \"commit\", \"base\": \"a\", \"head\": \"b\"}");
        do {
            json_decref(order);
            order = peer_next(peer.orders[true], &ticket);
        } while (strcmp(ticket.ref.submission, id.text) != 0);
        json_object_set(json_at(order, "pair"), "cpu_model", model);
        findings = findings ? findings : work_of(json_incref(order), false);
        answer_twice(&ticket, findings);
        const struct http_reply *const reply =
            http_get(http, "/v1/comparisons/%s?wait=30", id.text);
        ck_assert_str_eq(json_text_at(reply->json, "state"), "done");
        assert_sound(http_get(http, "/v1/comparisons/%s?format=markdown", id.text));
        json_decref(work_of(damaged(order), false));
    }
    json_decref(findings);
    json_decref(model);
    json_decref(report);
}
END_TEST

Suite *test_suite(void)
{
    const int seeds = (int)strtol(getenv("MUTATION_SEEDS") ?: "1", NULL, 10);
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("fleet_mutations", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_set_timeout(tests, 120);
    tcase_add_loop_test(tests, any_announcement_leaves_the_list_and_its_users_sound, 0, seeds);
    tcase_add_loop_test(tests, any_order_is_answered_or_handed_back, 0, seeds);
    tcase_add_loop_test(tests, any_answer_is_refused_or_can_be_read_in_every_way, 0, seeds);
    tcase_add_loop_test(tests, any_pair_is_answered_and_any_findings_end_their_comparison, 0,
                        seeds);
    return suite;
}
