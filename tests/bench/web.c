/* How long each view of the web page takes until it is painted, on small data and on large.
 *
 * With a database that holds a full sweep as its argument, runs no sweep. */
#include <signal.h>
#include <stdlib.h>

#include "tests/support/api.h"
#include "tests/support/browser.h"
#include "tests/support/commits.h"
#include "tests/support/figure.h"

enum { RUNS = 3, VIEW_MS = 1000, KEY_MS = 100 };

/* Runs a statement, and gives the milliseconds until the selector matches and that is painted. */
static const char stopwatch[] =
    "new Promise(done => { const start = performance.now(); %s;"
    " const look = () => document.querySelector('%s') ? requestAnimationFrame(() =>"
    " setTimeout(() => done(performance.now() - start))) : setTimeout(look, 2); look(); })";

static struct daemon server;
static struct browser page;

static double time_statement(const char *statement, const char *selector)
{
    char script[1024];

    snprintf(script, sizeof script, stopwatch, statement, selector);
    return json_number_value(browser_eval(&page, script));
}

static void time_view(const char *name, const char *fragment, const char *id, const char *selector)
{
    char statement[256];
    double times[RUNS];

    snprintf(statement, sizeof statement, "location.hash = '#/%s%s'", fragment, id);
    for (size_t i = 0; i < RUNS; i++) {
        browser_open(&page, "token");
        times[i] = time_statement(statement, selector);
    }
    figure_at_most(name, figure_median(times, RUNS), VIEW_MS, "ms");
}

/* From the click on "Run", with this many instructions in the form. */
static void time_run(int instructions)
{
    char statement[256];

    snprintf(statement, sizeof statement,
             "document.forms[0].elements.code.value = 'inc rax\\n'.repeat(%d)", instructions);
    browser_open(&page, "try");
    time_statement(statement, "textarea");
    figure_at_most("try, and run",
                   time_statement("document.forms[0].requestSubmit()", ".output td"), VIEW_MS,
                   "ms");
}

static void time_history(int names, int commits, int instructions)
{
    char text[128];
    json_t *const jobs = json_array();

    printf("%d names in %d commits, a listing of %d:\n", names, commits, instructions);
    daemon_start(&server, NULL);
    for (int i = 0; i < names; i++)
        json_array_append_new(jobs, json_pack("{so ss s{ss}}", "name", json_sprintf("n%d", i),
                                              "hex", "480fafc0", "labels", "commit", "0"));
    json_t *const batch = json_pack("{so}", "jobs", jobs);
    char *const body = json_dumps(batch, 0);
    json_decref(http_run_batch(server.http, body));
    daemon_signal(&server, SIGTERM);
    commits_copy(server.database, commits);
    daemon_launch(&server, NULL);
    snprintf(text, sizeof text, "{\"mode\": \"count\", \"asm\": \".rept %d; inc rax; .endr\"}",
             instructions);
    json_t *const counted = http_run_job(server.http, text);

    browser_start(&page, &server);
    time_view("try", "try", "", "textarea");
    time_run(instructions / 10);
    time_view("results", "results", "", "td");
    time_view("history", "history?name=n1&by=commit&limit=10000", "", "canvas");
    time_view("comparison", "compare?base=0&head=1", "", "td");
    time_view("heat listing", "job/", json_text_at(counted, "id"), ".heat");
    time_view("host", "host", "", "td");
    browser_stop(&page);
    daemon_stop(&server);
    json_decref(counted);
    json_decref(batch);
    free(body);
}

/* With a database, sweep is not run. */
static void time_table(const char *sweep, const char *database)
{
    printf("The table of the sweep %s:\n", sweep);
    daemon_start(&server, database ? ARGS("--db", database) : NULL);
    if (!database) {
        const struct id id = api_submit(server.http, "/v1/sweeps", sweep);

        json_decref(http_reply_lines(http_get(server.http, "/v1/batches/%s/results", id.text)));
    }
    browser_start(&page, &server);
    time_view("its first rows", "instructions", "", "td");
    time_view("all rows, ready to search", "instructions", "", "[name=q]");
    figure_at_most("a key in the search",
                   time_statement("const q = document.forms[0].elements.q; q.value = 'd';"
                                  " q.dispatchEvent(new Event('input', {bubbles: true}))",
                                  "td"),
                   KEY_MS, "ms");
    browser_click(&page, "Token");
    figure_at_most("the way back to it", time_statement("history.back()", "[name=q]"), VIEW_MS,
                   "ms");
    browser_stop(&page);
    daemon_stop(&server);
}

int main(int argc, char **argv)
{
    time_history(10, 10, 10);
    time_history(10, 10000, 100000);
    time_history(10000, 2, 200000);
    time_table("{\"mnemonics\": [\"add\"]}", NULL);
    time_table("{}", argc > 1 ? argv[1] : NULL);
    return figure_exit_status();
}
