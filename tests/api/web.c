/* The web page, in a browser, against a real daemon. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "proto/macros.h"
#include "tests/support/browser.h"
#include "tests/support/history.h"
#include "tests/support/lab.h"
#include "tests/support/objects.h"
#include "tests/support/suite.h"

#define FARM "secret-of-the-farm"
#define WALL "secret-of-the-wall"

/* Markup, and what has a meaning in a URL or among labels. */
#define HOSTILE "</td><img src=x onerror=alert(1)>&amp;#?=%41, +"
#define HOSTILE_IN_URL "%3C/td%3E%3Cimg+src=x+onerror=alert(1)%3E%26amp;%23?=%2541,+%2B"

static struct browser chromium;
static struct browser *const page = &chromium;
static struct daemon *const server = &history_daemon;

static void start(void)
{
    browser_start(page, server);
}

static void stop(void)
{
    browser_stop(page);
}

static void see(const char *text)
{
    browser_await_text(page, "main", text);
}

static void see_row(const char *text)
{
    browser_await_text(page, "tr", text);
}

static void expect_value(const char *name, const char *value)
{
    char expression[64];

    browser_await(page, "true");
    snprintf(expression, sizeof expression, "document.forms[0].elements.%s.value", name);
    ck_assert_pstr_eq(json_string_value(browser_eval(page, expression)), value);
}

static void expect_download(const char *button, const char *filename, const char *text)
{
    browser_click(page, button);
    char *const content = browser_downloaded(page, filename);
    ck_assert_msg(strstr(content, text), "%s lacks %s: %.500s", filename, text, content);
    free(content);
}

static const json_t *newest_job(void)
{
    return json_at(http_get(server->http, "/v1/results?limit=1")->json, "items.0");
}

static long long stored_jobs(void)
{
    return api_query_integer(server, "SELECT count(*) FROM jobs");
}

START_TEST(files_come_with_a_strict_policy)
{
    static const char *const files[][2] = {{"/", "text/html"},
                                           {"/web/main.js", "text/javascript"},
                                           {"/web/chart.min.js", "text/javascript"},
                                           {"/web/style.css", "text/css"},
                                           {"/web/icon.svg", "image/svg+xml"}};

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const struct http_reply *const reply = http_get(server->http, "%s", files[i][0]);
        const char *const policy = http_header(reply, "content-security-policy");

        ck_assert_int_eq(reply->status, 200);
        ck_assert_ptr_nonnull(strstr(http_header(reply, "content-type"), files[i][1]));
        ck_assert_str_eq(http_header(reply, "x-content-type-options"), "nosniff");
        ck_assert(strstr(policy, "default-src 'none'") && !strstr(policy, "unsafe"));
        ck_assert(strstr(policy, "frame-ancestors 'none'") && strstr(policy, "trusted-types"));
    }
    api_expect_problem(http_get(server->http, "/web/package.json"), 404, "no such file");
    api_expect_problem(http_get(server->http, "/web/..%%2Fweb.mk"), 404, "nothing at");
}
END_TEST

START_TEST(a_snippet_is_measured_once)
{
    browser_open(page, "%s", "");
    browser_type(page, "registers", "rax=9007199254740993, rbx = 0x31");
    browser_type(page, "labels", "commit=4f2a note=\"two words\"");
    browser_type(page, "code", "imul rax, rax" KEY_CONTROL KEY_ENTER);
    see_row("0x0\timul rax, rax");

    const json_t *const job = newest_job();
    const json_t *const misses = json_at(job, "result.unavailable.l1d-cache-load-misses");
    const char *const figure = "+document.querySelector('.headline strong').innerText";
    char row[256];
    ck_assert_str_eq(json_text_at(job, "job.registers.rax"), "0x20000000000001");
    ck_assert_str_eq(json_text_at(job, "labels.note"), "two words");
    ck_assert_double_eq_tol(json_number_value(browser_eval(page, figure)),
                            json_number_at(job, "result.measurements.0.per_snippet"), 0.0051);
    snprintf(row, sizeof row, "l1d-cache-load-misses\t%s%s", misses ? "n/a\t" : "",
             misses ? json_string_value(misses) : "");
    see_row(row);

    browser_do(page, "refresh");
    see_row("0x0\timul rax, rax");
    expect_value("code", "imul rax, rax");
    expect_value("labels", "commit=4f2a note=\"two words\"");
    browser_do(page, "back");
    see("The result appears here");
    ck_assert_int_eq(stored_jobs(), 1);
}
END_TEST

START_TEST(errors_show_their_place)
{
    browser_open(page, "try");
    browser_type(page, "code", "nop\nmov rax, rbz\nnop");
    browser_click(page, "Run");
    browser_await_text(page, ".culprit", "2\tmov rax, rbz");

    browser_choose(page, "kind", "hex");
    browser_type(page, "code", "90 0f 0b");
    browser_click(page, "Run");
    browser_await_text(page, ".culprit", "0x1\tud2");

    browser_type(page, "more", "{\"unrol\": 4}" KEY_ENTER);
    browser_await_text(page, "[role=alert]", "did you mean \"unroll\"");
    browser_type(page, "registers", "rax" KEY_ENTER);
    browser_await_text(page, "[role=alert]", "Registers: write key=value");

    browser_open(page, "job/nothing");
    browser_await_text(page, "[role=alert]", "nothing");
    browser_open(page, "results?since=yesterday");
    browser_await_text(page, "[role=alert]", "since");
    browser_open(page, "constructor");
    see("There is no view");

    daemon_signal(server, SIGTERM);
    browser_click(page, "Host");
    see("The daemon does not answer");
    daemon_launch(server, NULL);
}
END_TEST

START_TEST(an_object_is_counted_and_runs_again_after_a_reload)
{
    const struct object object = objects_compile(server, "gcc -O2", "counted.c");

    browser_open(page, "try");
    browser_choose(page, "kind", "object");
    browser_choose(page, "mode", "count");
    browser_type(page, "file", object.path);
    browser_type(page, "symbol", "quicksort");
    browser_type(page, "args", "int:100 buffer:64:read" KEY_ENTER);
    see("Hottest blocks");
    const double total = json_number_at(newest_job(), "result.counts.total");

    browser_do(page, "refresh");
    expect_value("args", "int:100 buffer:size=64:access=read");
    browser_click(page, "Run");
    browser_await(page, "fetch('v1/results').then(r => r.json()).then(p => p.items.length == 2)");
    ck_assert_double_eq(json_number_at(newest_job(), "result.counts.total"), total);
}
END_TEST

START_TEST(the_listing_leads_to_its_hottest_block)
{
    const struct id job =
        history_run("hot", NULL,
                    "'mode': 'count', 'asm': '.rept 500; nop; .endr; mov ecx, 1000;"
                    " 1: addps xmm0, xmm1; loop 1b'");
    char filename[96];

    browser_open(page, "job/%s", job.text);
    see("2,501 instructions");
    see("1 to 100 of 503");
    browser_click(page, "snippet+0x1f9");
    browser_await_text(page, "tr:focus", "1,000\t40.0%\t4/4\tsnippet+0x1f9\taddps xmm0, xmm1");
    browser_do(page, "refresh");
    see("501 to 503 of 503");
    snprintf(filename, sizeof filename, "callgrind.out.%s", job.text);
    expect_download("Export for KCachegrind", filename, "Lanes");
}
END_TEST

START_TEST(results_are_filtered_paged_and_exported)
{
    char *const batch = api_batch_of("{\"name\": \"many\", \"hex\": \"0f0b\"}", 101);
    const struct id job =
        history_run("wanted", "4f2a", HISTORY_FAST ", 'registers': {'rax': 1234567890123456789}");

    history_edit("UPDATE jobs SET stable = 0, details = json_set(details, '$.unstable', 'a gale')");
    json_decref(http_run_batch(server->http, batch));
    free(batch);
    browser_open(page, "results");
    browser_await(page, "document.querySelectorAll('tbody tr').length == 100");
    browser_click(page, "Next page");
    browser_await(page, "document.querySelectorAll('tbody tr').length == 2");
    browser_click(page, "commit=4f2a");
    browser_await(page, "document.querySelectorAll('tbody tr').length == 1");
    expect_download("csv", "results.csv", job.text);
    browser_click(page, "bmf");
    see("only numbers: failed=0, unstable=1");
    browser_type(page, "name", "many" KEY_ENTER);
    see("No result matches");
    browser_await(page, "document.activeElement.name == 'name'");
    browser_do(page, "back");

    browser_click(page, "wanted");
    browser_await_text(page, ".notice", "a gale");
    browser_click(page, "Edit a copy");
    expect_value("registers", "rax=0x112210f47de98115");
    expect_value("labels", "");
}
END_TEST

START_TEST(a_history_shows_its_changes)
{
    for (int i = 0; i < 8; i++) {
        const struct id job =
            history_plant("dot", (char[]){'c', (char)('0' + i), 0}, i < 5 ? 4 : 5);

        if (i == 7)
            history_rehost(&job, "microcode", "0xbeef");
    }
    browser_open(page, "history");
    browser_click(page, "dot");
    see("History of dot");
    browser_type(page, "by", "commit" KEY_ENTER);
    see_row("c5\tslower\t4.00\t5.00\t+25.0%, with the same code");
    see_row("c7\tmicrocode");
    browser_await(page, "Chart.getChart(document.querySelector('canvas')).data.datasets[1]"
                        ".data.map(point => point.y).join('') == '44444555'");
    browser_click(page, "Points");
    see_row("5.00\t5.00 to 5.00\tstable");
    browser_click(page, "Results");
    browser_await(page, "Object.keys(Chart.instances).length == 0");
}
END_TEST

START_TEST(a_comparison_is_stored_or_measured_again)
{
    history_plant("dot", "a", 4);
    history_plant("dot", "b", 6);
    history_plant("gone", "a", 4);
    browser_open(page, "compare");
    browser_type(page, "base", "a");
    browser_type(page, "head", "b" KEY_ENTER);
    see_row("slower\tdot\tcycles\t4.00\t6.00\t+50.0%");
    browser_await_text(page, "tbody tr:first-child", "missing\tgone");
    see("not passed");
    expect_download("Export JUnit", "comparison.xml", "<failure");

    /* The code is the same on both sides. */
    browser_type(page, "name", "dot");
    browser_type(page, "threshold", "90%");
    browser_click(page, "Measure again");
    see("measured again: 1 of 1");
    browser_do(page, "refresh");
    see("measured again: 1 of 1");
    browser_await(page, "!document.querySelector('main').innerText.includes('slower')");
}
END_TEST

START_TEST(instructions_are_searched_and_sorted)
{
    browser_open(page, "instructions");
    see("snipbench sweep");
    history_run("a", NULL, "'instruction': 'add r64, r64'");
    history_run("b", NULL, "'instruction': 'sqrtsd xmm, xmm'");
    browser_open(page, "try");
    browser_choose(page, "kind", "instruction");
    browser_type(page, "code", "add r32, r32" KEY_CONTROL KEY_ENTER);
    see("Latency of each pair");

    browser_click(page, "Instructions");
    see("sqrtsd");
    browser_click(page, "Latency");
    browser_click(page, "Latency");
    browser_do(page, "refresh");
    browser_await_text(page, "tbody tr:first-child", "sqrtsd");
    browser_type(page, "q", "R64 add");
    see("1 of 3 rows");
    browser_do(page, "refresh");
    see("1 of 3 rows");
    see_row("add r64, r64");
    expect_download("Export CSV", "instructions.csv", "add r64, r64");
    browser_choose(page, "class", "vector");
    see("No form matches");
}
END_TEST

START_TEST(the_queue_is_followed_and_a_job_cancelled)
{
    browser_open(page, "host");
    see("0 running");
    see_row("ok\tassembler");
    const struct id job = api_occupy_worker(server->http);
    see("1 running");
    see_row("running");
    browser_click(page, json_text_at(http_get(server->http, "/v1/jobs")->json, "items.0.name"));
    browser_click(page, "Cancel");
    see("Replay");
    ck_assert_str_eq(api_job_state(server->http, job.text), "cancelled");
}
END_TEST

/* Also requires a label of each control. */
static void expect_plain_text(const char *fragment, const char *id, const char *selector)
{
    browser_open(page, "%s%s", fragment, id);
    browser_await_text(page, selector, HOSTILE);
    browser_await(page, "!document.querySelector('img') && [...document.querySelectorAll("
                        "'input, select, textarea')].every(control => control.labels.length)");
}

START_TEST(hostile_text_stays_text)
{
    const struct id timed = history_plant(HOSTILE, HOSTILE, 4);
    const struct id failed = history_run("failed", NULL, "'asm': '" HOSTILE "'");
    const struct id form = history_run("form", NULL, "'instruction': 'add r64, r64'");
    const struct object object = objects_make(
        server, "echo '.globl f; f: ret' | as -o $out && objcopy --redefine-sym 'f=<img>' $out");
    json_t *const request = objects_job(&object, "<img>", "");

    json_object_set_new(request, "mode", json_string("count"));
    json_t *const counted = http_run_job_json(server->http, request);
    browser_open(page, "job/%s", json_text_at(counted, "id"));
    see_row("<img>+0x0\tret");
    json_decref(counted);

    history_rehost(&form, "hostname", HOSTILE);
    history_edit("UPDATE form_jobs SET hostname = '%s'", HOSTILE);
    history_plant(HOSTILE, "b", 8);
    history_rehost(&timed, "kernel", HOSTILE);
    expect_plain_text("job/", timed.text, "h1");
    expect_plain_text("try/", failed.text, ".culprit");
    expect_plain_text("history", "", "li");
    expect_plain_text("history?by=commit&name=", HOSTILE_IN_URL, "td");
    expect_plain_text("compare?head=b&base=", HOSTILE_IN_URL, "td");
    expect_plain_text("instructions", "", "td");
    expect_plain_text("results", "", ".label");
    browser_click(page, "commit=" HOSTILE);
    browser_await(page, "document.querySelectorAll('tbody tr').length == 1");

    api_submit(server->http, "/v1/jobs",
               "{\"hex\": \"ebfe\", \"timeout_ms\": 600000, \"name\": \"" HOSTILE "\"}");
    expect_plain_text("host", "", "td");
}
END_TEST

static void enter_token(const char *token)
{
    browser_type(page, "token", token);
    browser_click(page, "Use token");
    browser_await(page, "!location.href.includes('secret')");
}

START_TEST(a_token_is_asked_for_and_kept_out_of_urls)
{
    const struct id job = history_plant("dot", "a", 4);
    char tokens[DAEMON_PATH_SIZE];

    daemon_write_file(server, "tokens", "farm submit " FARM "\nwall read " WALL "\n", tokens);
    daemon_signal(server, SIGTERM);
    daemon_launch(server, ARGS("--token-file", tokens));
    browser_open(page, "results?name=dot");
    see("This daemon needs a token");
    enter_token("secret-of-nobody");
    see("does not know this token");
    enter_token(" " WALL " ");
    see_row("dot\t4.00");
    expect_download("ndjson", "results.ndjson", job.text);
    browser_await(page, "!JSON.stringify(performance.getEntries()).includes('secret') &&"
                        " !document.cookie && !localStorage.length");
    browser_do(page, "refresh");

    browser_click(page, "dot");
    browser_click(page, "Replay");
    see("wall may only read");
    browser_click(page, "Change the token");
    enter_token(FARM);
    browser_await(page, "Object.values(sessionStorage)[0] == '" FARM "'");
    browser_do(page, "back");
    browser_click(page, "Replay");
    see("by farm");

    browser_click(page, "Token");
    browser_click(page, "Forget token");
    browser_click(page, "Try");
    see("This daemon needs a token");
}
END_TEST

START_TEST(a_fleet_is_listed_and_a_target_chosen)
{
    struct broker broker;
    struct daemon worker;

    broker_start(&broker);
    lab_join(&worker, &broker, "lab1", api_one_cpu());
    daemon_signal(server, SIGTERM);
    lab_launch(server, &broker, "front", "none");
    lab_await_host(server->http, "lab1", true);
    browser_open(page, "host");
    see_row("alive\tlab1");
    see_row("front (this one)");

    browser_click(page, "Try");
    browser_choose(page, "on", "{\"host\":\"lab1\"}");
    browser_type(page, "code", "imul rax, rax" KEY_CONTROL KEY_ENTER);
    browser_await_text(page, "dd", "lab1");
    browser_do(page, "refresh");
    expect_value("on", "{\"host\":\"lab1\"}");
    browser_choose(page, "on", "{\"each\":\"cpu\"}");
    browser_click(page, "Run");
    see_row("stable\tlab1");
    browser_await(page, "location.hash.startsWith('#/results?batch=')");
    daemon_stop(&worker);
    broker_stop(&broker);
}
END_TEST

Suite *test_suite(void)
{
    TCase *files = NULL, *const views = tcase_create("views");
    Suite *const suite = suite_with_case("web", &files);

    history_add_fixture(files);
    tcase_add_test(files, files_come_with_a_strict_policy);

    suite_add_tcase(suite, views);
    tcase_set_timeout(views, 180);
    history_add_fixture(views);
    tcase_add_checked_fixture(views, start, stop);
    tcase_add_test(views, a_snippet_is_measured_once);
    tcase_add_test(views, errors_show_their_place);
    tcase_add_test(views, an_object_is_counted_and_runs_again_after_a_reload);
    tcase_add_test(views, the_listing_leads_to_its_hottest_block);
    tcase_add_test(views, results_are_filtered_paged_and_exported);
    tcase_add_test(views, a_history_shows_its_changes);
    tcase_add_test(views, a_comparison_is_stored_or_measured_again);
    tcase_add_test(views, instructions_are_searched_and_sorted);
    tcase_add_test(views, the_queue_is_followed_and_a_job_cancelled);
    tcase_add_test(views, hostile_text_stays_text);
    tcase_add_test(views, a_token_is_asked_for_and_kept_out_of_urls);
    tcase_add_test(views, a_fleet_is_listed_and_a_target_chosen);
    return suite;
}
