/* Headless Chromium, driven through chromedriver. Any failure aborts, with the page's text. The
 * browser dies with the thread that started it. */
#pragma once

#include "tests/support/daemon.h"

/* WebDriver's codes for keys, in UTF-8. */
#define KEY_ENTER "\xee\x80\x87"
#define KEY_CONTROL "\xee\x80\x89"

struct browser {
    pid_t driver;
    struct http *http;
    char session[64];
    const struct daemon *daemon;
};

/* Its profile and its downloads go into the daemon's scratch directory. */
void browser_start(struct browser *browser, const struct daemon *daemon);

/* Requires that no script failed, and that none was stopped by the page's policy. */
void browser_stop(struct browser *browser);

/* A command without parameters: "back", "forward" or "refresh". */
void browser_do(struct browser *browser, const char *command);

/* Loads the page anew with a fragment such as "results?name=a", and waits for the view. */
void browser_open(struct browser *browser, const char *fragment_format, ...)
    __attribute__((format(printf, 2, 3)));

/* The value of a JavaScript expression, which may be a promise. It lasts until the next call. */
const json_t *browser_eval(struct browser *browser, const char *expression);

/* Return once the view is drawn, and the expression is true, or an element that the CSS selector
 * finds holds this text. In a table's row, a tab lies between cells. */
void browser_await(struct browser *browser, const char *expression);
void browser_await_text(struct browser *browser, const char *selector, const char *text);

/* Clicks the first link, button or summary with just this text. */
void browser_click(struct browser *browser, const char *text);

/* Types into the control of this name, in place of what it holds; for a file, its path. */
void browser_type(struct browser *browser, const char *name, const char *keys);

void browser_choose(struct browser *browser, const char *name, const char *value);

/* Waits for a download. The caller frees its text. */
char *browser_downloaded(const struct browser *browser, const char *filename);
