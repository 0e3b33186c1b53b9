/* The checks that measure, on a real daemon. tests/unit/fitness.c has the others. */
#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/suite.h"

static struct daemon server;

static const json_t *noise_of(const struct http_reply *reply)
{
    ck_assert_int_eq(reply->status, 200);
    return json_at(reply->json, "workers.0.noise");
}

START_TEST(noise_is_measured_on_request_and_kept)
{
    daemon_start(&server, ARGS("--cpus", api_one_cpu()));
    const char *const text = client_expect(&server, 0, NULL, ARGS("doctor"))->out;
    ck_assert_contains(text, "ok       assembler");
    ck_assert_contains(text, " s ago");

    const json_t *noise = noise_of(http_get(server.http, "/v1/host"));
    const double spread = json_number_at(noise, "spread");
    ck_assert_double_ge(json_number_at(noise, "runs"), 5);
    ck_assert_double_le(json_number_at(noise, "stable_runs"), json_number_at(noise, "runs"));

    /* A job that holds the worker is left alone, and the old figures stand. */
    const struct id job = api_occupy_worker(server.http);
    noise = noise_of(http_post(server.http, "/v1/host/checks", ""));
    ck_assert_double_eq(json_number_at(noise, "spread"), spread);
    ck_assert_double_ge(json_number_at(noise, "age_seconds"), 2);
    ck_assert_str_eq(api_job_state(server.http, job.text), "running");

    http_delete(server.http, "/v1/jobs/%s", job.text);
    noise = noise_of(http_post(server.http, "/v1/host/checks", ""));
    ck_assert_double_lt(json_number_at(noise, "age_seconds"), 2);
    ck_assert_int_eq(api_query_integer(&server, "SELECT count(*) FROM jobs"), 1);
    daemon_stop(&server);
}

START_TEST(another_process_on_the_worker_is_noticed)
{
    cpu_set_t worker;

    CPU_ZERO(&worker);
    CPU_SET(strtol(api_one_cpu(), NULL, 10), &worker);
    daemon_start(&server, ARGS("--cpus", api_one_cpu()));
    const pid_t rival = fork();
    ck_assert_int_ge(rival, 0);
    if (rival == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sched_setaffinity(0, sizeof worker, &worker);
        for (;;)
            usleep(200);
    }
    /* On a loaded machine a round may run out of time first. */
    const json_t *rate = NULL;
    while (!json_is_number(rate))
        rate =
            json_at(noise_of(http_post(server.http, "/v1/host/checks", "")), "switches_per_second");
    ck_assert_double_gt(json_number_value(rate), 50);
    kill(rival, SIGKILL);
    waitpid(rival, NULL, 0);
    daemon_stop(&server);
}

/* As a careless unit or container would. */
static void block_counters_and_landlock(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

    if (seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(perf_event_open), 0) ||
        seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(landlock_create_ruleset), 0) ||
        seccomp_load(filter))
        abort();
}

START_TEST(a_system_call_filter_is_noticed)
{
    daemon_prepare(&server);
    server.before_exec = block_counters_and_landlock;
    daemon_launch(&server, NULL);
    const char *const text = client_expect(&server, 1, NULL, ARGS("doctor", "--no-measure"))->out;
    ck_assert_contains(text, "warn     perf_access");
    ck_assert_contains(text, "fail     assembler");
    ck_assert_contains(text, "landlock_create_ruleset");
    const json_t *const lines = client_expect(&server, 1, NULL, ARGS("doctor", "--json"))->lines;
    ck_assert_str_eq(json_text_at(lines, "0.checks.0.name"), "perf_access");
    ck_assert_int_eq(http_post(server.http, "/v1/jobs?wait=50", "{\"hex\": \"90\"}")->status, 200);
    ck_assert_contains(
        http_post(server.http, "/v1/jobs?wait=50", "{\"object\": \"f0VMRg==\"}")->body, "Landlock");
    daemon_stop(&server);
}

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("doctor", &tests);

    tcase_add_test(tests, noise_is_measured_on_request_and_kept);
    tcase_add_test(tests, another_process_on_the_worker_is_noticed);
    tcase_add_test(tests, a_system_call_filter_is_noticed);
    return suite;
}
