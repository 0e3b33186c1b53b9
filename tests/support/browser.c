#include "tests/support/browser.h"

#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/figure.h"
#include "tests/support/require.h"

#define ELEMENT_KEY "element-6066-11e4-a52e-4f735466cecf"
#define DRIVER_LOG "chromedriver.log"

enum { POLL_US = 25000, PATIENCE_SECONDS = 60 };

/* Takes over parameters. NULL if the command's element has left the page. */
static const json_t *post(struct browser *browser, const char *command, json_t *parameters)
{
    char path[512];
    char *const body = json_dumps(parameters, JSON_COMPACT);

    snprintf(path, sizeof path, "/session%s%s", browser->session, command);
    const struct http_reply *const reply = http_post(browser->http, path, body);
    const bool stale = reply->status == 404 && strstr(reply->body, "stale element reference");
    REQUIRE(reply->status == 200 || stale, "%s %.500s: %.1000s", command, body, reply->body);
    free(body);
    json_decref(parameters);
    return stale ? NULL : json_object_get(reply->json, "value");
}

/* Returns the file's text once it holds wanted. */
static char *await_file(const struct daemon *daemon, const char *name, const char *wanted)
{
    for (const double start = figure_now_seconds();; usleep(POLL_US)) {
        char *const text = daemon_read_file(daemon, name);

        if (*text && strstr(text, wanted))
            return text;
        REQUIRE(figure_now_seconds() - start < PATIENCE_SECONDS, "%s holds: %s", name, text);
        free(text);
    }
}

static void start_driver(struct browser *browser)
{
    static const char ready[] = "successfully on port ";
    char log_path[DAEMON_PATH_SIZE], url[DAEMON_PATH_SIZE];

    daemon_write_file(browser->daemon, DRIVER_LOG, "", log_path);
    fflush(NULL);
    browser->driver = fork();
    REQUIRE(browser->driver >= 0, "cannot fork");
    if (browser->driver == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setenv("HOME", browser->daemon->directory, 1);
        setenv("TMPDIR", browser->daemon->directory, 1);
        if (freopen(log_path, "w", stdout) && dup2(STDOUT_FILENO, STDERR_FILENO) >= 0)
            execlp("chromedriver", "chromedriver", "--port=0", NULL);
        perror("chromedriver");
        _exit(127);
    }
    char *const log = await_file(browser->daemon, DRIVER_LOG, ready);
    snprintf(url, sizeof url, "http://127.0.0.1:%ld",
             strtol(strstr(log, ready) + strlen(ready), NULL, 10));
    free(log);
    browser->http = http_connect(url);
}

void browser_start(struct browser *browser, const struct daemon *daemon)
{
    /* With a pipe, Chromium ends when its driver does. No name resolves: the page needs none. */
    json_t *const flags = json_pack(
        "[sssssssss]", "--headless", "--disable-gpu", "--disable-quic", "--disable-dev-shm-usage",
        "--disable-background-networking", "--disable-component-update", "--window-size=1400,1000",
        "--remote-debugging-pipe", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");

    if (geteuid() == 0)
        json_array_append_new(flags, json_string("--no-sandbox"));
    *browser = (struct browser){.daemon = daemon};
    start_driver(browser);
    const json_t *const session =
        post(browser, "",
             json_pack("{s{s{s{si} s{ss} s{so}}}}", "capabilities", "alwaysMatch", "timeouts",
                       "implicit", PATIENCE_SECONDS * 1000, "goog:loggingPrefs", "browser",
                       "SEVERE", "goog:chromeOptions", "args", flags));
    snprintf(browser->session, sizeof browser->session, "/%s", json_text_at(session, "sessionId"));
}

void browser_stop(struct browser *browser)
{
    const json_t *const log = post(browser, "/se/log", json_pack("{ss}", "type", "browser"));
    const json_t *entry = NULL;
    size_t index = 0;

    /* Each refusal by the daemon is logged too. */
    json_array_foreach (log, index, entry)
        REQUIRE(!strcmp(json_text_at(entry, "source"), "network"), "in the console: %s",
                json_text_at(entry, "message"));
    http_delete(browser->http, "/session%s", browser->session);
    http_close(browser->http);
    kill(browser->driver, SIGTERM);
    waitpid(browser->driver, NULL, 0);
}

void browser_do(struct browser *browser, const char *command)
{
    char path[32];

    snprintf(path, sizeof path, "/%s", command);
    post(browser, path, json_object());
}

void browser_open(struct browser *browser, const char *fragment_format, ...)
{
    va_list arguments;

    va_start(arguments, fragment_format);
    json_t *const fragment = json_vsprintf(fragment_format, arguments);
    va_end(arguments);
    post(browser, "/url", json_pack("{ss}", "url", "about:blank"));
    post(browser, "/url",
         json_pack("{ss++}", "url", browser->daemon->url, "/#/", json_string_value(fragment)));
    json_decref(fragment);
    browser_await(browser, "true");
}

/* The expression sees the two texts as arguments[0] and arguments[1]. */
static const json_t *evaluate(struct browser *browser, const char *expression, const char *first,
                              const char *second)
{
    return post(browser, "/execute/sync",
                json_pack("{ss+ s[ss]}", "script", "return ", expression, "args", first, second));
}

const json_t *browser_eval(struct browser *browser, const char *expression)
{
    return evaluate(browser, expression, "", "");
}

static void await(struct browser *browser, const char *expression, const char *first,
                  const char *second)
{
    const double start = figure_now_seconds();

    while (!json_is_true(browser_eval(browser, "!!document.querySelector('[aria-busy=false]')")) ||
           !json_is_true(evaluate(browser, expression, first, second))) {
        REQUIRE(figure_now_seconds() - start < PATIENCE_SECONDS,
                "waited in vain for %s %s\nThe page: %.3000s", *first ? first : expression, second,
                json_string_value(browser_eval(browser, "location + document.body.innerText")));
        usleep(POLL_US);
    }
}

void browser_await(struct browser *browser, const char *expression)
{
    await(browser, expression, "", "");
}

void browser_await_text(struct browser *browser, const char *selector, const char *text)
{
    await(browser,
          "[...document.querySelectorAll(arguments[0])]"
          ".some(element => element.innerText.includes(arguments[1]))",
          selector, text);
}

/* Takes over xpath and parameters. */
static void act_on(struct browser *browser, json_t *xpath, const char *verb, json_t *parameters)
{
    char command[256];
    /* A view can be drawn anew between the two commands. */
    do {
        const json_t *const element =
            post(browser, "/element", json_pack("{ss sO}", "using", "xpath", "value", xpath));
        snprintf(command, sizeof command, "/element/%s/%s", json_text_at(element, ELEMENT_KEY),
                 verb);
    } while (!post(browser, command, json_incref(parameters)));
    json_decref(xpath);
    json_decref(parameters);
}

void browser_click(struct browser *browser, const char *text)
{
    act_on(browser, json_sprintf("//*[self::a or self::button or self::summary][.='%s']", text),
           "click", json_object());
}

void browser_type(struct browser *browser, const char *name, const char *keys)
{
    act_on(browser, json_sprintf("//*[@name='%s']", name), "clear", json_object());
    act_on(browser, json_sprintf("//*[@name='%s']", name), "value",
           json_pack("{ss}", "text", keys));
}

void browser_choose(struct browser *browser, const char *name, const char *value)
{
    act_on(browser, json_sprintf("//select[@name='%s']/option[@value='%s']", name, value), "click",
           json_object());
}

char *browser_downloaded(const struct browser *browser, const char *filename)
{
    char name[DAEMON_PATH_SIZE];

    snprintf(name, sizeof name, "Downloads/%s", filename);
    return await_file(browser->daemon, name, "");
}
