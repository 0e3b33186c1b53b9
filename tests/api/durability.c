/* What was acknowledged ends exactly once, whatever happens to the daemon or its disk. */
#include <glob.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/support/api.h"
#include "tests/support/client.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

static struct daemon server;

static void launch(void)
{
    daemon_launch(&server, ARGS("--cpus", api_one_cpu()));
}

static void start(void)
{
    daemon_prepare(&server);
    launch();
}

static void stop(void)
{
    if (server.pid)
        daemon_signal(&server, SIGTERM);
    daemon_discard(&server);
}

/* Digests of the database and its write-ahead log. The caller frees them. */
static char *digest_files(void)
{
    return strdup(client_expect(&server, 0, &(struct client_setup){.program = "/bin/sh"},
                                ARGS("-c", "ls *.db*; sha256sum *.db *.db-wal || true"))
                      ->out);
}

static void expect_refusal(struct daemon *daemon, const char *fragment)
{
    char *const before = digest_files();

    ck_assert_int_eq(daemon_run_to_exit(daemon, ARGS("--db", server.database)), 1);
    daemon_await_log(daemon, fragment);
    char *const after = digest_files();
    ck_assert_str_eq(after, before);
    free(before);
    free(after);
}

/* As a newer daemon that was killed leaves it. */
static void raise_version_in_the_log(void)
{
    sqlite3 *db = NULL;

    sqlite3_open(server.database, &db);
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    ck_assert_int_eq(sqlite3_exec(db, "PRAGMA user_version = 998", NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
}

START_TEST(queued_and_running_jobs_survive_a_stop)
{
    json_t *const before = http_run_job(server.http, "{\"hex\": \"90\"}");
    const struct id running = api_occupy_worker(server.http);
    const struct id queued = api_submit(server.http, "/v1/jobs", "{\"hex\": \"480fafc0\"}");

    daemon_signal(&server, _i ? SIGKILL : SIGTERM);
    launch();
    ck_assert(
        json_equal(before, http_get(server.http, "/v1/jobs/%s", json_text_at(before, "id"))->json));
    api_await_state(server.http, running.text, "running");
    http_delete(server.http, "/v1/jobs/%s", running.text);
    api_await_state(server.http, queued.text, "done");
    json_decref(before);
}
END_TEST

START_TEST(a_restart_drops_half_a_batch_and_fails_jobs_that_cannot_run)
{
    daemon_signal(&server, SIGTERM);
    api_edit_database(&server,
                      "INSERT INTO batches (id, submitted) VALUES (printf('%028d', 1), 1);"
                      "INSERT INTO queue (submission, position, submitted, cpu, request) VALUES"
                      " (printf('%028d', 1), 0, 1, -1, '{\"hex\": \"90\"}'),"
                      " (printf('%028d', 2), -1, 1, 8000, '{\"hex\": \"90\", \"cpu\": 8000}'),"
                      " (printf('%028d', 3), -1, 1, -1, '{\"hex\": \"90\", \"retired\": 1}')");
    launch();
    api_expect_problem(http_get(server.http, "/v1/batches/%028d", 1), 404, "no batch");
    for (int id = 2; id <= 3; id++)
        ck_assert_str_eq(
            json_text_at(http_get(server.http, "/v1/jobs/%028d?wait=50", id)->json, "error.code"),
            "unsupported");
    ck_assert_int_eq(api_query_integer(&server, "SELECT count(*) FROM queue"), 0);
}
END_TEST

static void limit_file_size(rlim_t bytes)
{
    struct rlimit limit;

    ck_assert_int_eq(prlimit(server.pid, RLIMIT_FSIZE, NULL, &limit), 0);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    ck_assert_int_eq(prlimit(server.pid, RLIMIT_FSIZE, &limit, NULL), 0);
}

START_TEST(failing_writes_are_503_and_service_resumes)
{
    const struct id accepted =
        api_submit(server.http, "/v1/jobs", "{\"hex\": \"ebfe\", \"timeout_ms\": 300}");

    limit_file_size(4096);
    api_expect_problem(http_post(server.http, "/v1/jobs", "{\"hex\": \"90\"}"), 503, "database");
    api_expect_problem(http_post(server.http, "/v1/batches", "{\"jobs\": [{\"hex\": \"90\"}]}"),
                       503, "database");
    http_get(server.http, "/v1/jobs/%s?wait=0.5", accepted.text);
    limit_file_size(RLIM_INFINITY);
    api_await_state(server.http, accepted.text, "failed");
    ck_assert_int_eq(http_post(server.http, "/v1/jobs?wait=50", "{\"hex\": \"90\"}")->status, 200);
    ck_assert_int_eq(api_query_integer(&server, "SELECT count(*) FROM jobs"), 2);
}
END_TEST

START_TEST(half_a_batch_goes_once_writing_works_again)
{
    char *const body = api_batch_of("{\"hex\": \"90\"}", 40000);

    limit_file_size(1 << 20);
    api_expect_problem(http_post(server.http, "/v1/batches", body), 503, "database");
    ck_assert_double_gt(wire_metric(server.http, "snipbench_database_bytes"), 1 << 20);
    limit_file_size(RLIM_INFINITY);
    while (api_query_integer(&server, "SELECT count(*) FROM batches"))
        usleep(2000);
    ck_assert_int_eq(api_query_integer(&server, "SELECT count(*) FROM queue"), 0);
    free(body);
}
END_TEST

/* The oldest thread of that name, which takes the first single job, once it waits for it. */
static pid_t find_first_lane(void)
{
    char pattern[64], line[64] = "";
    glob_t threads;

    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/stat", server.pid);
    ck_assert_int_eq(glob(pattern, GLOB_NOSORT, NULL, &threads), 0);
    for (size_t i = 0; !strstr(line, "(lane) S"); i += !strstr(line, "(lane)")) {
        ck_assert_uint_lt(i, threads.gl_pathc);
        FILE *const file = fopen(threads.gl_pathv[i], "re");
        ck_assert(file && fgets(line, sizeof line, file));
        fclose(file);
    }
    globfree(&threads);
    return (pid_t)strtol(line, NULL, 10);
}

START_TEST(only_a_job_that_crashes_the_daemon_three_times_fails)
{
    const struct id culprit = api_occupy_worker(server.http);
    const struct id neighbour = api_submit(server.http, "/v1/jobs", ENDLESS_JOB);

    for (int round = 0; round < 9; round++) {
        ck_assert_int_eq(api_query_integer(&server, "SELECT count(*) FROM queue"), 2);
        if (round % 3 == 0)
            daemon_signal(&server, SIGKILL);
        else
            daemon_abort(&server, round % 3 == 1 ? server.pid : find_first_lane());
        launch();
    }
    const json_t *const job = http_get(server.http, "/v1/jobs/%s?wait=50", culprit.text)->json;
    ck_assert_str_eq(json_text_at(job, "error.code"), "internal");
    ck_assert_ptr_nonnull(strstr(json_text_at(job, "error.detail"), "crashed 3 times"));
    api_await_state(server.http, neighbour.text, "running");
}
END_TEST

START_TEST(a_job_under_which_memory_keeps_running_out_fails)
{
    const struct id culprit = api_occupy_worker(server.http);
    char path[DAEMON_PATH_SIZE + sizeof "-running"];

    /* The first kill finds no job noted. */
    snprintf(path, sizeof path, "%s-running", server.database);
    for (int round = 0; round < 4; round++) {
        api_await_state(server.http, culprit.text, "running");
        daemon_signal(&server, SIGKILL);

        /* As if the kernel's count of kills had risen since the start. */
        FILE *const file = fopen(path, "r+e");
        ck_assert(file && fwrite(&(int64_t){-1}, sizeof(int64_t), 1, file) == 1);
        fclose(file);
        launch();
    }
    const json_t *const job = http_get(server.http, "/v1/jobs/%s?wait=50", culprit.text)->json;
    ck_assert_contains(json_text_at(job, "error.detail"), "want of memory");
    daemon_signal(&server, SIGTERM);
    ck_assert_int_ne(access(path, F_OK), 0);
}
END_TEST

START_TEST(a_stop_answers_clients_that_wait)
{
    char command[512], status[8] = "";

    snprintf(command, sizeof command,
             "curl -s --noproxy '*' -o %s/reply -w '%%{http_code}' '%s/v1/jobs?wait=50' -d '%s'",
             server.directory, server.url, ENDLESS_JOB);
    FILE *const client = popen(command, "re");
    while (!api_query_integer(&server, "SELECT count(*) FROM queue"))
        usleep(2000);
    daemon_signal(&server, SIGTERM);
    ck_assert_ptr_nonnull(fgets(status, sizeof status, client));
    ck_assert_str_eq(status, "202");
    ck_assert_int_eq(pclose(client), 0);
}
END_TEST

START_TEST(a_backup_is_not_mixed_with_the_log_of_its_original)
{
    const struct client_setup shell = {.program = "/bin/sh"};
    json_t *const job = http_run_job(server.http, "{\"hex\": \"90\"}");

    client_expect(&server, 0, NULL, ARGS("backup", "copy"));
    json_decref(http_run_job(server.http, "{\"hex\": \"90\"}"));
    daemon_signal(&server, SIGKILL);
    client_expect(&server, 0, &shell, ARGS("-c", "mv copy snipbench.db"));
    expect_refusal(&server, "move the -wal and -shm files away");
    client_expect(&server, 0, &shell, ARGS("-c", "rm *-wal *-shm"));
    launch();
    ck_assert(json_equal(job, json_at(http_get(server.http, "/v1/results")->json, "items.0")));
    json_decref(job);
}
END_TEST

START_TEST(a_busy_newer_or_foreign_database_is_refused)
{
    struct daemon rival;
    char path[DAEMON_PATH_SIZE];

    daemon_prepare(&rival);
    expect_refusal(&rival, "another snipbenchd");
    daemon_discard(&rival);
    ck_assert_int_eq(http_post(server.http, "/v1/jobs?wait=50", "{\"hex\": \"90\"}")->status, 200);
    daemon_signal(&server, SIGTERM);

    raise_version_in_the_log();
    expect_refusal(&server, "newer snipbenchd");
    api_edit_database(&server, "PRAGMA user_version = 999");
    expect_refusal(&server, "newer snipbenchd");
    daemon_write_file(&server, "snipbench.db", "", path);
    api_edit_database(&server, "CREATE TABLE recipes (name)");
    expect_refusal(&server, "another program");
    ck_assert(
        api_query_integer(&server, "SELECT journal_mode = 'delete' FROM pragma_journal_mode"));
    daemon_write_file(&server, "snipbench.db", "Some notes that are no database at all.\n", path);
    expect_refusal(&server, "not a database");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = NULL;
    Suite *const suite = suite_with_case("durability", &tests);

    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_loop_test(tests, queued_and_running_jobs_survive_a_stop, 0, 2);
    tcase_add_test(tests, a_restart_drops_half_a_batch_and_fails_jobs_that_cannot_run);
    tcase_add_test(tests, failing_writes_are_503_and_service_resumes);
    tcase_add_test(tests, half_a_batch_goes_once_writing_works_again);
    tcase_add_test(tests, only_a_job_that_crashes_the_daemon_three_times_fails);
    tcase_add_test(tests, a_job_under_which_memory_keeps_running_out_fails);
    tcase_add_test(tests, a_stop_answers_clients_that_wait);
    tcase_add_test(tests, a_backup_is_not_mixed_with_the_log_of_its_original);
    tcase_add_test(tests, a_busy_newer_or_foreign_database_is_refused);
    return suite;
}
