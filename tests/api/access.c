/* Options, and who may call the daemon. */
#include <glob.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/macros.h"
#include "tests/support/api.h"
#include "tests/support/suite.h"

static struct daemon server;

static void prepare(void)
{
    daemon_prepare(&server);
}

static void discard(void)
{
    if (server.pid)
        daemon_signal(&server, SIGINT);
    daemon_discard(&server);
}

static void expect_exit(const char *const *args, int status, const char *fragment)
{
    const int actual = daemon_run_to_exit(&server, args);
    char *const log = daemon_log(&server);

    ck_assert_msg(actual == status && strstr(log, fragment), "status %d: %s", actual, log);
    free(log);
}

static const struct http_reply *post_with(const char *const *headers)
{
    return http_send(server.http, &(struct http_request){.path = "/v1/jobs",
                                                         .body = "{\"hex\": \"90\"}",
                                                         .headers = headers});
}

START_TEST(a_web_page_cannot_submit_code)
{
    static const char *const foreign_hosts[] = {
        "Host: evil.example",           "Host: localhost.evil.example",
        "Host: 127.0.0.1.evil.example", "Host: localhost:80@evil.example",
        "Host: [::1].evil.example",     "Host: 10.0.0.1"};
    static const char *const foreign_origins[] = {"Origin: http://evil.example", "Origin: null",
                                                  "Origin: http://localhost:3000"};

    daemon_launch(&server, NULL);
    for (size_t i = 0; i < COUNT_OF(foreign_hosts); i++)
        api_expect_problem(post_with(ARGS(foreign_hosts[i])), 403, "Host");
    for (size_t i = 0; i < COUNT_OF(foreign_origins); i++)
        api_expect_problem(post_with(ARGS("Host: localhost:81", foreign_origins[i])), 403,
                           "Origin");
    ck_assert_int_eq(
        api_query_integer(&server,
                          "SELECT (SELECT count(*) FROM jobs) + (SELECT count(*) FROM queue)"),
        0);
    ck_assert_int_eq(post_with(ARGS("Host: LocalHost:81", "Origin: http://localhost:81"))->status,
                     202);
    ck_assert_int_eq(post_with(ARGS("Host: [::1]:81"))->status, 202);
}
END_TEST

static long get_with(const char *path, const char *header)
{
    return http_send(server.http, &(struct http_request){.path = path, .headers = ARGS(header)})
        ->status;
}

START_TEST(a_web_page_may_link_to_ours_but_not_into_the_api)
{
    daemon_launch(&server, NULL);
    ck_assert_int_eq(get_with("/v1/backup", "Sec-Fetch-Site: cross-site"), 403);
    ck_assert_int_eq(get_with("/v1/backup", "Sec-Fetch-Site: same-site"), 403);
    ck_assert_int_eq(get_with("/v1/backup", "Sec-Fetch-Site: same-origin"), 200);
    ck_assert_int_eq(get_with("/v1/backup", "Sec-Fetch-Site: none"), 200);
    ck_assert_int_eq(get_with("/", "Sec-Fetch-Site: cross-site"), 200);
}
END_TEST

START_TEST(with_tokens_every_call_needs_one)
{
    char path[DAEMON_PATH_SIZE];

    daemon_write_file(&server, "tokens",
                      "\xef\xbb\xbf"
                      "first\r\n\r\n# comment\r\n  second \r\n",
                      path);
    daemon_launch(&server, ARGS("--token-file", path));
    api_expect_problem(post_with(NULL), 401, "needs a token");
    ck_assert_str_eq(http_header(http_get(server.http, "/v1/results"), "www-authenticate"),
                     "Bearer");
    api_expect_problem(post_with(ARGS("Authorization: Bearer firs")), 401, "does not know");
    api_expect_problem(post_with(ARGS("Authorization: Bearer ")), 401, "token");
    api_expect_problem(post_with(ARGS("Authorization: Bearer # comment")), 401, "token");
    api_expect_problem(post_with(ARGS("Authorization: Basic first")), 401, "token");
    ck_assert_int_eq(post_with(ARGS("Authorization: Bearer first"))->status, 202);
    ck_assert_int_eq(post_with(ARGS("Authorization: bearer second", "Host: lab.example"))->status,
                     202);
    ck_assert_int_eq(http_get(server.http, "/healthz")->status, 200);
}
END_TEST

START_TEST(bad_options_are_explained)
{
    char path[DAEMON_PATH_SIZE];

    expect_exit(ARGS("--help"), 0, "--token-file");
    expect_exit(ARGS("--version"), 0, SNIPBENCH_VERSION);
    expect_exit(ARGS("--lisen"), 2, "--lisen is not an option");
    expect_exit(ARGS("--db"), 2, "needs a value");
    expect_exit(ARGS("--max-queued", "0"), 2, "max-queued");
    expect_exit(ARGS("--listen", "0.0.0.0:0"), 1, "--token-file");
    expect_exit(ARGS("--listen", "[::]:0"), 1, "--token-file");
    expect_exit(ARGS("--listen", "127.0.0.1:70000"), 1, "HOST:PORT");
    expect_exit(ARGS("--cpus", "1000"), 1, "out of CPUs");
    daemon_write_file(&server, "tokens", "# none\n", path);
    expect_exit(ARGS("--token-file", path), 1, "holds no token");
    daemon_write_file(&server, "config", "\ncolour = red\n", path);
    expect_exit(ARGS("--config", path), 2, "config:2: unknown setting");
    daemon_write_file(&server, "config", "\r\n\rdb = \"lab #2.db\"\n", path);
    expect_exit(ARGS("--config", path), 2, "config:3: db: the quote is not closed");
    daemon_write_file(&server, "tokens", "# lab\rsecret\rtwo words\r", path);
    expect_exit(ARGS("--token-file", path), 1, "tokens:3: give TOKEN");
}
END_TEST

static bool warns_at_start(const char *const *args, const char *fragment)
{
    daemon_launch(&server, args);
    daemon_signal(&server, SIGTERM);

    char *const log = daemon_log(&server);
    const bool warns = strstr(log, fragment);
    free(log);
    return warns;
}

START_TEST(secrets_that_every_user_can_reach_are_refused_or_pointed_out)
{
    char tokens[DAEMON_PATH_SIZE], config[DAEMON_PATH_SIZE];

    daemon_write_file(&server, "tokens", "a-token-that-only-this-test-knows\n", tokens);
    daemon_write_file(&server, "config", "nats-token = secret\n", config);
    ck_assert(chmod(tokens, 0644) == 0 && chmod(config, 0644) == 0);
    ck_assert(!warns_at_start(ARGS("--token-file", tokens, "--config", config), "warning"));
    ck_assert(warns_at_start(ARGS("--token-file", tokens, "--listen", "0.0.0.0:0"), "the clear"));

    ck_assert_int_eq(chmod(server.directory, 0711), 0);
    ck_assert(warns_at_start(ARGS("--token-file", tokens), "can read the tokens"));
    expect_exit(ARGS("--config", config), 2, "can read the secret");
    expect_exit(ARGS("--tls-cert", tokens, "--tls-key", tokens), 2, "can read the secret");
    expect_exit(ARGS("--nats-creds", tokens), 2, "can read the secret");
    ck_assert(chmod(tokens, 0602) == 0 && chmod(config, 0602) == 0);
    expect_exit(ARGS("--token-file", tokens), 1, "can change");
    expect_exit(ARGS("--config", config), 2, "can change");
    ck_assert(chmod(tokens, 0640) == 0 && chmod(config, 0640) == 0);
    ck_assert(!warns_at_start(ARGS("--token-file", tokens, "--config", config), "warning"));
}
END_TEST

static const char *const same_config[] = {
    "\xef\xbb\xbf; lab\r\n[snipbenchd]\r\nlisten = nonsense\r\n  MAX_QUEUED = 3\r\n",
    "# lab\rlisten = nonsense\rmax-queued = 3\r",
    "max-queued = 3  # checked\nlisten = nonsense ; not checked",
    "max-queued\u00a0=\u00a0\"3\"\nlisten: 'nonsense'\n",
};

START_TEST(the_command_line_overrides_the_config_file)
{
    char path[DAEMON_PATH_SIZE];

    daemon_write_file(&server, "config", same_config[_i], path);
    daemon_launch(&server, ARGS("--config", path));
    ck_assert_double_eq(json_number_at(http_get(server.http, "/v1/host")->json, "queue.limit"), 3);
}
END_TEST

START_TEST(a_full_queue_asks_for_a_retry)
{
    daemon_launch(&server, ARGS("--max-queued", "2"));
    const struct id first = api_submit(server.http, "/v1/jobs", ENDLESS_JOB);
    api_expect_problem(
        http_post(server.http, "/v1/batches", "{\"jobs\": [" ENDLESS_JOB "," ENDLESS_JOB "]}"), 503,
        "full");
    api_submit(server.http, "/v1/jobs", ENDLESS_JOB);

    const struct http_reply *const reply = post_with(NULL);
    api_expect_problem(reply, 503, "full");
    ck_assert_str_ne(http_header(reply, "retry-after"), "");
    http_delete(server.http, "/v1/jobs/%s", first.text);
    ck_assert_int_eq(post_with(NULL)->status, 202);
}
END_TEST

START_TEST(a_unix_socket_is_reused_after_a_kill_and_removed_at_exit)
{
    char address[DAEMON_PATH_SIZE];

    snprintf(address, sizeof address, "unix:%s/socket", server.directory);
    daemon_launch(&server, ARGS("--listen", address));
    daemon_signal(&server, SIGKILL);
    daemon_launch(&server, ARGS("--listen", address));

    struct daemon rival;
    daemon_prepare(&rival);
    ck_assert_int_eq(daemon_run_to_exit(&rival, ARGS("--listen", address)), 1);
    daemon_discard(&rival);
    ck_assert_int_eq(post_with(NULL)->status, 202);
    daemon_signal(&server, SIGTERM);
    ck_assert_int_ne(access(address + strlen("unix:"), F_OK), 0);
}
END_TEST

static void drop_umask(void)
{
    umask(0);
}

START_TEST(no_umask_opens_the_socket_or_the_database_to_everyone)
{
    static const char *const suffixes[] = {"", "-wal", "-shm", "-socket"};
    char text[2 * DAEMON_PATH_SIZE];
    struct stat status;

    snprintf(text, sizeof text, "unix:%s-socket", server.database);
    server.before_exec = drop_umask;
    daemon_launch(&server, ARGS("--listen", text));
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        snprintf(text, sizeof text, "%s%s", server.database, suffixes[i]);
        ck_assert_int_eq(stat(text, &status), 0);
        ck_assert_int_eq(status.st_mode & S_IRWXO, 0);
    }
}
END_TEST

START_TEST(no_thread_of_the_daemon_may_run_on_the_worker)
{
    char pattern[64];
    glob_t threads;
    cpu_set_t cpus;

    daemon_launch(&server, ARGS("--cpus", api_one_cpu()));
    json_decref(http_run_job(server.http, "{\"hex\": \"90\"}"));
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*", server.pid);
    ck_assert_int_eq(glob(pattern, 0, NULL, &threads), 0);
    ck_assert_uint_gt(threads.gl_pathc, 4);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        const pid_t thread = (pid_t)strtol(strrchr(threads.gl_pathv[i], '/') + 1, NULL, 10);
        ck_assert_int_eq(sched_getaffinity(thread, sizeof cpus, &cpus), 0);
        ck_assert(!CPU_ISSET(strtol(api_one_cpu(), NULL, 10), &cpus));
    }
    globfree(&threads);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("access", &tests);

    tcase_add_checked_fixture(tests, prepare, discard);
    tcase_add_test(tests, a_web_page_cannot_submit_code);
    tcase_add_test(tests, a_web_page_may_link_to_ours_but_not_into_the_api);
    tcase_add_test(tests, with_tokens_every_call_needs_one);
    tcase_add_test(tests, bad_options_are_explained);
    tcase_add_test(tests, secrets_that_every_user_can_reach_are_refused_or_pointed_out);
    tcase_add_loop_test(tests, the_command_line_overrides_the_config_file, 0,
                        COUNT_OF(same_config));
    tcase_add_test(tests, a_full_queue_asks_for_a_retry);
    tcase_add_test(tests, a_unix_socket_is_reused_after_a_kill_and_removed_at_exit);
    tcase_add_test(tests, no_umask_opens_the_socket_or_the_database_to_everyone);
    if (api_first_cpu() != strtol(api_one_cpu(), NULL, 10))
        tcase_add_test(tests, no_thread_of_the_daemon_may_run_on_the_worker);
    else
        suite_report_skipped("no_thread_of_the_daemon_may_run_on_the_worker", "there is one CPU");
    return suite;
}
