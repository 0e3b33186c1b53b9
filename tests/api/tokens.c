/* Named tokens, what each submitter gets, and TLS. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/http/routes.h"
#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/suite.h"

#define FARM "secret-of-the-farm"
#define DESK "secret-of-the-desk"
#define WALL "secret-of-the-wall"
#define BOSS "secret-of-the-boss"
#define BARE "secret-bare"
#define TOKENS                                                                                     \
    "farm submit " FARM "\ndesk\tSUBMIT  " DESK " # laptop\r\nwall read " WALL "\n" BARE           \
    "\nboss admin " BOSS "\n"

static struct daemon server;
static char token_file[DAEMON_PATH_SIZE];

static void prepare(void)
{
    daemon_prepare(&server);
    daemon_write_file(&server, "tokens", TOKENS, token_file);
}

static void launch(void)
{
    daemon_launch(&server, ARGS("--token-file", token_file, "--cpus", api_one_cpu()));
}

static void discard(void)
{
    if (server.pid)
        daemon_signal(&server, SIGTERM);
    char *const log = daemon_log(&server);
    ck_assert_msg(!strstr(log, "secret"), "a token is in the log: %s", log);
    free(log);
    daemon_discard(&server);
}

static struct http *as(const char *token)
{
    http_use_token(server.http, token);
    return server.http;
}

static size_t count_items(const char *path)
{
    return json_array_size(json_at(http_get(as(WALL), "%s", path)->json, "items"));
}

START_TEST(a_reading_token_changes_nothing)
{
    launch();
    for (const struct route *route = routes; route < routes + route_count; route++) {
        const struct http_request request = {.method = route->method,
                                             .path = route->path,
                                             .body = strcmp(route->method, "POST") ? NULL : "?"};
        if (route_changes(route))
            api_expect_problem(http_send(as(WALL), &request), 403, "wall may only read");
        if (!route->public)
            api_expect_problem(http_send(as("secret-of-nobody"), &request), 401, "does not know");
    }
    ck_assert_int_eq(http_post(as(WALL), "/v1/jobs", "{\"hex\": \"90\"}")->status, 403);
    ck_assert_int_eq(http_get(as(WALL), "/v1/results")->status, 200);
    ck_assert_int_eq(http_get(as(WALL), "/metrics")->status, 200);
}
END_TEST

START_TEST(the_submitter_is_kept_shown_and_filtered_by)
{
    launch();
    const struct id running = api_occupy_worker(as(BARE));
    const struct id job = api_submit(as(DESK), "/v1/jobs", "{\"hex\": \"90\", \"name\": \"n\"}");
    const struct id batch =
        api_submit(as(FARM), "/v1/batches",
                   "{\"jobs\": [{\"hex\": \"90\", \"name\": \"n\"}, {\"hex\": \"cc\"}]}");

    daemon_signal(&server, SIGKILL);
    launch();
    ck_assert_uint_eq(count_items("/v1/jobs?submitter=token-1"), 1);
    ck_assert_uint_eq(count_items("/v1/jobs?submitter=wall"), 0);
    ck_assert_str_eq(
        json_text_at(http_get(as(WALL), "/v1/jobs/%s", running.text)->json, "submitter"),
        "token-1");
    http_delete(as(BARE), "/v1/jobs/%s", running.text);
    http_get(as(WALL), "/v1/batches/%s?wait=50", batch.text);
    ck_assert_str_eq(
        json_text_at(http_get(as(WALL), "/v1/jobs/%s?wait=50", job.text)->json, "submitter"),
        "desk");
    ck_assert_uint_eq(count_items("/v1/results?submitter=farm"), 2);
    ck_assert_uint_eq(count_items("/v1/results?submitter=farm&name=n"), 1);
    ck_assert_uint_eq(count_items("/v1/results?submitter=farm&state=failed"), 1);
    ck_assert_uint_eq(count_items("/v1/results?submitter=token-1&state=cancelled"), 1);

    const struct client_setup reader = {.environment = ARGS("SNIPBENCH_TOKEN=" WALL)};
    ck_assert_contains(client_expect(&server, 0, &reader, ARGS("get", job.text))->out, "desk");
    ck_assert_contains(
        client_expect(&server, 0, &reader, ARGS("results", "--submitter", "desk"))->out, job.text);
}
END_TEST

static double count_deleted(const char *token, const char *rest)
{
    return json_number_at(http_delete(as(token), "/v1/results%s", rest)->json, "deleted");
}

START_TEST(only_an_admin_cancels_or_deletes_the_work_of_another)
{
    launch();
    const struct id job = api_occupy_worker(as(DESK));
    const struct id batch =
        api_submit(as(DESK), "/v1/batches", "{\"jobs\": [" ENDLESS_JOB ", " ENDLESS_JOB "]}");
    char slash_id[sizeof job.text + 1];

    api_expect_problem(http_delete(as(FARM), "/v1/jobs/%s", job.text), 403, "farm did not submit");
    api_expect_problem(http_delete(as(FARM), "/v1/jobs/%s-1", batch.text), 403, "role admin");
    api_expect_problem(http_delete(as(FARM), "/v1/batches/%s", batch.text), 403, "role admin");
    api_expect_problem(http_delete(as(FARM), "/v1/hosts/any"), 403, "role admin");
    ck_assert_uint_eq(count_items("/v1/jobs"), 3);
    ck_assert_int_eq(http_delete(as(BOSS), "/v1/batches/%s", batch.text)->status, 200);
    ck_assert_int_eq(http_delete(as(DESK), "/v1/jobs/%s", job.text)->status, 200);

    api_expect_problem(http_delete(as(FARM), "/v1/results/%s", job.text), 403, "did not submit");
    api_expect_problem(http_delete(as(FARM), "/v1/results?all=true"), 403, "submitter=farm");
    api_expect_problem(http_delete(as(FARM), "/v1/results?submitter=desk"), 403, "its own");
    ck_assert_double_eq(count_deleted(FARM, "?submitter=farm"), 0);
    snprintf(slash_id, sizeof slash_id, "/%s", job.text);
    ck_assert_double_eq(count_deleted(DESK, slash_id), 1);
    snprintf(slash_id, sizeof slash_id, "/%.40s-0", batch.text);
    ck_assert_double_eq(count_deleted(BOSS, slash_id), 1);
    ck_assert_double_eq(count_deleted(DESK, "?submitter=desk&all=true"), 1);
}
END_TEST

START_TEST(a_flood_of_single_jobs_holds_up_nobody_else)
{
    enum { FLOOD = 100 };

    launch();
    for (int i = 0; i < FLOOD; i++)
        api_submit(as(FARM), "/v1/jobs", "{\"hex\": \"ebfe\", \"timeout_ms\": 100}");
    ck_assert_int_eq(http_post(as(DESK), "/v1/jobs?wait=50", "{\"hex\": \"90\"}")->status, 200);
    ck_assert_uint_gt(count_items("/v1/jobs?submitter=farm"), FLOOD / 4);
}
END_TEST

START_TEST(a_token_has_a_share_of_the_queue)
{
    char *const three = api_batch_of(ENDLESS_JOB, 3);

    daemon_launch(&server, ARGS("--token-file", token_file, "--max-queued-per-token", "2"));
    api_expect_problem(http_post(as(FARM), "/v1/batches", three), 413, "at most 2 of your jobs");
    const struct id first = api_submit(as(FARM), "/v1/jobs", ENDLESS_JOB);
    api_submit(as(FARM), "/v1/jobs", ENDLESS_JOB);

    const struct http_reply *const reply = http_post(as(FARM), "/v1/jobs", ENDLESS_JOB);
    api_expect_problem(reply, 429, "farm may have at most 2 jobs");
    ck_assert_str_ne(http_header(reply, "retry-after"), "");
    client_expect(&server, 3, &(struct client_setup){.environment = ARGS("SNIPBENCH_TOKEN=" FARM)},
                  ARGS("run", "nop"));
    api_submit(as(DESK), "/v1/jobs", ENDLESS_JOB);
    http_delete(as(FARM), "/v1/jobs/%s", first.text);
    api_submit(as(FARM), "/v1/jobs", ENDLESS_JOB);
    free(three);
}
END_TEST

START_TEST(each_submitter_has_its_own_idempotency_keys)
{
    const struct http_request request = {.path = "/v1/jobs?wait=50",
                                         .body = "{\"hex\": \"90\"}",
                                         .headers = ARGS("Idempotency-Key: 1")};

    launch();
    ck_assert_str_eq(json_text_at(http_send(as(FARM), &request)->json, "submitter"), "farm");
    ck_assert_str_eq(json_text_at(http_send(as(DESK), &request)->json, "submitter"), "desk");
}
END_TEST

static void reload(const char *text, const char *logged)
{
    daemon_write_file(&server, "tokens", text, token_file);
    ck_assert_int_eq(kill(server.pid, SIGHUP), 0);
    daemon_await_log(&server, logged);
}

START_TEST(a_hangup_reloads_the_tokens_and_a_bad_file_can_only_revoke)
{
    launch();
    reload("wall submit " WALL "\nnew read secret-of-the-new\n", "read the tokens again: 2");
    ck_assert_int_eq(http_get(as(FARM), "/v1/jobs")->status, 401);
    ck_assert_int_eq(http_get(as("secret-of-the-new"), "/v1/jobs")->status, 200);
    reload("farm submit " FARM "\nwall " WALL "\n", "tokens:2: give TOKEN");
    daemon_await_log(&server, "keeping 1 of the old tokens");
    ck_assert_int_eq(http_get(as(FARM), "/v1/jobs")->status, 401);
    ck_assert_int_eq(http_get(as("secret-of-the-new"), "/v1/jobs")->status, 401);
    api_submit(as(WALL), "/v1/jobs", "{\"hex\": \"90\"}");
    reload("# wall submit " WALL "\n", "holds no token");
    ck_assert_int_eq(http_get(as(WALL), "/v1/jobs")->status, 401);
    ck_assert_int_eq(http_get(as(NULL), "/v1/jobs")->status, 401);
}
END_TEST

START_TEST(a_line_that_could_be_misread_stops_the_start)
{
    static const char *const cases[][2] = {
        {"farm " FARM, "NAME submit TOKEN"},
        {FARM " submit farm", "the token comes last"},
        {"farm " FARM " submit", "no role"},
        {"the farm submit " FARM, "one a line"},
        {"\"farm\" submit " FARM, "the name comes first"},
        {"farm submit " FARM "\nwall read " FARM, "tokens:2: this token is on an earlier line"},
        {"\u201c" FARM "\u201d", "in ASCII"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        daemon_write_file(&server, "tokens", cases[i][0], token_file);
        ck_assert_int_eq(daemon_run_to_exit(&server, ARGS("--token-file", token_file)), 1);
        char *const log = daemon_log(&server);
        ck_assert_msg(strstr(log, cases[i][1]) && !strstr(log, "secret"), "%s", log);
        free(log);
    }
}
END_TEST

START_TEST(tls_serves_only_clients_that_trust_its_certificate)
{
    const struct client_setup farm = {.environment = ARGS("SNIPBENCH_TOKEN=" FARM)};
    char cert[DAEMON_PATH_SIZE], key[DAEMON_PATH_SIZE], plain[DAEMON_PATH_SIZE];

    snprintf(server.url, sizeof server.url, "unix:absent");
    daemon_write_file(&server, "cert.pem", "", cert);
    daemon_write_file(&server, "key.pem", "", key);
    client_expect(&server, 0, &(struct client_setup){.program = "/usr/bin/openssl"},
                  ARGS("req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=lab",
                       "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert));
    ck_assert_int_eq(daemon_run_to_exit(&server, ARGS("--tls-cert", cert)), 2);
    ck_assert_int_eq(
        daemon_run_to_exit(&server, ARGS("--tls-cert", cert, "--tls-key", "/dev/null")), 1);
    ck_assert_int_eq(daemon_run_to_exit(&server, ARGS("--tls-cert", key, "--tls-key", cert)), 1);
    daemon_await_log(&server, "give --tls-cert a PEM certificate");

    daemon_launch(&server, ARGS("--token-file", token_file, "--tls-cert", cert, "--tls-key", key));
    ck_assert_contains(server.url, "https://");
    ck_assert_contains(client_expect(&server, 0, &farm, ARGS("run", "nop", "--cacert", cert))->out,
                       "cycles");
    client_expect(&server, 0, &farm, ARGS("backup", "copy.db", "--cacert", cert));
    ck_assert_contains(client_expect(&server, 3, &farm, ARGS("host"))->err, "--cacert");
    snprintf(plain, sizeof plain, "http%s", strchr(server.url, ':'));
    ck_assert_contains(client_expect(&server, 3, &farm, ARGS("host", "--url", plain))->err,
                       "https://");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("tokens", &tests);

    tcase_add_checked_fixture(tests, prepare, discard);
    tcase_add_test(tests, a_reading_token_changes_nothing);
    tcase_add_test(tests, the_submitter_is_kept_shown_and_filtered_by);
    tcase_add_test(tests, only_an_admin_cancels_or_deletes_the_work_of_another);
    tcase_add_test(tests, a_flood_of_single_jobs_holds_up_nobody_else);
    tcase_add_test(tests, a_token_has_a_share_of_the_queue);
    tcase_add_test(tests, each_submitter_has_its_own_idempotency_keys);
    tcase_add_test(tests, a_hangup_reloads_the_tokens_and_a_bad_file_can_only_revoke);
    tcase_add_test(tests, a_line_that_could_be_misread_stops_the_start);
    tcase_add_test(tests, tls_serves_only_clients_that_trust_its_certificate);
    return suite;
}
