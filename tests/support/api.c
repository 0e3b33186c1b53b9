#include "tests/support/api.h"

#include <sched.h>
#include <sqlite3.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/require.h"

enum { POLL_US = 2000, MOST_POLLS = 15000 };

static int find_cpu(int cpu, int step)
{
    cpu_set_t usable;

    REQUIRE(sched_getaffinity(0, sizeof usable, &usable) == 0, "cannot read the CPUs");
    while (!CPU_ISSET(cpu, &usable))
        cpu += step;
    return cpu;
}

const char *api_one_cpu(void)
{
    static char text[16];

    snprintf(text, sizeof text, "%d", find_cpu(CPU_SETSIZE - 1, -1));
    return text;
}

int api_first_cpu(void)
{
    return find_cpu(0, 1);
}

struct id api_submit(struct http *http, const char *path, const char *body)
{
    const struct http_reply *const reply = http_post(http, path, body);
    struct id id;

    REQUIRE(reply->status == 202, "%s: %ld %s", path, reply->status, reply->body);
    snprintf(id.text, sizeof id.text, "%s", json_text_at(reply->json, "id"));
    return id;
}

struct id api_occupy_worker(struct http *http)
{
    const struct id id = api_submit(http, "/v1/jobs", ENDLESS_JOB);

    api_await_state(http, id.text, "running");
    return id;
}

const char *api_job_state(struct http *http, const char *id)
{
    return json_text_at(http_get(http, "/v1/jobs/%s", id)->json, "state");
}

void api_await_state(struct http *http, const char *id, const char *state)
{
    for (int polls = 0; strcmp(api_job_state(http, id), state) != 0; polls++) {
        REQUIRE(polls < MOST_POLLS, "%s is %s, not %s", id, api_job_state(http, id), state);
        usleep(POLL_US);
    }
}

void api_expect_problem(const struct http_reply *reply, long status, const char *fragment)
{
    REQUIRE(reply->status == status &&
                !strcmp(http_header(reply, "content-type"), "application/problem+json") &&
                json_number_at(reply->json, "status") == (double)status &&
                strstr(json_text_at(reply->json, "detail"), fragment),
            "expected %ld with \"%s\", got %ld %.500s", status, fragment, reply->status,
            reply->body);
}

char *api_batch_of(const char *job, size_t count)
{
    char *text = NULL;
    size_t size = 0;
    FILE *const out = open_memstream(&text, &size);

    REQUIRE(out, "out of memory");
    fputs("{\"jobs\": [", out);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s%s", i ? "," : "", job);
    fputs("]}", out);
    fclose(out);
    return text;
}

long long api_query_integer(const struct daemon *daemon, const char *sql)
{
    sqlite3 *db = NULL;
    sqlite3_stmt *row = NULL;

    sqlite3_open_v2(daemon->database, &db, SQLITE_OPEN_READONLY, NULL);
    sqlite3_busy_timeout(db, 10000);
    REQUIRE(sqlite3_prepare_v2(db, sql, -1, &row, NULL) == SQLITE_OK &&
                sqlite3_step(row) == SQLITE_ROW,
            "%s: %s", sql, sqlite3_errmsg(db));
    const long long value = sqlite3_column_int64(row, 0);
    sqlite3_finalize(row);
    sqlite3_close(db);
    return value;
}

void api_edit_database(const struct daemon *daemon, const char *sql)
{
    sqlite3 *db = NULL;

    sqlite3_open(daemon->database, &db);
    sqlite3_busy_timeout(db, 10000);
    REQUIRE(sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK, "%s", sqlite3_errmsg(db));
    sqlite3_close(db);
}
