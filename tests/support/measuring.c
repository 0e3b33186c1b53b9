#include "tests/support/measuring.h"

#include <stdarg.h>
#include <string.h>

#include "tests/support/require.h"

enum { TRIES_FOR_STABLE = 8 };

struct daemon measuring_daemon;
static json_t *last_job;

static void start(void)
{
    daemon_start(&measuring_daemon, NULL);
    /* Each test runs in a process of its own, and needs its own connection. */
    http_close(measuring_daemon.http);
    measuring_daemon.http = NULL;
}

static void stop(void)
{
    measuring_daemon.http = http_connect(measuring_daemon.url);
    daemon_stop(&measuring_daemon);
}

static void open_connection(void)
{
    measuring_daemon.http = http_connect(measuring_daemon.url);
}

static void close_connection(void)
{
    http_close(measuring_daemon.http);
    json_decref(last_job);
    last_job = NULL;
}

void measuring_add_fixture(TCase *tests)
{
    tcase_add_unchecked_fixture(tests, start, stop);
    tcase_add_checked_fixture(tests, open_connection, close_connection);
}

static char *format_job(const char *format, va_list args)
{
    char *text = NULL;

    REQUIRE(vasprintf(&text, format, args) >= 0, "out of memory");
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    return text;
}

#define FORMAT_JOB(text, format)                                                                   \
    va_list args;                                                                                  \
    va_start(args, format);                                                                        \
    char *const text = format_job(format, args); /* NOLINT(bugprone-macro-parentheses) */          \
    va_end(args)

static void run(const char *text)
{
    json_decref(last_job);
    last_job = http_run_job(measuring_daemon.http, text);
}

const json_t *measuring_run(const char *job_format, ...)
{
    FORMAT_JOB(text, job_format);

    run(text);
    free(text);
    return last_job;
}

const json_t *measuring_done(const char *job_format, ...)
{
    FORMAT_JOB(text, job_format);

    for (int attempt = 0; attempt < TRIES_FOR_STABLE; attempt++) {
        run(text);
        ck_assert_msg(json_at(last_job, "result"), "%.1500s failed: %s", text,
                      json_text_at(last_job, "error.detail"));
        if (json_is_true(json_at(last_job, "result.stable")))
            break;
    }
    free(text);
    return last_job;
}

const json_t *measuring_failed(const char *code, const char *words, const char *job_format, ...)
{
    FORMAT_JOB(text, job_format);

    run(text);
    ck_assert_msg(json_at(last_job, "error"), "%.1500s did not fail", text);
    const char *const detail = json_text_at(last_job, "error.detail");
    const char *const found = json_text_at(last_job, "error.code");
    ck_assert_msg(strcmp(found, code) == 0 && strstr(detail, words), "%.1500s gave %s: %s", text,
                  found, detail);
    free(text);
    return last_job;
}

double measuring_cycles(const json_t *job)
{
    return json_number_at(job, "result.measurements.0.per_snippet");
}
